"""The Python twin of the stock C++ GPT in stock_models.cpp, with the same operators in the same order."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional


class StockGpt(nn.Module):  # type: ignore[misc]
    def __init__(self, weights: dict[str, Tensor], layers: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.weights = nn.ParameterDict(weights)
        self.layers, self.heads, self.epsilon = layers, heads, epsilon

    def forward(self, input_ids: Tensor) -> Tensor:
        ids = input_ids[:, :-1]
        hidden = functional.embedding(ids, self.weights["tokens"]) + self.weights["positions"][: ids.shape[1]]
        for layer in range(self.layers):
            hidden = hidden + self.attend(f"{layer}_", self.norm(f"{layer}_norm1", hidden))
            wide = self.linear(f"{layer}_up", self.norm(f"{layer}_norm2", hidden))
            hidden = hidden + self.linear(f"{layer}_down", functional.gelu(wide, approximate="tanh"))
        logits = functional.linear(self.norm("last_norm", hidden), self.weights["tokens"])
        return functional.cross_entropy(logits.flatten(0, 1), input_ids[:, 1:].flatten())

    def attend(self, name: str, hidden: Tensor) -> Tensor:
        heads = self.linear(f"{name}qkv", hidden).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.linear(f"{name}out", mixed.transpose(1, 2).flatten(2))

    def linear(self, name: str, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.weights[f"{name}_weight"], self.weights[f"{name}_bias"])

    def norm(self, name: str, hidden: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return functional.layer_norm(hidden, weight.shape, weight, bias, self.epsilon)

    def export(self, example: Tensor, path: Path) -> None:
        dims = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
        torch.export.save(torch.export.export(self, (example,), dynamic_shapes=(dims,)), path)
