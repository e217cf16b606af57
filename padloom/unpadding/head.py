"""Runs a model's own head and loss over a body that leaves out the padding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.nn.functional import pad

from loading_scripts.core.arrays import IGNORE
from padloom.unpadding.batch import Batch, is_plain
from padloom.unpadding.body import Body, on, padded, picked
from padloom.unpadding.plan import Plan
from padloom.unpadding.private_api import by_name, stock_class, view_with
from padloom.unpadding.verdict import Verdict

NO_ANSWER = -10_000.0
"""The score of an answer that starts or ends in the padding."""


def body_of(model: Any, verdict: Verdict) -> Body:
    return Body(model.get_submodule(verdict.body), verdict)


def run_unpadded(model: Any, verdict: Verdict, arguments: dict[str, Any], batch: Batch, plan: Plan | None) -> Any:
    """The model's output. Without a plan, its body runs on the padded batch."""
    only_targets = model.training and batch.targets is not None
    if plan is None and not only_targets:
        return stock_class(type(model)).forward(model, **arguments)
    if verdict.labels_tokens:
        return run_on_tokens(model, verdict, arguments, batch, plan, only_targets)
    assert plan is not None
    if not verdict.body:
        return body_of(model, verdict).unpadded(arguments, batch, plan)
    output = _through_head(model, verdict, arguments, batch, plan, None)
    if verdict.head == "spans":
        for name in ("start_logits", "end_logits"):
            output[name] = output[name].masked_fill(on(output[name].device, ~batch.real), NO_ANSWER)
    return output


def run_on_tokens(
    model: Any, verdict: Verdict, arguments: dict[str, Any], batch: Batch, plan: Plan | None, only_targets: bool
) -> Any:
    """The head is given one row, of the targets' states or of all real ones, and labels to match.

    The row ends in a spare state with no label. A head that predicts the next token needs it, and with it even a batch
    with no target reaches all weights.
    """
    places = np.flatnonzero(batch.targets if only_targets and batch.targets is not None else batch.real)
    if (labels := arguments.get("labels")) is not None:
        if verdict.head == "next tokens":
            labels = pad(picked(pad(labels[:, 1:], (0, 1), value=IGNORE).flatten(), places), (1, 0), value=IGNORE)
        else:
            labels = pad(picked(labels.flatten(), places), (0, 1), value=IGNORE)
        arguments = arguments | {"labels": labels[None]}
    output = _through_head(model, verdict, arguments, batch, plan, np.append(places, batch.firsts[0]))
    logits = None if only_targets else padded(output.logits[0, :-1], batch.real)
    return type(output)(**{**output, "logits": logits})


def is_handed_on(given: dict[str, Any], arguments: dict[str, Any]) -> bool:
    """Whether the body is `given` the very batch that came in the model's `arguments`."""
    names = ("input_ids", "attention_mask", "position_ids")
    return is_plain(given) and all(given.get(name) is arguments.get(name) for name in names)


def _through_head(
    model: Any, verdict: Verdict, arguments: dict[str, Any], batch: Batch, plan: Plan | None, wanted: np.ndarray | None
) -> Any:
    body = body_of(model, verdict)

    def run_body(*args: Any, **kwargs: Any) -> Any:
        if plan is not None and is_handed_on(given := by_name(body.module, args, kwargs), arguments):
            return body.unpadded(given, batch, plan, wanted)
        output = body.run(*args, **kwargs)
        if wanted is None:
            return output
        return type(output)(last_hidden_state=picked(output.last_hidden_state.flatten(0, 1), wanted)[None])

    view = view_with(model, verdict.body, _StandIn(body.module, run_body))
    return stock_class(type(model)).forward(view, **arguments)


@dataclass(eq=False)
class _StandIn:
    """Takes the body's place for one call."""

    body: Any
    call: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.body, name)
