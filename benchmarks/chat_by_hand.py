"""The fastest PyTorch that we could write for chat.py. It skips padding, and the logits that have no label."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from chat_peers import ALPHA, MODEL, RANK, RECIPE, Chat, load_base
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Tensor]
HEAD_SIZE = 64
EPSILON = 1e-5


class Tokens(NamedTuple):
    ids: Tensor
    positions: Tensor
    labels: Tensor
    places: Tensor  # For each column of each padded row, this gives its token.
    origins: Tensor  # For each token, this gives its place in the flattened rows.


def pack(tokenizer: transformers.PreTrainedTokenizerBase, chats: list[Chat], shares: bool) -> Tokens:
    """With `shares`, only the first row computes the tokens that all rows start with."""
    rows = [row[:-1] for row in tokenizer.apply_chat_template(chats)["input_ids"]]
    prompts = tokenizer.apply_chat_template([chat[:1] for chat in chats], add_generation_prompt=True)["input_ids"]
    shared = len(os.path.commonprefix(prompts)) if shares else 0
    places = torch.zeros(len(rows), max(map(len, rows)), dtype=torch.long)
    tokens: list[tuple[int, int, int, int]] = []
    for index, (row, prompt) in enumerate(zip(rows, prompts, strict=True)):
        columns = range(shared if index else 0, len(row) - 1)
        places[index, : columns.start] = torch.arange(columns.start)
        places[index, columns.start : columns.stop] = len(tokens) + torch.arange(len(columns))
        tokens += [(row[i], i, row[i + 1] if i + 1 >= len(prompt) else -1, index * places.size(1) + i) for i in columns]
    ids, positions, labels, origins = torch.tensor(tokens).unbind(1)
    return Tokens(ids, positions, labels, places, origins)


def block(weights: Weights, hidden: Tensor, cos: Tensor, sin: Tensor, places: Tensor, origins: Tensor) -> Tensor:
    def linear(name: str, inputs: Tensor) -> Tensor:
        narrow = functional.linear(inputs, weights[f"{name}_proj.lora_A.weight"])
        output = functional.linear(inputs, weights[f"{name}_proj.weight"])
        return output.addmm_(narrow, weights[f"{name}_proj.lora_B.weight"].t(), alpha=ALPHA / RANK)

    def rotate(heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def pad(heads: Tensor) -> Tensor:
        return heads.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)

    normed = functional.rms_norm(hidden, hidden.shape[1:], weights["input_layernorm.weight"], EPSILON)
    query, key, value = (linear(f"self_attn.{name}", normed).unflatten(1, (-1, HEAD_SIZE)) for name in "qkv")
    heads = pad(rotate(query)), pad(rotate(key)), pad(value)
    mixed = functional.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
    hidden = hidden + linear("self_attn.o", mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, origins))
    normed = functional.rms_norm(hidden, hidden.shape[1:], weights["post_attention_layernorm.weight"], EPSILON)
    return hidden + linear("mlp.down", functional.silu(linear("mlp.gate", normed)) * linear("mlp.up", normed))


def train_by_hand(folder: Path, chats: list[Chat], shares: bool, compiles: bool) -> dict[str, Any]:
    model = load_base().model.requires_grad_(False)
    adapters = load_file(folder / "start/adapter_model.safetensors")
    layers: list[Weights] = [dict(layer.named_parameters()) for layer in model.layers]
    for name, tensor in adapters.items():
        index, _, own = name.partition(".layers.")[2].partition(".")
        layers[int(index)][own] = nn.Parameter(tensor.clone())
    parameters = [tensor for layer in layers for tensor in layer.values() if tensor.requires_grad]
    optimizer = torch.optim.AdamW(parameters, RECIPE["learning_rate"], weight_decay=0, fused=True)
    tokenizer, size = transformers.AutoTokenizer.from_pretrained(MODEL), RECIPE["per_device_train_batch_size"]
    batches = [pack(tokenizer, chats[first : first + size], shares) for first in range(0, len(chats), size)]
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, RECIPE["warmup_steps"], len(batches))
    run_block = torch.compile(block, dynamic=True) if compiles else block
    ends, losses = [time.perf_counter()], []
    for batch in batches:
        angles = batch.positions[:, None, None] * model.rotary_emb.inv_freq
        hidden, cos, sin = model.embed_tokens(batch.ids), angles.cos(), angles.sin()
        for layer in layers:
            hidden = run_block(layer, hidden, cos, sin, batch.places, batch.origins)
        counted = batch.labels >= 0
        logits = functional.linear(model.norm(hidden[counted]), model.embed_tokens.weight)
        loss = functional.cross_entropy(logits, batch.labels[counted])
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        ends.append(time.perf_counter())
    return {"losses": losses, "ends": ends}
