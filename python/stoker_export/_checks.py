"""Checks that Stoker can run an exported graph, and that it computes what its model does."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from stoker_export._errors import ExportError
from stoker_export._example import Example

_RUNNABLE_CONTROL_FLOW = {"cond", "wrap_with_autocast", "wrap_with_set_grad_enabled"}


@dataclass(frozen=True)
class _Pass:
    """The results of one forward and backward pass, by a name for messages."""

    values: dict[str, torch.Tensor]
    gradients: dict[str, torch.Tensor]
    custom_backwards: set[str]


def check_operators(*programs: ExportedProgram) -> None:
    """Says now what Stoker would say on loading, when Python may no longer be at hand."""
    graphs = [module.graph for program in programs for module in program.graph_module.modules()]
    operators = {node.target for graph in graphs for node in graph.nodes if hasattr(node.target, "namespace")}
    control_flow = {each.name() for each in operators if each.namespace == "higher_order"} - _RUNNABLE_CONTROL_FLOW
    if control_flow:
        raise ExportError(
            f"Of the control-flow operators, Stoker runs only torch.cond, and not {sorted(control_flow)}."
        )
    if custom := sorted(each.name() for each in operators if each.namespace not in ("aten", "prims", "higher_order")):
        warnings.warn(
            f"The model uses the custom operators {custom}. Stoker loads it only in a program that links a C++ library "
            "which registers them.",
            stacklevel=3,
        )


def check_against_eager(
    model: torch.nn.Module, program: ExportedProgram, example: Example, *, is_training: bool
) -> None:
    """Raises `ExportError` where the graph computes something else than the model does in that mode."""
    model.train(is_training)
    eager = _run(model, model, example, is_training)
    exported = _run(program.module(), model, example, is_training)
    if name := _first_difference(eager.values, exported.values):
        raise ExportError(
            f"In {'training' if is_training else 'evaluation'}, the exported graph gives another value for {name}. "
            "The forward pass may use Python's or NumPy's random numbers, or state that is no buffer."
        )
    functions = ", ".join(sorted(eager.custom_backwards))
    if name := _first_difference(eager.gradients, exported.gradients):
        cause = f"the custom backward of {functions}" if functions else "hooks on gradients"
        raise ExportError(
            f"The exported graph gives another gradient for {name}, since export drops {cause}. Write that with plain "
            "operators. A straight-through estimator is x + (f(x) - x).detach(), for example."
        )
    if functions:
        warnings.warn(
            f"Export drops the custom backward of {functions}. The gradients are the same for the example, but other "
            "inputs were not tried.",
            stacklevel=3,
        )


def _run(forward: Callable[..., object], model: torch.nn.Module, example: Example, differentiates: bool) -> _Pass:
    """The exported graph shares the model's parameters and buffers."""
    buffers = dict(model.named_buffers())
    before = {name: buffer.clone() for name, buffer in buffers.items()}
    args, kwargs = example.copy()
    torch.default_generator.manual_seed(0)
    for gpu in example.gpus():
        torch.cuda.default_generators[gpu.index].manual_seed(0)
    try:
        outputs = [leaf for leaf in pytree.tree_leaves(forward(*args, **kwargs)) if isinstance(leaf, torch.Tensor)]
        values = {f"output {position}": output.detach().clone() for position, output in enumerate(outputs)}
        values |= {f"the buffer '{name}'": buffer.clone() for name, buffer in model.named_buffers()}
        tracked = [output for output in outputs if output.requires_grad and differentiates]
        custom_backwards = _custom_backwards(tracked)
        return _Pass(values, _gradients(tracked, model), custom_backwards)
    finally:
        for name, buffer in buffers.items():
            buffer.data.copy_(before[name])
            owner, _, own_name = name.rpartition(".")
            setattr(model.get_submodule(owner), own_name, buffer)


def _gradients(outputs: list[torch.Tensor], model: torch.nn.Module) -> dict[str, torch.Tensor]:
    parameters = {f"'{name}'": parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    if not outputs or not parameters:
        return {}
    # Random weights keep the terms from cancelling, as those of a softmax's sum do.
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    gradients = torch.autograd.grad(outputs, list(parameters.values()), weights, materialize_grads=True)
    return {name: gradient.to_dense() for name, gradient in zip(parameters, gradients, strict=True)}


def _custom_backwards(outputs: list[torch.Tensor]) -> set[str]:
    seen = set()
    waiting = [output.grad_fn for output in outputs]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
    custom = [node for node in seen if isinstance(node, torch.autograd.function.BackwardCFunction)]
    return {type(node).__name__.removesuffix("Backward") for node in custom}


def _first_difference(expected: dict[str, torch.Tensor], actual: dict[str, torch.Tensor]) -> str | None:
    """Allows for rounding, also in a tensor that is zero but for rounding, by the size of the largest tensor."""
    sizes = {name: _magnitude(tensor) for name, tensor in expected.items()}
    for name, tensor in expected.items():
        other = actual.get(name)
        if other is None or other.shape != tensor.shape:
            return name
        precision = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() or tensor.is_complex() else 0
        tolerance = min(precision**0.5, 0.05) * sizes[name] + 8 * precision * max(sizes.values())
        if not torch.allclose(other, tensor, rtol=0, atol=tolerance, equal_nan=True):
            return name
    return None


def _magnitude(tensor: torch.Tensor) -> float:
    """Leaves out the huge numbers that masks are filled with."""
    if tensor.numel() == 0 or not (tensor.is_floating_point() or tensor.is_complex()):
        return 0.0
    sizes = tensor.abs().float()
    return float(torch.where(sizes < 1e30, sizes, 0).max())
