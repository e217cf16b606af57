"""Tells a model's body who is calling it, so that it can spare the padding under a head that padloom doesn't know.

TRL and Liger replace the model's `forward`, and call the body themselves. Such a head gets zeros at the padding only
where its labels don't point there, and once it has shown that other values there change none of its results.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collators.base import IGNORE
from collators.undisturbed import random_state_kept
from padloom.unpadding import private_api
from padloom.unpadding.batch import Batch
from padloom.unpadding.body import on

Trust = dict[object, bool]
"""For each kind of call that a head has had: whether it leaves the padding unread."""


@dataclass
class Caller:
    """One call of a head. Outside any, the body is called directly, by code that is as unknown as a bare encoder's."""

    model: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)
    trust: Trust = field(default_factory=dict)
    answers: list[tuple[Any, Batch | None]] = field(default_factory=list)
    """What the body has returned, with the batch if its padding was spared."""
    replay: Iterator[Any] | None = None
    """What the body is to return, without running."""

    def kind(self, batch: Batch) -> object:
        given = frozenset(name for name, value in self.arguments.items() if value is not None)
        return given, self.model is not None and self.model.training, batch.situation

    def allows(self, batch: Batch, predicts_next: bool) -> bool:
        """Whether no state of the padding is known to be read."""
        if not self.trust.get(self.kind(batch), True):
            return False
        labels, shifted, kept = map(self.arguments.get, ("labels", "shift_labels", "logits_to_keep"))
        if isinstance(given := labels if shifted is None else shifted, Tensor) and given.shape == batch.real.shape:
            targets = (given != IGNORE).numpy(force=True)
            before_targets = targets[:, 1:] & ~batch.real[:, :-1] & (predicts_next and shifted is None)
            return not (targets & ~batch.real).any() and not before_targets.any()
        if predicts_next and isinstance(kept, int) and kept:
            return bool(batch.real[:, -kept:].all())
        # A loss of the caller's own may predict each row's first token from the padding before it.
        return not (predicts_next and batch.situation.left)


AS_BEFORE = Caller()
"""The body must run on what it is given: padloom has unpadded that already, or has decided not to."""
CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def calling(caller: Caller) -> Iterator[None]:
    before = CALLER.set(caller)
    try:
        yield
    finally:
        CALLER.reset(before)


def is_bypassed() -> bool:
    """A plan depends on the values in the mask, which a graph cannot follow."""
    return torch.jit.is_tracing() or torch.compiler.is_compiling() or CALLER.get() is AS_BEFORE


def through_body(model: Any, forward: Callable[..., Any], trust: Trust, /, *args: Any, **kwargs: Any) -> Any:
    """Call a head that calls the body. The first time that it gets zeros at the padding, see whether it reads them."""
    if is_bypassed():
        return forward(*args, **kwargs)
    call = functools.partial(forward, *args, **kwargs)
    with calling(caller := Caller(model, private_api.by_name(model, args, kwargs), trust)):
        output = call()
    new = {caller.kind(batch) for _, batch in caller.answers if batch and not batch.real.all()} - trust.keys()
    if not new or private_api.is_sharded(model):  # A call that only some processes make would hang the others.
        return output
    trust |= dict.fromkeys(new, is_trusted := _ignores_padding(call, caller))
    if is_trusted:
        return output
    with calling(AS_BEFORE):
        return call()


def noted(model: Any, forward: Any) -> Any:
    """A `forward` that other code gives the model, made to go `through_body`. A method stays one, for Accelerate."""
    if not isinstance(forward, MethodType):
        is_noted = getattr(forward, "func", None) is through_body
        return (
            forward
            if is_noted
            else functools.update_wrapper(functools.partial(through_body, model, forward, {}), forward)
        )
    function, trust = forward.__func__, Trust()
    if getattr(function, "noted", None) is function:
        return forward

    @functools.wraps(function)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        return through_body(self, MethodType(function, self), trust, *args, **kwargs)

    vars(wrapper)["noted"] = wrapper
    return MethodType(wrapper, forward.__self__)


def _ignores_padding(call: Callable[[], Any], caller: Caller) -> bool:
    """Run the head twice more, on the states that it has had, with zeros and then with noise at the padding."""
    real = next(batch.real for _, batch in caller.answers if batch)
    device, results = caller.answers[0][0][0].device, []
    for scale in (0, 1):
        with torch.no_grad(), random_state_kept(device):
            answers = [_with_noise(output, batch.real, scale) if batch else output for output, batch in caller.answers]
            try:
                with calling(Caller(replay=iter(answers))):
                    results.append([_at(real, value) for value in _tensors(call())])
            except Exception:
                return False
    return bool(results[0]) and all(
        torch.allclose(plain, noisy, 1e-4, 1e-6, equal_nan=True) for plain, noisy in zip(*results, strict=True)
    )


def _with_noise(output: Any, real: np.ndarray, scale: int) -> Any:
    states = output.last_hidden_state
    noisy = torch.where(on(states.device, real)[..., None], states, scale * torch.randn_like(states))
    return type(output)(**{**output, "last_hidden_state": noisy})


def _tensors(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | list | tuple):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors(part)


def _at(real: np.ndarray, value: Tensor) -> Tensor:
    """Of an output for each token, only the real ones count. Logits are large, so their sums stand for them."""
    if value.shape[:2] != real.shape:
        return value.float()
    return value.reshape(*real.shape, -1).sum(-1, dtype=torch.float32)[on(value.device, real)]
