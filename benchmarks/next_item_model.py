"""Stoker's next-item model in PyTorch, with the same parameter names and mathematics.

The linters run without torch, so mypy does not know the base of these classes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

IGNORE_INDEX = -100
STEEPEST_FALL = 1.5
WAVES, SLOWEST_WAVE, WAVE_HEIGHT = 8, 1 / 16, 0.25


@dataclass(frozen=True)
class SideFeature:
    name: str
    is_list: bool
    cardinality: int = 0  # 0 is continuous.


@dataclass(frozen=True)
class NextItemConfig:
    num_items: int
    item_column: str = "item_id"
    side_features: tuple[SideFeature, ...] = ()
    d_model: int = 64
    n_layer: int = 2
    n_head: int = 2
    d_inner: int | None = None
    n_positions: int = 50
    dropout: float = 0.2
    attention_dropout: float = 0.0
    initializer_range: float = 0.02
    label_smoothing: float = 0.0


def embedding(rows: int, config: NextItemConfig) -> nn.Embedding:
    table = nn.Embedding(rows, config.d_model)
    nn.init.normal_(table.weight, std=config.initializer_range)
    return table


class Projection(nn.Module):  # type: ignore[misc]
    """A linear layer whose weight is inputs by outputs, as in GPT-2."""

    def __init__(self, inputs: int, outputs: int, deviation: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * deviation)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.weight.T, self.bias)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, config: NextItemConfig) -> None:
        super().__init__()
        self.config = config
        width, inner = config.d_model, config.d_inner or 4 * config.d_model
        first, last = config.initializer_range, config.initializer_range / math.sqrt(2 * config.n_layer)
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": Projection(width, 3 * width, first), "c_proj": Projection(width, width, last)}
        )
        self.mlp = nn.ModuleDict({"c_fc": Projection(width, inner, first), "c_proj": Projection(inner, width, last)})
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, hidden: Tensor, bias: Tensor) -> Tensor:
        projected = self.attn["c_attn"](self.ln_1(hidden))
        query, key, value = projected.unflatten(2, (3, self.config.n_head, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.config.attention_dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, dropout)
        hidden = hidden + self.dropout(self.attn["c_proj"](mixed.transpose(1, 2).flatten(2)))
        inner = functional.gelu(self.mlp["c_fc"](self.ln_2(hidden)), approximate="tanh")
        return hidden + self.dropout(self.mlp["c_proj"](inner))


class SideFeatures(nn.Module):  # type: ignore[misc]
    def __init__(self, config: NextItemConfig) -> None:
        super().__init__()
        self.ids = [feature for feature in config.side_features if feature.cardinality]
        self.numbers = [feature for feature in config.side_features if not feature.cardinality]
        self.categorical = nn.ModuleList(embedding(feature.cardinality, config) for feature in self.ids)
        if self.numbers:
            count = sum(2 if feature.is_list else 1 for feature in self.numbers)
            self.continuous = nn.Linear(count * 2 * WAVES, config.d_model, bias=False)
            nn.init.normal_(self.continuous.weight, std=config.initializer_range)

    def forward(self, embedded: Tensor, window: dict[str, Tensor]) -> Tensor:
        for feature, table in zip(self.ids, self.categorical, strict=True):
            embedded = embedded + table(window[feature.name])
        if not self.numbers:
            return embedded
        numbers = []
        for feature in self.numbers:
            values = window[feature.name]
            numbers.append(values.float())
            if feature.is_list:
                numbers.append(functional.pad(values.diff(dim=1).float(), (1, 0), value=math.nan))
        speeds = SLOWEST_WAVE * 2.0 ** torch.arange(WAVES, device=embedded.device)
        angles = torch.stack(numbers, 2).asinh()[..., None] * speeds
        waves = torch.cat([angles.sin(), angles.cos()], 3).nan_to_num(0) * WAVE_HEIGHT
        return embedded + self.continuous(waves.flatten(2))


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, config: NextItemConfig) -> None:
        super().__init__()
        self.config = config
        self.distance_bias = nn.Parameter(torch.zeros(config.n_head, config.n_positions))
        self.items = embedding(config.num_items, config)
        self.features = SideFeatures(config)
        self.ln_in, self.ln_f = nn.LayerNorm(config.d_model), nn.LayerNorm(config.d_model)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.dropout = nn.Dropout(config.dropout)

    def recency_bias(self, length: int) -> Tensor:
        """It is causal too, which also hides padding on the right."""
        heads, device = self.config.n_head, self.distance_bias.device
        places = torch.arange(length, device=device)
        powers = torch.arange(-heads, 0, device=device)[:, None] * (STEEPEST_FALL / heads)
        by_distance = self.distance_bias[:, :length] + powers * places.log1p()
        distances = places[:, None] - places
        return by_distance[:, distances.clamp_min(0)].masked_fill(distances < 0, -math.inf)[None]

    def forward(self, window: dict[str, Tensor]) -> Tensor:
        hidden = self.dropout(self.ln_in(self.features(self.items(window[self.config.item_column]), window)))
        bias = self.recency_bias(hidden.size(1))
        for block in self.h:
            hidden = block(hidden, bias)
        return self.ln_f(hidden)


class NextItem(nn.Module):  # type: ignore[misc]
    """A batch has lists that are padded on the right, and their lengths.

    Each list's last item is its label, unless "shift_labels" hold the item that follows each place.
    """

    def __init__(self, config: NextItemConfig) -> None:
        super().__init__()
        self.config = config
        self.transformer = Network(config)

    def read(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The hidden state at each of the last places before the label, and the item that follows it or -100."""
        config = self.config
        items = batch[config.item_column]
        following = batch.get("shift_labels", items[:, 1:])
        held_out = items.size(1) - following.size(1)
        inputs = batch[f"{config.item_column}_length"][:, None] - held_out
        width = min(following.size(1), config.n_positions)
        places = (inputs - width).clamp_min(0) + torch.arange(width, device=items.device)
        window = {config.item_column: items.gather(1, places)}
        for feature in config.side_features:
            values = batch[feature.name]
            window[feature.name] = values.gather(1, places) if feature.is_list else values[:, None].expand_as(places)
        return self.transformer(window), following.gather(1, places).masked_fill(places >= inputs, IGNORE_INDEX)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The mean loss of every place."""
        hidden, targets = self.read(batch)
        counted = targets != IGNORE_INDEX
        logits = functional.linear(hidden[counted], self.transformer.items.weight)
        return functional.cross_entropy(logits, targets[counted], label_smoothing=self.config.label_smoothing)

    def score_last(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Rows by items, and the held-out item that each row's scores are for."""
        hidden, targets = self.read(batch)
        rows = torch.arange(targets.size(0), device=targets.device)
        last = ((targets != IGNORE_INDEX).sum(1) - 1).clamp_min(0)
        return functional.linear(hidden[rows, last], self.transformer.items.weight), targets[rows, last]
