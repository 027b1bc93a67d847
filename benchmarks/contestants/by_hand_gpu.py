"""A hand-written loop for a GPU: the loss and its gradients under `reduce-overhead`, and one fused AdamW call."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from .job import IGNORE_INDEX, Job, Sample
from .usual_models import load_model

Weights = dict[str, Tensor]
ADAM = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Network:
    """Unlike by_hand_transformer.py it computes on padding, since a CUDA graph needs shapes that recur."""

    def __init__(self, weights: Weights, settings: dict[str, Any]) -> None:
        self.weights = weights
        self.settings = settings
        self.is_bert = settings["workload"] == "bert"
        self.dropout = (settings["model"] | settings["config"]).get("hidden_dropout_prob", 0.0)

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}_weight"], self.weights[f"{name}_bias"])

    def norm(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return functional.layer_norm(inputs, weight.shape, weight, bias, 1e-12 if self.is_bert else 1e-5)

    def drop(self, inputs: Tensor) -> Tensor:
        return functional.dropout(inputs, self.dropout)

    def attend(self, layer: int, inputs: Tensor, mask: Tensor | None) -> Tensor:
        heads = self.linear(f"{layer}_qkv", inputs).unflatten(2, (3, self.settings["heads"], -1))
        query, key, value = (part.transpose(1, 2) for part in heads.unbind(2))
        mixed = functional.scaled_dot_product_attention(query, key, value, mask, self.dropout, is_causal=mask is None)
        return self.linear(f"{layer}_out", mixed.transpose(1, 2).flatten(2))

    def feed(self, layer: int, inputs: Tensor) -> Tensor:
        wide = functional.gelu(self.linear(f"{layer}_up", inputs), approximate="none" if self.is_bert else "tanh")
        return self.linear(f"{layer}_down", wide)

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.weights["tokens"]) + self.weights["positions"][: ids.size(1)]

    def mlp_loss(self, batch: Sample) -> Tensor:
        hidden = functional.linear(batch["inputs"], self.weights["0.weight"], self.weights["0.bias"]).relu()
        logits = functional.linear(hidden, self.weights["2.weight"], self.weights["2.bias"])
        return functional.cross_entropy(logits, batch["labels"])

    def gpt_loss(self, batch: Sample) -> Tensor:
        hidden, tokens = self.embed(batch["input_ids"]), self.weights["tokens"]
        for layer in range(self.settings["layers"]):
            hidden = hidden + self.attend(layer, self.norm(f"{layer}_norm1", hidden), None)
            hidden = hidden + self.feed(layer, self.norm(f"{layer}_norm2", hidden))
        # Tensor cores are slow on an odd number of columns.
        aligned = functional.pad(tokens, (0, 0, 0, -len(tokens) % 64))
        logits = functional.linear(self.norm("last_norm", hidden).flatten(0, 1), aligned)[:, : len(tokens)]
        targets = functional.pad(batch["labels"][:, 1:], (0, 1), value=IGNORE_INDEX)
        return functional.cross_entropy(logits, targets.flatten())

    def bert_loss(self, batch: Sample) -> Tensor:
        hidden = self.drop(self.norm("first_norm", self.embed(batch["input_ids"]) + self.weights["types"][0]))
        mask = batch["attention_mask"].bool()[:, None, None]
        for layer in range(self.settings["layers"]):
            hidden = self.norm(f"{layer}_norm1", hidden + self.drop(self.attend(layer, hidden, mask)))
            hidden = self.norm(f"{layer}_norm2", hidden + self.drop(self.feed(layer, hidden)))
        logits = self.linear("head", self.drop(self.linear("pooler", hidden[:, 0]).tanh()))
        return functional.cross_entropy(logits, batch["labels"])


def plain_network(job: Job) -> tuple[list[Tensor], Callable[[Sample], Tensor]]:
    saved = load_file(job.folder / ("model/model.safetensors" if job.workload == "mlp" else "plain.safetensors"))
    # A CUDA graph reads an `nn.Parameter` in place, but copies any other tensor at each step.
    weights = {name: nn.Parameter(tensor.to(job.settings["device"], copy=True)) for name, tensor in saved.items()}
    return list(weights.values()), getattr(Network(weights, job.settings), f"{job.workload}_loss")


def chat_network(job: Job) -> tuple[list[Tensor], Callable[[Sample], Tensor]]:
    """It compiles transformers' layers, and computes logits only for the 8 labels that each row has."""
    model = load_model(job).to(job.settings["device"])

    def loss(batch: Sample) -> Tensor:
        hidden = model.model(batch["input_ids"]).last_hidden_state  # No token sees the padding, which is on the right.
        columns = batch["attention_mask"].sum(1, keepdim=True) - torch.arange(1, 9, device=hidden.device)
        logits = model.lm_head(hidden.take_along_dim(columns[..., None] - 1, 1))
        return functional.cross_entropy(logits.flatten(0, 1), batch["labels"].gather(1, columns).flatten())

    return [parameter for parameter in model.parameters() if parameter.requires_grad], loss


def make_batches(job: Job, steps: int) -> list[Sample]:
    samples, size = job.samples("train"), job.settings["batch_size"]
    batches = [job.collate(samples[step * size : (step + 1) * size]) for step in range(steps)]
    return [{name: rows.pin_memory() if job.is_on_gpu else rows for name, rows in batch.items()} for batch in batches]


def run(job: Job) -> None:
    device, arguments = job.settings["device"], job.settings["arguments"]
    parameters, loss_of = (chat_network if job.workload == "chat" else plain_network)(job)
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    count = torch.zeros((), device=device)
    counts = [count] * len(parameters)
    loss_of = torch.compile(loss_of, backend=arguments["torch_compile_backend"], mode="reduce-overhead")
    batches = make_batches(job, arguments["max_steps"])
    gc.disable()
    for step, on_host in enumerate(batches):
        batch = {name: rows.to(device, non_blocking=True) for name, rows in on_host.items()}
        for rows in batch.values():
            if "attention_mask" in batch and rows.dim() == 2:  # One compilation then serves every length.
                torch._dynamo.maybe_mark_dynamic(rows, 1)
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(device, torch.bfloat16, enabled=arguments["bf16"]):
            loss = loss_of(batch)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            count += 1
            rate = job.settings["learning_rate"] * (1 - step / len(batches))
            clip = norm.clamp_min(1)
            torch._fused_adamw_(parameters, gradients, means, squares, [], counts, lr=rate, grad_scale=clip, **ADAM)
        if job.is_check:
            job.values.append(loss.item())
            job.grad_norms.append(norm.item())
        del loss, gradients
        job.end_step()
    job.finish()
