"""Gives one model a new `forward` through a subclass, which copies, replicas and pickles of the model then share."""

import inspect
import logging
import threading
from functools import cache
from typing import Any

import numpy as np
import torch

from collators.private_api import uses_flash
from loading_scripts.files.errors import printable
from padloom.unpadding import private_api
from padloom.unpadding.batch import Batch, read_batch
from padloom.unpadding.head import body_of, run_unpadded
from padloom.unpadding.limits import Limits, limits_of, needs_one_call, needs_padding
from padloom.unpadding.plan import Plan, cheapest
from padloom.unpadding.probe import pad_id_of, probe
from padloom.unpadding.verdict import Verdict

ONE_TRIAL = threading.RLock()


class Unpadded:
    """Marks the subclasses."""


def make_unpadded(model: Any) -> bool:
    """Change the model's class, unless an attribute of the model would hide the new `forward`."""
    attribute = private_api.forward_attribute(model)
    if attribute and getattr(vars(model)[attribute], "__func__", None) is not type(model).forward:
        return False
    model.__class__, model.unpadding = _subclass_of(model.__class__), {}
    if attribute:
        setattr(model, attribute, type(model).forward.__get__(model))
    return True


def verdict_of(model: Any) -> tuple[Verdict, Limits | None]:
    """The model is tried again after a change that bears on the result, as when `Trainer` sets its padding id."""
    known = vars(model).setdefault("unpadding", {})
    # A replica of `DataParallel` has no `device`. It shares `known`, and runs in a thread of its own.
    device = uses_flash(model) and model.get_input_embeddings().weight.device.type
    key = private_api.attention_of(model), pad_id_of(model), device
    with ONE_TRIAL:
        if key not in known:
            is_sharded = private_api.is_sharded(model)
            verdict = (
                Verdict(reason="its weights were sharded before it could be tried") if is_sharded else probe(model)
            )
            known[key] = verdict, limits_of(model, verdict) if verdict.ways else None
            level, name = logging.WARNING if verdict.way == "as before" else logging.INFO, type(model).__name__
            logging.getLogger("padloom").log(level, "padloom.unpad: %s %s", name, printable(str(verdict)))
    return known[key]


@cache
def _subclass_of(kind: Any) -> type:
    """It has the name and the signature of `kind`: checkpoints store the first, and `Trainer` reads the second."""

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A plan depends on the values in the mask, which a graph cannot follow.
        if not (torch.jit.is_tracing() or torch.compiler.is_compiling()):
            arguments = private_api.by_name(self, args, kwargs)
            if prepared := _prepared(self, arguments):
                verdict, batch, plan = prepared
                return run_unpadded(self, verdict, arguments, batch, plan)
        return kind.forward(self, *args, **kwargs)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _new, (kind,), self.__getstate__()

    vars(forward)["__signature__"], forward.__doc__ = inspect.signature(kind.forward), kind.forward.__doc__
    names = {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(
        kind.__name__, (kind, Unpadded), names | {"forward": forward, "__reduce_ex__": reduce, "stock_class": kind}
    )


def _new(kind: Any) -> Any:
    return object.__new__(_subclass_of(kind))


def _prepared(model: Any, arguments: dict[str, Any]) -> tuple[Verdict, Batch, Plan | None] | None:
    """What `run_unpadded` needs, or `None` for a call that runs as before."""
    verdict, limits = verdict_of(model)
    if limits is None or needs_padding(model, verdict, arguments):
        return None
    if (batch := read_batch(arguments, verdict, pad_id_of(model))) is None:
        return None
    return verdict, batch, _plan(model, verdict, limits, batch, arguments["input_ids"].device)


def _plan(model: Any, verdict: Verdict, limits: Limits, batch: Batch, device: torch.device) -> Plan | None:
    ways, (rows, width), longest = verdict.ways[batch.situation], batch.real.shape, batch.lengths.max()
    if width > limits.widest_batch:
        return None
    widest_packed = max(limits.widest_row, longest) if ways.packed and longest <= limits.longest_packed else 0
    most_groups = 0 if not ways.grouped else 1 if needs_one_call(model) else rows
    return cheapest(batch, limits.costs(model, device), widest_packed, most_groups)


@torch.compiler.disable
def real_states(encoder: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
    """A bare encoder's states for the real tokens of a padded batch, one after another."""
    arguments = {"input_ids": input_ids, "attention_mask": attention_mask}
    verdict, batch, plan = _prepared(encoder, arguments) or (None, None, None)
    if verdict is None or batch is None or plan is None:
        return encoder(**arguments).last_hidden_state[attention_mask.bool()]
    return body_of(encoder, verdict).unpadded(arguments, batch, plan, np.flatnonzero(batch.real)).last_hidden_state[0]
