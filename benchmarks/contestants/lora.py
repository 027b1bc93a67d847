"""LoRA in peft's files and with peft's arithmetic, for a machine that lacks peft. Its alpha is its rank."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

RANK = 16
PREFIX = "base_model.model."


class AdaptedLinear(nn.Module):  # type: ignore[misc]
    def __init__(self, base: nn.Module, down: Tensor, up: Tensor) -> None:
        super().__init__()
        self.base, self.down, self.up = base, nn.Parameter(down.clone()), nn.Parameter(up.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return self.base(inputs) + functional.linear(functional.linear(inputs, self.down), self.up)


def targets(model: nn.Module) -> dict[str, nn.Module]:
    return {name: layer for name, layer in model.named_modules() if name.endswith("_proj")}


def save_new(model: nn.Module, folder: Path) -> None:
    tensors = {}
    for name, layer in targets(model).items():
        tensors[f"{PREFIX}{name}.lora_A.weight"] = nn.Linear(layer.in_features, RANK).weight.detach()
        tensors[f"{PREFIX}{name}.lora_B.weight"] = torch.zeros(layer.out_features, RANK)
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": list(targets(model))}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def with_adapters(model: nn.Module, folder: Path) -> nn.Module:
    tensors = load_file(folder / "adapter_model.safetensors")
    for name, layer in targets(model.requires_grad_(False)).items():
        down, up = (tensors[f"{PREFIX}{name}.lora_{side}.weight"] for side in "AB")
        model.set_submodule(name, AdaptedLinear(layer, down, up))
    return model
