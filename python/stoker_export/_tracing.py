"""Calls `torch.export.export` with as many dynamic dimensions as the model allows."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from stoker_export._errors import ExportError
from stoker_export._example import Example
from stoker_export._workarounds import (
    ShortSizeFormulas,
    TraceableTransformers,
    keywords_spelt_out,
    sequences_of_any_length,
)


def trace_both_modes(
    model: torch.nn.Module, example: Example, dynamic_dims: Mapping[str, Sequence[int]] | None
) -> tuple[ExportedProgram, ExportedProgram]:
    """Returns the graphs for evaluation and for training."""
    try:
        if dynamic_dims is None:
            return _trace_most_dynamic(model, example)
        dims = [
            {dim % tensor.dim(): Dim.DYNAMIC for dim in dynamic_dims.get(name, ())} for name, tensor in example.tensors
        ]
        return _trace(model.eval(), example, dims), _trace(model.train(), example, dims)
    except Exception as error:
        raise ExportError(f"torch.export cannot trace the model. {_advice(model, error)}") from error


def dynamic_sizes(program: ExportedProgram, example: Example) -> dict[str, list[int | None]]:
    """Returns each input's shape, with `None` for a dynamic dimension."""
    inputs = set(program.graph_signature.user_inputs)
    values = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder") if node.name in inputs]
    shapes = [value.shape for value in values if isinstance(value, torch.Tensor)]
    return {
        name: [None if isinstance(size, torch.SymInt) and not size.node.expr.is_number else int(size) for size in shape]
        for (name, _), shape in zip(example.tensors, shapes, strict=True)
    }


def _trace_most_dynamic(model: torch.nn.Module, example: Example) -> tuple[ExportedProgram, ExportedProgram]:
    """A model that fails with a symbolic image size may still take any batch size and length."""
    most = max(tensor.dim() for _, tensor in example.tensors)
    failures: list[Exception] = []
    for count in sorted({most, min(most, 2), min(most, 1)}, reverse=True):
        dims = [dict.fromkeys(range(min(count, tensor.dim())), Dim.AUTO) for _, tensor in example.tensors]
        try:
            with ShortSizeFormulas():
                programs = _trace(model.eval(), example, dims), _trace(model.train(), example, dims)
        except Exception as error:
            failures.append(error)
            continue
        if failures:
            warnings.warn(
                f"Each input's sizes are fixed from dimension {count} on. With those dynamic, tracing stopped with "
                f"{_first_line(failures[-1])}",
                stacklevel=4,
            )
        return programs
    raise failures[-1]


def _trace(model: torch.nn.Module, example: Example, dims: list[dict[int, Any]]) -> ExportedProgram:
    shapes = torch.export.ShapesCollection()
    for (_, tensor), own_dims in zip(example.tensors, dims, strict=True):
        shapes[tensor] = own_dims
    with (
        keywords_spelt_out(model, example),
        sequences_of_any_length(),
        TraceableTransformers(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "The tensor attributes? .*_flat_weights")
        program = torch.export.export(model, example.args, example.kwargs, dynamic_shapes=shapes, strict=False)
    # Tracing the graph once more turns `torch.vmap` into plain operators.
    has_vmap = any("_batch_dim" in str(node.target) for node in program.graph.nodes if node.op == "call_function")
    return program.run_decompositions({}) if has_vmap else program


def _advice(model: torch.nn.Module, failure: Exception) -> str:
    for name, module in model.named_modules():
        if any(getattr(owner, "layerdrop", 0) for owner in (module, getattr(module, "config", None))):
            return f"LayerDrop in '{name or type(model).__name__}' skips layers at random, so set its layerdrop to 0."
    if "data-dependent" in _first_line(failure):
        return f"It branches on a tensor's values, so use torch.where or torch.cond there. {_first_line(failure)}"
    return _first_line(failure)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
