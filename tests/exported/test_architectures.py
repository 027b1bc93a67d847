"""Trains each architecture in PyTorch and in Stoker, at other shapes than it was exported with."""

import copy

import stoker_export
import torch
from architectures import ARCHITECTURES
from safetensors.torch import load_file, save_file
from support import WithFolder

STEPS = 20
LEARNING_RATE = 0.01
TOLERANCE = 1e-5


def loss_of(output):
    return output[0] if isinstance(output, tuple) else output["loss"]


def one_pass(model, batch, is_training):
    model = copy.deepcopy(model).train(is_training)
    torch.manual_seed(0)
    loss = loss_of(model(**batch))
    if is_training:
        loss.backward()
    parameters = dict(model.named_parameters(remove_duplicate=False))
    results = {f"gradient {name}": each.grad for name, each in parameters.items() if each.grad is not None}
    results |= {f"buffer {name}": each for name, each in model.state_dict().items() if name not in parameters}
    return {name: torch.view_as_real(each) if each.is_complex() else each for name, each in results.items()} | {
        "loss": loss
    }


def trained(model, batch):
    optimizer = torch.optim.SGD(model.train().parameters(), LEARNING_RATE)
    torch.manual_seed(0)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss_of(model(**batch)).backward()
        optimizer.step()
    return model.state_dict()


class Architectures(WithFolder):
    def largest_difference(self, actual, expected, what):
        self.assertEqual(actual.keys(), expected.keys(), what)
        differences = {name: float((actual[name] - each.detach()).abs().max()) for name, each in expected.items()}
        for name, difference in differences.items():
            self.assertLessEqual(difference, TOLERANCE, f"{what}: {name}")
        return max(differences.values())

    def compare(self, name):
        make_model, make_batch = ARCHITECTURES[name]
        torch.manual_seed(0)
        model = make_model()
        shapes = stoker_export.export(model, make_batch(2, False), self.folder / "model.pt2")
        batch = make_batch(3, True)
        save_file(batch, self.folder / "batch.safetensors")
        self.run_program("stoker-interop-exported", self.folder, STEPS, LEARNING_RATE)

        training = one_pass(model, batch, is_training=True)
        passes = {
            "training": training,
            "checkpointing": training,
            "evaluation": one_pass(model, batch, is_training=False),
        }
        in_passes = max(
            self.largest_difference(load_file(self.folder / f"{way}.safetensors"), expected, way)
            for way, expected in passes.items()
        )
        mixed = load_file(self.folder / "bf16.safetensors")
        self.assertEqual(mixed.keys(), training.keys())
        torch.testing.assert_close(mixed["loss"].float(), training["loss"], rtol=0.25, atol=0)
        weights = torch.export.load(self.folder / "trained.pt2").state_dict
        expected = trained(model, batch)
        in_weights = self.largest_difference(
            {key: each.detach() for key, each in weights.items()}, expected, f"after {STEPS} steps"
        )
        # The kernels draw other dropout masks than PyTorch does.
        if torch.get_rng_state().equal(torch.Generator().manual_seed(0).get_state()):
            fused = load_file(self.folder / "fused.safetensors")
            in_fused = self.largest_difference(fused, {key: expected[key] for key in fused}, "with the kernels")
            print(f"{name}: {in_fused:.1e} in the weights with the kernels")
        print(f"{name}: {in_passes:.1e} in one pass, {in_weights:.1e} in the weights, with {shapes}")


for architecture in ARCHITECTURES:
    setattr(Architectures, f"test_{architecture}", lambda self, name=architecture: self.compare(name))
