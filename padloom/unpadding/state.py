"""What padloom knows of one model: its verdicts, and the tokens that its layers really got."""

import logging
import threading
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from loading_scripts.files.errors import printable
from padloom.probing.private_api import weights_of
from padloom.unpadding import private_api
from padloom.unpadding.callers import Trust
from padloom.unpadding.limits import Limits, limits_of
from padloom.unpadding.probe import pad_id_of, probe
from padloom.unpadding.verdict import Head, Verdict

CALLS_BEFORE_LOG = 10
ONE_TRIAL = threading.RLock()
"""The replicas of `DataParallel` share a state, and run in threads."""


class Known(NamedTuple):
    verdict: Verdict
    limits: Limits | None
    device: str
    """The type of the one that the trial ran on."""


@dataclass
class State:
    known: dict[tuple[str, int | None], Known] = field(default_factory=dict)
    """By the attention implementation and the padding id, which `Trainer` may set."""
    under: Head | None = None
    """For a model's body, the head that lies on it."""
    trust: Trust = field(default_factory=dict)
    calls: int = 0
    padded: int = 0
    computed: int = 0

    def count(self, model: Any, padded: int, computed: int) -> None:
        self.calls, self.padded, self.computed = self.calls + 1, self.padded + padded, self.computed + computed
        if self.calls == CALLS_BEFORE_LOG:
            logging.getLogger("padloom").log(
                logging.INFO if self.computed < self.padded else logging.WARNING,
                "padloom.unpad: in %s batches, the layers of %s got %s tokens, where the padded batches hold %s.",
                *(self.calls, type(model).__name__, f"{self.computed:,}", f"{self.padded:,}"),
            )


def state_of(model: Any) -> State:
    return vars(model).setdefault("unpadded", State())


def verdict_of(model: Any, *, is_logged: bool = True) -> Known:
    """The model is tried again after a change that bears on the result, and on a new device if it failed before."""
    known, key = state_of(model).known, _key(model)
    with ONE_TRIAL:
        found = known.get(key)
        if found is None or (not found.verdict.ways and found.device != _device_of(model)):
            found = _from_before_sharding(model) if private_api.is_sharded(model) else tried(model, probe(model))
            if is_logged and (key not in known or known[key].verdict != found.verdict):
                log(model, found.verdict)
            known[key] = found
    return found


def tried(model: Any, verdict: Verdict) -> Known:
    return Known(verdict, limits_of(model, verdict) if verdict.ways else None, _device_of(model))


def settle(model: Any, verdict: Verdict) -> None:
    """Take a verdict that was found elsewhere."""
    state_of(model).known[_key(model)] = tried(model, verdict)


def log(model: Any, verdict: Verdict) -> None:
    level = logging.WARNING if verdict.way == "as before" else logging.INFO
    logging.getLogger("padloom").log(level, "padloom.unpad: %s %s", type(model).__name__, printable(str(verdict)))


def _from_before_sharding(model: Any) -> Known:
    """A trial would need all processes. A proof holds for another padding id, unless positions count from that."""
    attention, pad_id = _key(model)
    for (earlier, _), (verdict, limits, _) in state_of(model).known.items():
        if earlier == attention and verdict.ways and not any("after pad" in ways for ways in verdict.ways.values()):
            pad_id = None if verdict.pad_id is None else pad_id
            return Known(replace(verdict, pad_id=pad_id), limits, _device_of(model))
    return tried(model, Verdict(reason="its weights were sharded before it could be tried"))


def _key(model: Any) -> tuple[str, int | None]:
    return private_api.attention_of(model), pad_id_of(model)


def _device_of(model: Any) -> str:
    """A replica of `DataParallel` has no `device`."""
    return next((weight.device.type for weight in weights_of(model)), "cpu")
