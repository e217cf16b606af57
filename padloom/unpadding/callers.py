"""Tells a model's body who is calling it, so that it can spare the padding under a head that padloom doesn't know.

TRL and Liger replace the model's `forward`, and call the body themselves. Such a head gets zeros at the padding only
where its labels don't point there, and once it has shown that other values there change none of its results. Code that
cannot be run again shows that by its gradient.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loading_scripts.core.arrays import IGNORE
from padloom.probing.undisturbed import random_state_kept
from padloom.unpadding import private_api
from padloom.unpadding.batch import Batch
from padloom.unpadding.body import on

Trust = dict[object, bool]
"""For each kind of call that a head has had: whether it leaves the padding unread."""


@dataclass
class Caller:
    """One call of a head. Without a `model`, the body is called directly."""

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
        shifted, kept = map(self.arguments.get, ("shift_labels", "logits_to_keep"))
        if (given := self._token_labels(batch)) is not None:
            targets = (given != IGNORE).numpy(force=True)
            before_targets = targets[:, 1:] & ~batch.real[:, :-1] & (predicts_next and shifted is None)
            return not (targets & ~batch.real).any() and not before_targets.any()
        if predicts_next and isinstance(kept, int) and kept:
            return bool(batch.real[:, -kept:].all())
        # A loss of the caller's own may predict each row's first token from the padding before it.
        return not (predicts_next and batch.situation.left)

    def awaits_gradient(self, batch: Batch) -> bool:
        """Whether it must have the stock states, as neither a second run nor its labels can vouch for it."""
        if batch.real.all() or (self.kind(batch) in self.trust and torch.is_grad_enabled()):
            return False
        return self.model is None or (self._token_labels(batch) is None and private_api.is_sharded(self.model))

    def watch_gradient(self, states: Tensor, batch: Batch) -> None:
        kind, trust, real = self.kind(batch), self.trust, on(states.device, batch.real)

        def note(gradient: Tensor) -> None:
            if gradient.any() and gradient.isfinite().all():
                trust[kind] = trust.get(kind, True) and not gradient[~real].any()

        if states.requires_grad:
            states.register_hook(note)

    def _token_labels(self, batch: Batch) -> Tensor | None:
        given = (self.arguments.get(name) for name in ("shift_labels", "labels"))
        return next((one for one in given if isinstance(one, Tensor) and one.shape == batch.real.shape), None)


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
    trust |= dict.fromkeys(new, is_trusted := _ignores_padding(call, caller, output))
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


def _ignores_padding(call: Callable[[], Any], caller: Caller, output: Any) -> bool:
    """Run the head again on the states that it has had, with noise at the padding."""
    real, device = next(batch.real for _, batch in caller.answers if batch), caller.answers[0][0][0].device

    def replayed(scale: int) -> Any:
        with random_state_kept(device):
            answers = [_with_noise(states, batch.real, scale) if batch else states for states, batch in caller.answers]
            with calling(Caller(replay=iter(answers))):
                return call()

    def agree(first: Any, second: Any) -> bool:
        pairs = list(zip(_tensors(first), _tensors(second), strict=True))
        return bool(pairs) and all(
            torch.allclose(_at(real, a), _at(real, b), 1e-4, 1e-6, equal_nan=True) for a, b in pairs
        )

    with suppress(Exception), torch.no_grad():
        noisy = replayed(1)
        return agree(noisy, output) or agree(noisy, replayed(0))  # The head may have dropout.
    return False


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
