"""Gives a model and its body a new `forward` through a subclass, which copies, replicas and pickles then share."""

import inspect
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from padloom.unpadding import plan, private_api, trees
from padloom.unpadding.batch import FOR_THE_HEAD, Batch, is_plain, read_batch
from padloom.unpadding.callers import AS_BEFORE, CALLER, Caller, calling, is_bypassed, noted, through_body
from padloom.unpadding.head import body_of, run_unpadded
from padloom.unpadding.limits import Limits, needs_one_call, needs_padding
from padloom.unpadding.plan import Plan
from padloom.unpadding.state import state_of, verdict_of
from padloom.unpadding.verdict import Verdict


class Unpadded:
    """Marks the subclasses."""


def make_unpadded(model: Any) -> None:
    """Change the model's class. A `forward` that other code has put on the model stays in place."""
    if isinstance(model, Unpadded):
        return
    attribute, stock = private_api.forward_attribute(model), type(model).forward
    model.__class__ = _subclass_of(model.__class__)
    if attribute and getattr(vars(model)[attribute], "__func__", None) is stock:
        setattr(model, attribute, type(model).forward.__get__(model))
    if "forward" in vars(model):
        model.forward = model.forward


@cache
def _subclass_of(kind: Any) -> type:
    """It has the name and the signature of `kind`: checkpoints store the first, and `Trainer` reads the second."""

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_bypassed():
            return kind.forward(self, *args, **kwargs)
        return (_as_model if state_of(self).under is None else _as_body)(self, args, kwargs)

    def set_attribute(self: Any, name: str, value: Any) -> None:
        is_head = name == "forward" and state_of(self).under is None
        kind.__setattr__(self, name, noted(self, value) if is_head else value)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _new, (kind,), self.__getstate__()

    vars(forward)["__signature__"], forward.__doc__ = inspect.signature(kind.forward), kind.forward.__doc__
    names = {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
    own = {"forward": forward, "__setattr__": set_attribute, "__reduce_ex__": reduce, "stock_class": kind}
    return type(kind.__name__, (kind, Unpadded), names | own)


def _new(kind: Any) -> Any:
    return object.__new__(_subclass_of(kind))


def _as_model(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A known head on a plain call is served here. Any other call is left to the body."""
    stock, arguments = partial(_stock, model), private_api.by_name(model, args, kwargs)
    verdict = verdict_of(model).verdict
    if not (verdict.ways and is_plain(arguments, *FOR_THE_HEAD)) and verdict.head != "spans":
        return through_body(model, stock, state_of(model).trust, *args, **kwargs)
    with calling(AS_BEFORE):
        batch, way = _prepared(model, arguments)
        _count(model, arguments, way)
        return stock(*args, **kwargs) if batch is None else run_unpadded(model, verdict, arguments, batch, way)


def _as_body(body: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    caller, arguments = CALLER.get() or Caller(trust=state_of(body).trust), private_api.by_name(body, args, kwargs)
    if caller.replay:
        return next(caller.replay)
    with calling(AS_BEFORE):
        batch, way = _prepared(body, arguments, caller)
        is_unproved = batch is not None and caller.awaits_gradient(batch)
        _count(body, arguments, None if is_unproved else way)
        if batch is None or way is None or is_unproved:
            output = _stock(body, *args, **kwargs)
            if batch is not None and is_unproved:
                caller.watch_gradient(output.last_hidden_state, batch)
            batch = None
        else:
            output = body_of(body, verdict_of(body).verdict).unpadded(arguments, batch, way)
    caller.answers.append((output, batch))
    return output


def _stock(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    return private_api.stock_class(type(model)).forward(model, *args, **kwargs)


def _prepared(model: Any, arguments: dict[str, Any], caller: Caller | None = None) -> tuple[Batch | None, Plan | None]:
    """There is no batch for a call that runs as before, and no plan if the padded batch is the best one."""
    verdict, limits, _ = verdict_of(model)
    has_labels = (caller.arguments if caller else arguments).get("labels") is not None
    if limits is None or needs_padding(model, verdict, arguments, has_labels):
        return None, None
    batch = read_batch(arguments, verdict)
    if batch is None or (caller and not caller.allows(batch, state_of(model).under == "next tokens")):
        return None, None
    return batch, _plan(model, verdict, limits, batch, arguments["input_ids"].device)


def _plan(model: Any, verdict: Verdict, limits: Limits, batch: Batch, device: torch.device) -> Plan | None:
    ways, (rows, width), longest = verdict.ways[batch.situation], batch.real.shape, batch.lengths.max()
    if width > limits.widest_batch:
        return None
    costs, one_call = limits.costs(model, device), needs_one_call(model)
    fits_mask = longest <= limits.longest_masked
    can_pack = ways.packed and (fits_mask or verdict.apart_by == "position_ids")
    widest_packed, most_groups = max(limits.widest_row, longest) * bool(can_pack), 1 if one_call else rows
    best = plan.cheapest(batch, costs, widest_packed, most_groups * bool(ways.grouped))
    if not ways.tree or not fits_mask or (verdict.tree_attention and not private_api.can_switch_attention(model)):
        return best
    positions = batch.positions(ways.tree)
    assert positions is not None
    limit = plan.causal_cost(batch, best, costs)
    prefixes, masked = trees.prefixes_of(batch, positions), limits.costs(model, device, masked=True)
    return trees.cheapest(batch, prefixes, masked, limit, limits.widest_tree(longest), one_call) or best


def _count(model: Any, arguments: dict[str, Any], way: Plan | None) -> None:
    ids, cache = arguments.get("input_ids"), arguments.get("cache", arguments.get("past_key_values"))
    if isinstance(ids, torch.Tensor) and cache is None and verdict_of(model).limits:
        state_of(model).count(model, ids.numel(), sum(call.places.size for call in way.calls) if way else ids.numel())


@torch.compiler.disable
def real_states(encoder: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
    """A bare encoder's states for the real tokens of a padded batch, one after another."""
    arguments = {"input_ids": input_ids, "attention_mask": attention_mask}
    with calling(AS_BEFORE):
        batch, way = _prepared(encoder, arguments)
        if batch is None or way is None:
            return encoder(**arguments).last_hidden_state[attention_mask.bool()]
        body = body_of(encoder, verdict_of(encoder).verdict)
        return body.unpadded(arguments, batch, way, np.flatnonzero(batch.real)).last_hidden_state[0]
