"""Context managers under which `torch.export` traces more models, and more of their sizes dynamically."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from stoker_export._example import Example

_LONGEST_FORMULAS = 100


@contextlib.contextmanager
def plain_transformers(model: torch.nn.Module) -> Iterator[None]:
    """Turns off the key-value cache, which is no tensor, and Mamba's scan, whose operator exists only in Python."""
    owners = [owner for module in model.modules() for owner in (module, getattr(module, "config", None))]
    with contextlib.ExitStack() as restore:
        for owner, name in itertools.product(owners, ("use_cache", "use_associative_scan")):
            if getattr(owner, name, None) is True:
                restore.callback(setattr, owner, name, True)
                setattr(owner, name, False)
        yield


class ShortSizeFormulas(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Stops a trace that would hardly end: each layer that pads to a multiple makes a size's formula far longer."""

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        result = function(*args, **(kwargs or {}))
        sizes = result.shape if isinstance(result, torch.Tensor) else ()
        if sum(_count_terms(size.node.expr) for size in sizes if isinstance(size, torch.SymInt)) > _LONGEST_FORMULAS:
            raise OverflowError("the formulas of the sizes grow too long. To wait for them, pass dynamic_dims.")
        return result


def _count_terms(formula: Any) -> int:  # noqa: ANN401
    return 1 + sum(map(_count_terms, formula.args))


@contextlib.contextmanager
def keywords_spelt_out(model: torch.nn.Module, example: Example) -> Iterator[None]:
    """Export cannot make a dimension dynamic in an argument that `forward` takes as one of its `**kwargs`."""
    signature = inspect.signature(model.forward)
    if example.kwargs.keys() <= signature.parameters.keys() or "forward" in vars(model):
        yield
        return
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    named += [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY)
        for key in example.kwargs
        if key not in signature.parameters
    ]
    forward: Any = functools.partial(model.forward)
    forward.__signature__ = signature.replace(parameters=named)
    model.forward = forward
    try:
        yield
    finally:
        del model.forward


class TraceableTransformers(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Replaces the two calls in `transformers` that a graph for LibTorch cannot hold."""

    _draw: object = None

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if getattr(function, "__name__", "") == "grouped_mm_fallback":
            return _grouped_mm(*args, **(kwargs or {}))
        # LayerDrop branches on `torch.rand([]) < layerdrop`, which at rate 0 is always false.
        compares_draw = getattr(function, "__name__", "") in ("lt", "__lt__") and args[0] is self._draw
        if compares_draw and isinstance(args[1], int | float) and args[1] <= 0:
            return False
        result = function(*args, **(kwargs or {}))
        if function is torch.rand and isinstance(result, torch.Tensor) and result.dim() == 0:
            self._draw = result
        return result


def _grouped_mm(rows: torch.Tensor, experts: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    """A mixture of experts sorts its rows by expert, and `offs` says where each expert's rows end."""
    groups = rows.split(offs.diff(prepend=offs.new_zeros(1)).tolist())
    products = [group @ expert for group, expert in zip(groups, experts.unbind(), strict=True)]
    return torch.cat(products).view(rows.shape[0], experts.shape[2])


@contextlib.contextmanager
def sequences_of_any_length() -> Iterator[None]:
    """Export keeps these as one operator, but finds its output's shape by running its parts, which fixes the length."""
    aten, key = torch.ops.aten, torch._C.DispatchKey.CompositeImplicitAutograd
    recurrent = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
    shapes: dict[Any, Any] = dict.fromkeys(recurrent, _recurrent_shapes) | {aten.ctc_loss.Tensor: _ctc_shape}
    originals = {operator: dict(operator.py_kernels) for operator in shapes}
    try:
        for operator, shape in shapes.items():
            operator.py_kernels[key] = shape
            operator._dispatch_cache.clear()
        yield
    finally:
        for operator, kernels in originals.items():
            operator.py_kernels.clear()
            operator.py_kernels.update(kernels)
            operator._dispatch_cache.clear()


def _ctc_shape(log_probs: torch.Tensor, *others: object) -> torch.Tensor:
    """After the targets, the two lengths and the blank comes the reduction, of which 0 is none."""
    return log_probs.new_empty(log_probs.shape[1:-1] if others[4:5] == (0,) else ())


def _recurrent_shapes(
    sequence: torch.Tensor, hidden: torch.Tensor | Sequence[torch.Tensor], *settings: object
) -> tuple[torch.Tensor, ...]:
    *_, is_bidirectional, is_batch_first = settings
    states = [hidden] if isinstance(hidden, torch.Tensor) else list(hidden)
    steps, batch = sequence.shape[1::-1] if is_batch_first else sequence.shape[:2]
    output = sequence.new_empty(steps, batch, states[0].shape[2] * (2 if is_bidirectional else 1))
    return output.transpose(0, 1) if is_batch_first else output, *map(torch.empty_like, states)
