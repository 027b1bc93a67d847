"""The three trained transformers, written for speed: dense layers skip padding, and the large loss goes in chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .job import Sample

Weights = dict[str, Tensor]
LOGIT_ROWS = 256


class Tokens(NamedTuple):
    """A batch, prepared outside the timed part."""

    ids: Tensor  # Of the real tokens only.
    columns: Tensor
    places: Tensor | None  # In the flattened rows, where those have padding.
    visible: Tensor
    read_at: Tensor  # Each row's first token for a classifier, and otherwise its last.
    targets: Tensor


def prepare_tokens(batch: Sample, workload: str) -> Tokens:
    if workload == "bert":
        ids, visible, targets = batch["input_ids"], batch["attention_mask"].bool(), batch["labels"]
    else:
        lists = batch["input_ids" if workload == "gpt" else "item_id"]
        lengths = batch.get("item_id_length", torch.full((len(lists),), lists.size(1)))
        ids, visible = lists[:, :-1], torch.arange(1, lists.size(1)) < lengths[:, None]
        targets = lists[:, 1:][visible]
    ends = visible.sum(1).cumsum(0)
    read_at = ends - (visible.sum(1) if workload == "bert" else 1)
    places = None if visible.all() else visible.flatten().nonzero().flatten()
    return Tokens(ids[visible], visible.nonzero()[:, 1], places, visible, read_at, targets)


class ChunkedLoss(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:  # noqa: ANN401
        of_hidden, of_weight, total = torch.empty_like(hidden), torch.zeros_like(weight), torch.zeros(())
        for rows, labels, of_rows in zip(*(x.split(LOGIT_ROWS) for x in (hidden, targets, of_hidden)), strict=True):
            slopes = (rows @ weight.T).softmax(1)
            at_labels = slopes.gather(1, labels[:, None])
            total -= at_labels.log().sum()
            slopes.scatter_(1, labels[:, None], at_labels - 1)
            torch.mm(slopes, weight, out=of_rows)
            of_weight.addmm_(slopes.T, rows)
        context.save_for_backward(of_hidden, of_weight)
        return total / len(hidden)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # noqa: ANN401
        of_hidden, of_weight = context.saved_tensors
        scale = gradient / len(of_hidden)
        return of_hidden * scale, of_weight * scale, None


class Transformer:
    def __init__(self, weights: Weights, settings: dict[str, Any], compiles: bool) -> None:
        self.weights = weights
        self.settings = settings
        self.is_bert = settings["workload"] == "bert"
        self.dropout = settings["dropout"]
        self.blocks = [
            {name.removeprefix(f"{i}_"): tensor for name, tensor in weights.items() if name.startswith(f"{i}_")}
            for i in range(settings["layers"])
        ]
        self.run_block: Callable[..., Tensor] = self.block
        if compiles:
            self.run_block = torch.compile(self.block, dynamic=settings["workload"] != "gpt")

    def norm(self, hidden: Tensor, weights: Weights, name: str) -> Tensor:
        weight, bias = weights[f"{name}_weight"], weights[f"{name}_bias"]
        return functional.layer_norm(hidden, weight.shape, weight, bias, self.settings["epsilon"])

    def drop(self, hidden: Tensor) -> Tensor:
        """Uniform numbers are quicker to draw than the Bernoulli ones of `functional.dropout`."""
        return hidden * (torch.rand_like(hidden).ge_(self.dropout) / (1 - self.dropout)) if self.dropout else hidden

    def block(self, hidden: Tensor, weights: Weights, tokens: Tokens, mask: Tensor | None) -> Tensor:
        def linear(name: str, inputs: Tensor) -> Tensor:
            return functional.linear(inputs, weights[f"{name}_weight"], weights[f"{name}_bias"])

        def attend(inputs: Tensor) -> Tensor:
            rows, length = tokens.visible.shape
            projected = linear("qkv", inputs)
            if tokens.places is not None:
                padded = projected.new_zeros(rows * length, projected.size(1))
                projected = padded.index_copy_(0, tokens.places, projected)
            heads = projected.view(rows, length, 3, self.settings["heads"], -1).permute(2, 0, 3, 1, 4)
            dropout = self.dropout if self.is_bert else 0.0
            mixed = functional.scaled_dot_product_attention(*heads, mask, dropout, is_causal=mask is None)
            mixed = mixed.transpose(1, 2).reshape(rows * length, -1)
            return linear("out", mixed if tokens.places is None else mixed.index_select(0, tokens.places))

        def feed(inputs: Tensor) -> Tensor:
            return linear("down", functional.gelu(linear("up", inputs), approximate="none" if self.is_bert else "tanh"))

        for part, norm in ((attend, "norm1"), (feed, "norm2")):
            if self.is_bert:
                hidden = self.norm(hidden + self.drop(part(hidden)), weights, norm)
            else:
                hidden = hidden + self.drop(part(self.norm(hidden, weights, norm)))
        return hidden

    def mask_of(self, tokens: Tokens) -> Tensor | None:
        if "distance" not in self.weights:
            return tokens.visible[:, None, None] if self.is_bert else None
        places = torch.arange(tokens.visible.size(1))
        distances = places[:, None] - places
        by_distance = self.weights["distance"] + self.weights["recency"]
        return by_distance[:, distances.clamp_min(0)].masked_fill(distances < 0, -torch.inf)[None]

    def encode(self, tokens: Tokens) -> Tensor:
        weights = self.weights
        hidden = functional.embedding(tokens.ids, weights["tokens"])
        if "positions" in weights:
            hidden = hidden + functional.embedding(tokens.columns, weights["positions"])
        if self.is_bert:
            hidden = hidden + weights["types"][0]
        hidden = self.drop(self.norm(hidden, weights, "first_norm") if "first_norm_bias" in weights else hidden)
        mask = self.mask_of(tokens)
        for block in self.blocks:
            hidden = self.run_block(hidden, block, tokens, mask)
        return hidden if self.is_bert else self.norm(hidden, weights, "last_norm")

    def loss(self, tokens: Tokens) -> Tensor:
        hidden, weights = self.encode(tokens), self.weights
        if not self.is_bert:
            return ChunkedLoss.apply(hidden, weights["tokens"], tokens.targets)
        pooled = functional.linear(hidden[tokens.read_at], weights["pooler_weight"], weights["pooler_bias"]).tanh()
        logits = functional.linear(self.drop(pooled), weights["head_weight"], weights["head_bias"])
        return functional.cross_entropy(logits, tokens.targets)

    def best_scores(self, tokens: Tokens) -> Tensor:
        self.dropout, self.run_block = 0.0, self.block  # Compiling again would cost more than it saves.
        with torch.inference_mode():
            return (self.encode(tokens)[tokens.read_at] @ self.weights["tokens"].T).topk(self.settings["top_k"]).values
