"""The steps of an export, in order."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from stoker_export._archive import save_archive
from stoker_export._checks import check_against_eager, check_operators
from stoker_export._errors import ExportError
from stoker_export._example import Example
from stoker_export._tracing import dynamic_sizes, trace_both_modes
from stoker_export._workarounds import plain_transformers


def export(
    model: torch.nn.Module,
    example: torch.Tensor | Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    dynamic_dims: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, list[int | None]]:
    """Writes `model` to a .pt2 file, with a graph for training and one for evaluation over one set of weights.

    `example` is a batch for `forward`: a tensor, a tuple of its arguments, or a dict of them by name. Every dimension
    that the model allows to vary is dynamic. `dynamic_dims`, such as `{"pixels": [0]}`, lists the only ones that are.

    Both graphs are compared with the model on the example. If an output, a gradient or a buffer differs, this raises
    `ExportError` and writes nothing. The model and PyTorch's random state are left as they were.

    Returns the shape of each input, with `None` for a dynamic dimension.
    """
    if not isinstance(model, torch.nn.Module):
        raise ExportError(f"The model must be an instance of torch.nn.Module, but is {model!r}.")
    model = getattr(model, "_orig_mod", model)
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    inputs = Example.of(model, example)
    names = [name for name, _ in inputs.tensors]
    if unknown := sorted(set(dynamic_dims or ()) - set(names)):
        raise ExportError(f"dynamic_dims names {unknown}, but the example has {names}.")
    with (
        _modes_restored(model),
        plain_transformers(model),
        torch.random.fork_rng(devices=inputs.gpus()),
        torch.enable_grad(),
    ):
        evaluation, training = trace_both_modes(model, inputs, dynamic_dims)
        check_operators(training, evaluation)
        check_against_eager(model, training, inputs, is_training=True)
        check_against_eager(model, evaluation, inputs, is_training=False)
    save_archive(evaluation, training, Path(path))

    in_training = dynamic_sizes(training, inputs)
    shapes = {
        name: [size if size is not None else other for size, other in zip(shape, in_training[name], strict=True)]
        for name, shape in dynamic_sizes(evaluation, inputs).items()
    }
    if dynamic_dims is None and not any(shape and shape[0] is None for shape in shapes.values()):
        warnings.warn(
            f"The model fixes its batch size, so it will take only these shapes: {shapes}. "
            "Give the example a batch dimension, and in forward read sizes as x.shape[0], not with len(x) or int().",
            stacklevel=2,
        )
    return shapes


def _warn_of_frozen_norms(model: torch.nn.Module) -> None:
    frozen = [(name, module) for name, module in model.named_modules() if not module.training]
    model.train()
    if thawed := [name for name, module in frozen if module.training and getattr(module, "track_running_stats", False)]:
        warnings.warn(
            f"'{thawed[0]}' is in evaluation mode, but the graph for training is that of model.train(), which updates "
            "its running statistics. To keep those, override train(), or call eval() on that module in C++.",
            stacklevel=5,
        )


@contextlib.contextmanager
def _modes_restored(model: torch.nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        if model.training:
            _warn_of_frozen_norms(model)
        yield
    finally:
        for module, is_training in modes.items():
            module.training = is_training
