"""T5's beam search, written for speed: beams share the encoder's keys, and finished rows leave the batch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from .job import END_TOKEN, Job, Sample
from .usual_models import load_model

Layer = Callable[[Tensor], Tensor]


def layer_of(weight: Tensor, job: Job) -> Layer:
    if job.variant != "prepacked":
        return lambda inputs: (weight @ inputs.T).T  # With few rows, MKL is quicker this way round.
    rows = job.settings["batch_size"] * job.settings["num_beams"]
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, None, "none", [], "")


class DecoderBlock:
    def __init__(self, block: nn.Module, job: Job) -> None:
        own, cross, feed = block.layer
        self.norms = [part.layer_norm for part in block.layer]
        self.heads = own.SelfAttention.n_heads
        self.memory_layers = cross.EncDecAttention.k, cross.EncDecAttention.v
        self.qkv = layer_of(torch.cat([getattr(own.SelfAttention, name).weight for name in "qkv"]), job)
        others = own.SelfAttention.o, cross.EncDecAttention.q, cross.EncDecAttention.o, feed.DenseReluDense.wi
        self.out, self.cross_query, self.cross_out, self.up, self.down = (
            layer_of(layer.weight, job) for layer in (*others, feed.DenseReluDense.wo)
        )

    def start(self, memory: Tensor) -> None:
        by_head = [layer(memory).unflatten(2, (self.heads, -1)).transpose(1, 2) for layer in self.memory_layers]
        self.memory = torch.stack(by_head)
        self.past: Tensor | None = None

    def step(self, hidden: Tensor, parents: Tensor, bias: Tensor, memory_mask: Tensor) -> Tensor:
        def normalized(place: int) -> Tensor:
            norm = self.norms[place]
            return functional.rms_norm(hidden, norm.weight.shape, norm.weight, norm.variance_epsilon)

        projected = self.qkv(normalized(0)).reshape(len(hidden), 3, self.heads, 1, -1).contiguous().transpose(0, 1)
        self.past = projected[1:] if self.past is None else torch.cat([self.past[:, parents], projected[1:]], 3)
        mixed = functional.scaled_dot_product_attention(projected[0], *self.past, bias, scale=1.0)
        hidden = hidden + self.out(mixed.flatten(1))
        beams = self.cross_query(normalized(1)).contiguous().view(len(memory_mask), -1, self.heads, mixed.size(3))
        mixed = functional.scaled_dot_product_attention(beams.transpose(1, 2), *self.memory, memory_mask, scale=1.0)
        hidden = hidden + self.cross_out(mixed.transpose(1, 2).reshape(hidden.shape))
        return hidden + self.down(self.up(normalized(2)).relu_())


@dataclass
class Search:
    """Of one sentence."""

    running: list[list[int]]
    finished: list[tuple[float, list[int]]] = field(default_factory=list)

    def advance(self, candidates: list[tuple[float, int, int]], is_last: bool) -> list[tuple[float, int, int]]:
        """Takes scores, beams and tokens, best first. Returns those that go on, or none."""
        beams, length = len(self.running), len(self.running[0]) + 1
        for score, beam, token in candidates[:beams]:
            if token == END_TOKEN or is_last:
                self.finished.append((score / length, [*self.running[beam], token]))
        self.finished = sorted(self.finished, reverse=True)[:beams]
        kept = [candidate for candidate in candidates if candidate[2] != END_TOKEN][:beams]
        self.running = [[*self.running[beam], token] for _, beam, token in kept]
        is_hopeless = len(self.finished) == beams and kept[0][0] / length <= self.finished[-1][0]
        return [] if is_last or is_hopeless else kept


def search_batch(model: nn.Module, blocks: list[DecoderBlock], head: Layer, batch: Sample, job: Job) -> list[Search]:
    beams, steps = job.settings["num_beams"], job.settings["max_length"] - 1
    memory = model.encoder(**batch).last_hidden_state
    memory_mask = batch["attention_mask"].bool()[:, None, None]
    bias = model.decoder.block[0].layer[0].SelfAttention.compute_bias(steps, steps).contiguous()
    for block in blocks:
        block.start(memory)
    searches = live = [Search([[] for _ in range(beams)]) for _ in memory]
    scores = torch.tensor([0.0] + [-1e9] * (beams - 1)).repeat(len(live))
    tokens = parents = torch.zeros(len(scores), dtype=torch.long)
    for step in range(steps):
        hidden = model.shared(tokens)
        for block in blocks:
            hidden = block.step(hidden, parents, bias[:, :, step : step + 1, : step + 1], memory_mask)
        logits = head(model.decoder.final_layer_norm(hidden) * hidden.size(1) ** -0.5)
        best, words = logits.log_softmax(1).topk(2 * beams)
        best, places = (best + scores[:, None]).view(len(live), -1).topk(2 * beams)
        found = best.tolist(), (places // (2 * beams)).tolist(), words.view(len(live), -1).gather(1, places).tolist()
        kept = [
            search.advance(list(zip(*own, strict=True)), step + 1 == steps)
            for search, *own in zip(live, *found, strict=True)
        ]
        rows = [row for row, own in enumerate(kept) if own]
        if not rows:
            break
        going_on = [(score, row * beams + beam, token) for row in rows for score, beam, token in kept[row]]
        scores, parents, tokens = map(torch.tensor, zip(*going_on, strict=True))
        if len(rows) < len(live):
            live, memory_mask = [live[row] for row in rows], memory_mask[rows]
            for block in blocks:
                block.memory = block.memory[:, rows]
    return searches


def translate(job: Job, batches: list[Sample]) -> None:
    model = load_model(job)
    with torch.inference_mode():
        blocks = [DecoderBlock(block, job) for block in model.decoder.block]
        head = layer_of(model.lm_head.weight, job)
        for batch in batches:
            job.add_tokens([search.finished[0][1] for search in search_batch(model, blocks, head, batch, job)])
            job.end_step()
