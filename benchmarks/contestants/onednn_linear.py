"""A linear layer on oneDNN. On some processors of AMD's, that is far quicker than PyTorch's default of MKL."""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx


def times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class Linear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: FunctionCtx, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return times_transposed(inputs, weight, bias)

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        rows, wanted = gradient.reshape(-1, gradient.size(-1)), context.needs_input_grad
        return (
            times_transposed(gradient, weight.t()) if wanted[0] else None,
            times_transposed(rows.t(), inputs.reshape(-1, inputs.size(-1)).t()),
            rows.sum(0) if wanted[2] else None,
        )


def replace_linear() -> None:
    """Makes every later call of `torch.nn.functional.linear` run on oneDNN."""
    torch.nn.functional.linear = lambda inputs, weight, bias=None: Linear.apply(inputs, weight, bias)
    torch.backends.mha.set_fastpath_enabled(False)
