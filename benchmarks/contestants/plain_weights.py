"""Each transformer's weights under the one set of names that the hand-written contestants use."""

import torch
from next_item_model import STEEPEST_FALL
from torch import Tensor, nn


def weights_of(tensors: dict[str, Tensor], layers: dict[str, nn.Module]) -> dict[str, Tensor]:
    for name, layer in layers.items():
        is_transposed = not isinstance(layer, nn.Linear | nn.LayerNorm)  # As GPT-2 keeps them.
        tensors |= {f"{name}_weight": layer.weight.T if is_transposed else layer.weight, f"{name}_bias": layer.bias}
    return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def gpt_blocks(blocks: nn.ModuleList) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {}
    for i, block in enumerate(blocks):
        attention, mlp = block.attn, block.mlp
        layers |= {f"{i}_norm1": block.ln_1, f"{i}_qkv": attention.c_attn, f"{i}_out": attention.c_proj}
        layers |= {f"{i}_norm2": block.ln_2, f"{i}_up": mlp.c_fc, f"{i}_down": mlp.c_proj}
    return layers


def of_gpt(model: nn.Module) -> dict[str, Tensor]:
    net = model.transformer
    tensors = {"tokens": net.wte.weight, "positions": net.wpe.weight}
    return weights_of(tensors, {**gpt_blocks(net.h), "last_norm": net.ln_f})


def of_next_item(model: nn.Module) -> dict[str, Tensor]:
    net = model.transformer
    heads, length = net.distance_bias.shape
    recency = torch.arange(-heads, 0)[:, None] * (STEEPEST_FALL / heads) * torch.arange(length).log1p()
    tensors = {"tokens": net.items.weight, "distance": net.distance_bias, "recency": recency}
    return weights_of(tensors, {**gpt_blocks(net.h), "first_norm": net.ln_in, "last_norm": net.ln_f})


def of_bert(model: nn.Module) -> dict[str, Tensor]:
    embeddings = model.bert.embeddings
    tensors = {
        "tokens": embeddings.word_embeddings.weight,
        "positions": embeddings.position_embeddings.weight,
        "types": embeddings.token_type_embeddings.weight,
    }
    layers = {"first_norm": embeddings.LayerNorm, "pooler": model.bert.pooler.dense, "head": model.classifier}
    for i, block in enumerate(model.bert.encoder.layer):
        own, mixed = block.attention.self, block.attention.output
        for kind in ("weight", "bias"):
            tensors[f"{i}_qkv_{kind}"] = torch.cat([getattr(part, kind) for part in (own.query, own.key, own.value)])
        layers |= {f"{i}_out": mixed.dense, f"{i}_norm1": mixed.LayerNorm, f"{i}_up": block.intermediate.dense}
        layers |= {f"{i}_down": block.output.dense, f"{i}_norm2": block.output.LayerNorm}
    return weights_of(tensors, layers)
