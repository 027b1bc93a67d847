"""Checks the Python package, as pip installed it from the checkout."""

import contextlib
import copy
import warnings
from typing import NamedTuple

import numpy
import stoker_export
import torch
import transformers
from architectures import SEQ2SEQ, mlp
from support import WithFolder
from torch import nn


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.function = function

    def forward(self, x):
        return self.function(self.first(x))


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return values.view_as(values)

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return 2 * values

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


class Scores(NamedTuple):
    logits: torch.Tensor
    loss: torch.Tensor


class TakesABatch(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 2)

    def forward(self, batch):
        logits = self.first(batch["Features"])
        return Scores(logits, (logits - batch["goal"]).square().mean())


class Package(WithFolder):
    def export(self, model, example=None, **options):
        return stoker_export.export(
            model, torch.randn(2, 3) if example is None else example, self.folder / "net.pt2", **options
        )

    def assert_refused(self, model, pattern, *arguments, **options):
        with self.assertRaisesRegex(stoker_export.ExportError, pattern):
            self.export(model, *arguments, **options)
        self.assertEqual(list(self.folder.iterdir()), [])

    @contextlib.contextmanager
    def assert_warns(self, pattern):
        """`assertWarns` would touch every lazy module of transformers."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
        self.assertRegex("\n".join(str(each.message) for each in caught), pattern)

    def test_leaves_the_model_as_it_was_and_python_loads_the_graph_for_evaluation(self):
        model = mlp()
        model[3].eval()
        before = copy.deepcopy(model.state_dict())
        example = torch.randn(1, 6)
        random_state = torch.get_rng_state()
        self.assertEqual(self.export(torch.compile(model), example), {"input": [None, 6]})
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
        self.assertTrue(torch.get_rng_state().equal(random_state))
        self.assertEqual([layer.training for layer in model], [True, True, True, False, True])
        self.assertTrue(all(parameter.grad is None for parameter in model.parameters()))
        rows = torch.randn(5, 6)
        torch.testing.assert_close(torch.export.load(self.folder / "net.pt2").module()(rows), model.eval()(rows))
        self.assertNotIn(b"architectures.py", (self.folder / "net.pt2").read_bytes())

    def test_refuses_a_custom_backward_that_would_be_lost(self):
        self.assert_refused(Calls(Reversal.apply), "gradient for 'first.weight'.*custom backward of Reversal")
        with self.assert_warns("Doubling.*same for the example"):
            self.export(Calls(Doubling.apply))

    def test_refuses_what_a_graph_cannot_hold(self):
        self.assert_refused(Calls(lambda x: x * numpy.random.rand()), "another value for output 0")
        self.assert_refused(Calls(lambda x: x if x.sum() > 0 else -x), "branches on a tensor's values")
        self.assert_refused(Calls(lambda x: torch._higher_order_ops.map(torch.sin, x)), "only torch.cond.*map_impl")
        self.assert_refused(Calls(torch.relu), "does not fit forward", {"x": torch.ones(2, 3), "y": torch.ones(2)})
        self.assert_refused(Calls(torch.relu), r"dynamic_dims names \['y'\]", dynamic_dims={"y": [0]})
        bart = transformers.BartModel(transformers.BartConfig(**SEQ2SEQ, encoder_layerdrop=0.1))
        self.assert_refused(bart, "LayerDrop in 'encoder'", {"input_ids": torch.full((2, 5), 4)})
        self.assertTrue(bart.config.use_cache)

    def test_warns_of_a_frozen_batch_norm_that_will_train(self):
        model = mlp()
        model[1].eval()
        with self.assert_warns("'1' is in evaluation mode"):
            self.export(model, torch.randn(2, 6))

    def test_python_calls_the_graph_as_the_example_did(self):
        model = nn.Bilinear(3, 2, 1)
        batch = {"input2": torch.randn(4, 2), "input1": torch.randn(4, 3)}
        self.assertEqual(list(self.export(model, batch).items()), [("input1", [None, 3]), ("input2", [None, 2])])
        torch.testing.assert_close(torch.export.load(self.folder / "net.pt2").module()(**batch), model(**batch))

    def test_warns_of_an_operator_that_libtorch_lacks(self):
        @torch.library.custom_op("mine::signs", mutates_args=())
        def signs(values: torch.Tensor) -> torch.Tensor:
            return values.sign()

        signs.register_fake(torch.empty_like)
        with self.assert_warns("custom operators.*mine::signs"):
            self.export(Calls(lambda x: x * signs(x.detach())))

    def test_says_which_dimensions_are_dynamic(self):
        steps = torch.randn(2, 5, 3)
        with warnings.catch_warnings(action="error", category=UserWarning):
            self.assertEqual(self.export(Calls(torch.relu), steps), {"x": [None, None, 3]})
            self.assertEqual(self.export(Calls(torch.relu), steps, dynamic_dims={"x": [-2]}), {"x": [2, None, 3]})
        with self.assert_warns("fixes its batch size"):
            self.export(Calls(lambda x: x.view(len(x), -1)))

    def test_fixes_sizes_whose_formulas_would_grow_without_end(self):
        def pad_and_halve(x):
            for _ in range(12):
                x = nn.functional.pad(x, (0, 0, 0, -x.shape[2] % 3 + x.shape[2] // 2))[:, :, ::2]
            return x

        with self.assert_warns("fixed from dimension 2 on.*too long"):
            self.assertEqual(self.export(Calls(pad_and_halve), torch.randn(2, 4, 500, 3)), {"x": [None, None, 500, 3]})

    def test_stoker_train_reads_numpys_files_for_a_model_that_takes_a_dict(self):
        model = TakesABatch()
        self.export(model, {"Features": torch.randn(2, 3), "goal": torch.randn(2, 2)})
        # The features are large enough to be mapped, at an address that is not aligned.
        features = numpy.random.default_rng(0).normal(size=(800_000, 3))
        goal = numpy.asfortranarray(features[:, :2] * 3)
        with torch.no_grad():
            expected = model({"Features": torch.tensor(features).float(), "goal": torch.tensor(goal)})
        for save in (numpy.savez, numpy.savez_compressed):
            save(self.folder / "data.npz", Features=features, goal=goal)
            result = self.run_program(
                "stoker-train",
                "--model=net.pt2",
                "--eval=data.npz",
                "--predict_file=data.npz",
                "--per_device_eval_batch_size=50000",
            )
            self.assertAlmostEqual(float(result.stdout.split()[1]), float(expected.loss), delta=1e-3)
            numpy.testing.assert_allclose(numpy.load(self.folder / "predictions.npy"), expected.logits, atol=1e-5)
