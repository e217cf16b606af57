"""Runs a model of half precision in float32, one operation at a time, so that no small error passes for rounding."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from padloom.probing.private_api import is_under_autocast, weights_of
from padloom.probing.undisturbed import changes_in_place

HALVES = (torch.bfloat16, torch.float16)
ROUGH = 5e-2
"""The relative error that rounding can cause in half precision."""
ABOUT_A_TENSOR = {"__get__", "__len__", "__hash__", "size", "dim", "numel", "stride", "data_ptr", "untyped_storage"}
LARGE = 1 << 18


def is_halved(model: nn.Module) -> bool:
    return is_under_autocast(model) or any(weight.dtype in HALVES for weight in weights_of(model))


def float32_tolerance(device: torch.device) -> float:
    """The relative error that rounding can cause in float32. A GPU may be set to keep only ten bits in a product."""
    if device.type == "cpu":
        return 1e-4
    fine = torch.full((64, 64), 1 + 2**-14, device=device)
    return 1e-3 if torch.equal(fine @ torch.eye(64, device=device), fine) else 1e-2


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    """No copy of the model is made. A weight that a backward pass needs is kept in half precision, which is exact."""

    def halved(tensor: Tensor) -> tuple[Tensor, torch.dtype]:
        for dtype in HALVES if tensor.dtype == torch.float32 and tensor.numel() > LARGE else ():
            if torch.equal((half := tensor.detach().to(dtype)).float(), tensor):
                return half, tensor.dtype
        return tensor.detach(), tensor.dtype

    with _Widening(device), torch.autograd.graph.saved_tensors_hooks(halved, lambda saved: saved[0].to(saved[1])):
        yield


class _Widening(TorchFunctionMode):
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ABOUT_A_TENSOR:
            return func(*args, **kwargs or {})
        kept = int(changes_in_place(func))
        args, kwargs = (*args[:kept], *map(_widened, args[kept:])), {k: _widened(v) for k, v in (kwargs or {}).items()}
        if not torch.is_autocast_enabled(self.device.type) or "autocast" in getattr(func, "__name__", ""):
            return func(*args, **kwargs)
        with torch.autocast(self.device.type, enabled=False):
            return func(*args, **kwargs)


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.dtype in HALVES else value
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    return torch.float32 if isinstance(value, torch.dtype) and value in HALVES else value
