"""Lets a collator and a model run, and leaves no trace of it."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from padloom.probing.private_api import buffer_slots, weights_of

IN_PLACE = re.compile(r"(?!requires_grad_).*[^_]_|__(setitem|i(add|sub|mul|truediv|div|pow))__")


@contextmanager
def random_state_kept(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_cpu = device.type == "cpu"
    try:
        with torch.random.fork_rng([] if on_cpu else [device], device_type="cuda" if on_cpu else device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def model_kept(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Attributes, such as a recurrent state, buffers and weights are put back."""
    attributes = [(module, dict(vars(module)), dict(buffer_slots(module))) for module in model.modules()]
    values, guard = [(buffer, buffer.clone()) for buffer in model.buffers()], _WeightGuard(plain_weights(model))
    with torch.no_grad():
        try:
            with torch.compiler.set_stance("force_eager"), guard:
                model.eval()
                yield
        finally:
            for module, before, buffers in attributes:
                vars(module).clear()
                vars(module).update(before)
                buffer_slots(module).update(buffers)
            for tensor, value in (*values, *guard.copies):
                tensor.data.copy_(value)


def plain_weights(model: nn.Module) -> list[Tensor]:
    """Those that are neither sharded, quantized nor kept elsewhere."""
    return [w for w in weights_of(model) if type(w) in (nn.Parameter, Tensor) and w.numel() and not w.is_meta]


def changes_in_place(func: Callable[..., Any]) -> bool:
    return bool(IN_PLACE.fullmatch(getattr(func, "__name__", "")))


class _WeightGuard(TorchFunctionMode):
    """Copies a weight just before it is changed, as RWKV's are in evaluation. A copy of all might not fit."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.copies: list[tuple[Tensor, Tensor]] = []
        self._by_storage: dict[int, list[Tensor]] = defaultdict(list)
        for weight in weights:
            self._by_storage[weight.untyped_storage().data_ptr()].append(weight)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target: Any = next(iter((*args, *kwargs.values())), None) if changes_in_place(func) else kwargs.get("out")
        if type(target) in (nn.Parameter, Tensor):
            weights = self._by_storage.pop(target.untyped_storage().data_ptr(), ())
            self.copies += [(weight, weight.detach().clone()) for weight in weights]
        return func(*args, **kwargs)
