"""Checks each optimizer against its reference implementation, over 40 steps with clipping and a warm-up."""

import json
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import lion_pytorch
import schedulefree
import torch
import transformers
from safetensors.torch import load_file, save_file
from test_interop import run

MATRICES = {"wide": (12, 40), "tall": (40, 12), "square": (16, 16)}
SHAPES = MATRICES | {"vector": (9,), "kernel": (6, 5, 3, 3), "number": ()}
FACTORS = torch.linspace(0, 4, 40, dtype=torch.float64).clamp(max=1)
RATES = {"lr": 0.01, "weight_decay": 0.1}


def relative_gap(spec, make_references, shapes=SHAPES, dtype=torch.float32):
    """Returns the largest difference of a tensor, as a share of how far the reference has moved it."""
    torch.manual_seed(0)
    start = {name: torch.randn(shape, dtype=dtype) for name, shape in shapes.items()}
    noise = {f"{name}.grad": torch.randn(len(FACTORS), *shape, dtype=dtype) for name, shape in shapes.items()}
    with tempfile.TemporaryDirectory() as folder:
        save_file(start | noise | {"lr_factors": FACTORS}, Path(folder) / "in")
        run(
            "stoker-interop-optimizers",
            json.dumps(spec | {"lr": RATES["lr"]}),
            Path(folder) / "in",
            Path(folder) / "out",
        )
        own = load_file(Path(folder) / "out")

    weights = {name: tensor.clone().requires_grad_() for name, tensor in start.items()}
    references = make_references(weights)
    for step, factor in enumerate(FACTORS):
        for name, weight in weights.items():
            weight.grad = noise[f"{name}.grad"][step] + weight.detach()
        torch.nn.utils.clip_grad_norm_(weights.values(), 50)
        for reference in references:
            reference.param_groups[0]["lr"] = RATES["lr"] * factor.item()
            getattr(reference, "train", lambda: None)()
            reference.step()
    for reference in references:
        getattr(reference, "eval", lambda: None)()
    return max(((own[name] - weights[name]).norm() / (start[name] - weights[name]).norm()).item() for name in shapes)


class Optimizers(unittest.TestCase):
    def check(self, spec, reference, **options):
        for dtype, tolerance in [(torch.float32, 1e-4), (torch.float64, 1e-6)]:
            gap = relative_gap(spec, lambda weights: [reference(weights.values(), **RATES, **options)], dtype=dtype)
            self.assertLess(gap, tolerance, spec)

    def test_lion(self):
        self.check({"name_": "lion"}, lion_pytorch.Lion)

    def test_adafactor(self):
        adafactor = transformers.Adafactor
        self.check({"name_": "adafactor"}, adafactor, scale_parameter=False, relative_step=False)
        options = {"beta1": 0.9, "scale_parameter": True, "clip_threshold": 0.5, "decay_rate": -0.6}
        self.check({"name_": "adafactor"} | options, adafactor, relative_step=False, **options)

    def test_schedule_free_adamw(self):
        for options in [{}, {"betas": [0.8, 0.9], "r": 0.5, "weight_lr_power": 1}]:
            self.check({"name_": "schedule_free_adamw"} | options, schedulefree.AdamWScheduleFree, **options)

    def test_muon(self):
        def gap(**options):
            def references(weights):
                matrices = [weights[name] for name in MATRICES]
                muon = torch.optim.Muon(matrices, adjust_lr_fn="match_rms_adamw", **RATES, **options)
                return [muon, torch.optim.AdamW([weights["vector"]], **RATES)]

            return relative_gap({"name_": "muon"} | options, references, MATRICES | {"vector": (9,)})

        self.assertLess(gap(), 0.03)  # PyTorch orthogonalizes in bfloat16.
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            self.assertLess(gap(), 1e-4)
            self.assertLess(gap(momentum=0.8, nesterov=False, ns_steps=7), 1e-4)
