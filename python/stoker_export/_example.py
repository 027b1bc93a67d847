"""Puts the user's example into the form that exports best."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from stoker_export._errors import ExportError


@dataclass(frozen=True)
class Example:
    """The arguments of one call of `forward`. Each tensor has a name, which is its field in Stoker's batches."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[tuple[str, torch.Tensor]]

    @staticmethod
    def of(model: torch.nn.Module, example: object) -> "Example":
        signature = inspect.signature(model.forward)
        if isinstance(example, Mapping):
            # A forward that takes the batch as one dict has none of its keys as a parameter.
            takes_keys = any(key in signature.parameters for key in example) or len(signature.parameters) != 1
            takes_keys |= any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
            given: tuple[Any, Any] = ((), dict(example)) if takes_keys else ((dict(example),), {})
        else:
            given = (tuple(example) if isinstance(example, tuple | list) else (example,), {})
        try:
            bound = signature.bind(*given[0], **given[1])
        except TypeError as error:
            raise ExportError(f"The example does not fit forward{signature}: {error}") from None
        tensors = [leaf for leaf in pytree.tree_leaves(given) if isinstance(leaf, torch.Tensor)]
        if not tensors:
            raise ExportError(
                f"The example has no tensor, but is a {type(example).__name__}. Give a batch for forward."
            )
        # Export fixes a dimension of size 1, and takes a tensor that is given twice for one input.
        has_one_row = all(tensor.dim() == 0 or len(tensor) == 1 for tensor in tensors)
        for name, value in bound.arguments.items():
            bound.arguments[name] = pytree.tree_map_only(torch.Tensor, lambda each: _own_copy(each, has_one_row), value)
        if not given[1]:
            return Example(bound.args, bound.kwargs, _named_tensors(bound.arguments))
        # Python calls the loaded graph as it was exported, so arguments that were given by name keep their names.
        by_name = dict(zip(signature.parameters, bound.args, strict=False)) | bound.kwargs
        return Example((), by_name, _named_tensors(by_name))

    def copy(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A forward pass may change its inputs in place."""
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (self.args, self.kwargs))
        return args, kwargs

    def gpus(self) -> list[torch.device]:
        return list({tensor.device for _, tensor in self.tensors if tensor.is_cuda})


def _own_copy(tensor: torch.Tensor, doubled: bool) -> torch.Tensor:
    tensor = torch.cat([tensor, tensor]) if doubled and tensor.dim() > 0 else tensor
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _named_tensors(arguments: Mapping[str, Any]) -> list[tuple[str, torch.Tensor]]:
    named = []
    for keys, leaf in pytree.tree_flatten_with_path(dict(arguments))[0]:
        name = ""
        for key in keys:
            name = f"{name}_{key.idx}" if isinstance(key, pytree.SequenceKey) else str(key).strip("[]'.")
        if isinstance(leaf, torch.Tensor):
            named.append((name, leaf))
    return named
