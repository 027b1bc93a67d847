"""The best Python found: no framework, batches made beforehand, and clipping folded into the fused AdamW kernel."""

import gc
import importlib
from collections.abc import Callable
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from .by_hand_t5 import translate
from .by_hand_transformer import Transformer, prepare_tokens
from .job import Job, Sample, collate
from .onednn_linear import replace_linear
from .stock_networks import NETWORKS

Prepared = TypeVar("Prepared")


def batches_of(job: Job, split: str) -> list[Sample]:
    """The timed rows are grouped by length, except in the check, which needs everyone's batches to be the same."""
    samples, size = job.samples(split), job.settings["batch_size"]
    if not job.is_check:
        first = size * job.settings["warmup_steps"] if split == job.settings["splits"][0] else 0
        for part in (slice(first), slice(first, None)):  # The warm-up too, so that it compiles for full rows as well.
            samples[part] = sorted(samples[part], key=lambda sample: -sum(x.numel() for x in sample.values()))
    return [collate(samples[start : start + size]) for start in range(0, len(samples), size)]


def train(job: Job, parameters: list[Tensor], batches: list[Prepared], loss_of: Callable[[Prepared], Tensor]) -> None:
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    count = torch.zeros(())
    counts = [count] * len(parameters)
    adam = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-8, "amsgrad": False, "maximize": False}
    for step, batch in enumerate(batches):
        loss = loss_of(batch)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            flats = (gradient.as_strided((gradient.numel(),), (1,)) for gradient in gradients)
            norm = sum(float(torch.dot(flat, flat)) for flat in flats) ** 0.5 + 1e-6
            count += 1
            rate = job.settings["learning_rate"] * (1 - step / len(batches))
            clip = torch.tensor(norm) if norm > 1 else None
            torch._fused_adamw_(parameters, gradients, means, squares, [], counts, lr=rate, grad_scale=clip, **adam)
        del gradients
        if job.is_check:
            job.values.append(loss.item())
            job.grad_norms.append(norm)
        job.end_step()


def mlp_loss(weights: list[Tensor], batch: Sample) -> Tensor:
    hidden = functional.linear(batch["inputs"], weights[0], weights[1]).relu_()
    return functional.cross_entropy(functional.linear(hidden, weights[2], weights[3]), batch["labels"])


def run_network(job: Job, batches: list[Sample]) -> None:
    network = NETWORKS[job.settings["network"]]()
    network.load_state_dict(load_file(job.folder / "model/model.safetensors"))
    if len(job.settings["shape"]) == 3 and job.variant != "planes":
        network.to(memory_format=torch.channels_last)
        for batch in batches:
            batch["inputs"] = batch["inputs"].contiguous(memory_format=torch.channels_last)

    def loss_of(batch: Sample) -> Tensor:
        return functional.cross_entropy(network(batch["inputs"]), batch["labels"])

    chosen = torch.compile(loss_of) if job.variant == "compiled" else loss_of
    if not job.settings.get("evaluates"):
        train(job, list(network.parameters()), batches, chosen)
        return
    network.eval()
    if job.variant == "compiled":  # Freezing folds batch norm into the convolutions, and packs every weight once.
        importlib.import_module("torch._inductor.config").freezing = True  # type: ignore[attr-defined]
    with torch.no_grad():
        losses = []
        for batch in batches:
            losses.append(chosen(batch).item())
            job.end_step()
    job.values.append(sum(losses) / len(losses))


def run(job: Job) -> None:
    gc.disable()
    batches = {split: batches_of(job, split) for split in job.settings["splits"]}
    if job.variant == "onednn":
        replace_linear()
    if "network" in job.settings:
        run_network(job, batches["train"])
    elif job.workload == "t5":
        translate(job, batches["test"])
    elif job.workload == "mlp":
        saved = load_file(job.folder / "model/model.safetensors")
        layers = [saved[name].clone().requires_grad_() for name in ("0.weight", "0.bias", "2.weight", "2.bias")]
        loss_of = torch.compile(mlp_loss) if job.variant == "compiled" else mlp_loss
        train(job, layers, batches["train"], lambda batch: loss_of(layers, batch))
    else:
        weights = {name: saved.clone() for name, saved in load_file(job.folder / "plain.safetensors").items()}
        parameters = [tensor.requires_grad_() for name, tensor in weights.items() if name != "recency"]
        model = Transformer(weights, job.settings, compiles=job.variant == "compiled")
        tokens = {split: [prepare_tokens(batch, job.workload) for batch in own] for split, own in batches.items()}
        train(job, parameters, tokens["train"], model.loss)
        if "test" in tokens:
            job.values.append(torch.cat([model.best_scores(each) for each in tokens["test"]]).mean().item())
    job.finish()
