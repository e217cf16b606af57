"""torch multiplies matrices with MKL. On AMD's processors with AVX-512, oneDNN is twice as fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor, nn

from padloom.training.private_api import onednn_linear

FEWEST_WEIGHTS = 1 << 16
"""A call of oneDNN has a higher fixed cost."""


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        is_plain = input.is_cpu and input.dtype == self.weight.dtype == torch.float32 and input.numel()
        if not is_plain or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
            return super().forward(input)
        rows = _Product.apply(input.reshape(-1, input.shape[-1]), self.weight, self.bias)
        return rows.reshape(*input.shape[:-1], -1)


class _Product(torch.autograd.Function):
    """`rows @ weight.T + bias`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (of_rows, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _Product.apply(gradient, weight.T, None) if of_rows else None,
            _Product.apply(gradient.T, rows.T, None) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


def with_fast_kernels(model: Any) -> Any:
    """The model is changed. Its outputs and gradients differ only by the rounding of float32."""
    for module in model.modules() if _mkl_is_slow() else ():
        is_stock = type(module) is nn.Linear and type(module.weight) is nn.Parameter
        if is_stock and module.weight.is_cpu and module.weight.numel() >= FEWEST_WEIGHTS:
            module.__class__ = OneDnnLinear
    return model


@contextmanager
def fast_kernels(model: Any) -> Iterator[None]:
    """For a model that belongs to the user, who gets the stock layers back."""
    with_fast_kernels(model)
    try:
        yield
    finally:
        for module in [module for module in model.modules() if type(module) is OneDnnLinear]:
            cast(nn.Module, module).__class__ = nn.Linear


def _mkl_is_slow() -> bool:
    """Without AVX-512, it is the faster one. Older versions of torch don't name the processor."""
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return "AMD" in name and is_wide and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
