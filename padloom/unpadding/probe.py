"""Tries a model on a few tokens, and keeps each way to spare its padding that proves right."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import product, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from loading_scripts.core.arrays import IGNORE
from padloom.probing.private_api import uses_flash
from padloom.probing.separation import (
    Unproved,
    difference,
    failure,
    following,
    on_trial,
    packing_fault,
    trial_ids,
)
from padloom.unpadding import plan, trees
from padloom.unpadding.batch import Batch
from padloom.unpadding.body import Body
from padloom.unpadding.callers import AS_BEFORE, calling
from padloom.unpadding.head import body_of, is_handed_on, run_on_tokens
from padloom.unpadding.limits import obstacle, tree_attention
from padloom.unpadding.private_api import attention_of, by_name, parameters_of, stock_class
from padloom.unpadding.verdict import Head, Numbering, Separator, Situation, Verdict, Ways

LENGTHS, WIDTH = np.array([10, 5, 7, 4]), 11
ROWS, GROUPS = np.array([0, 0, 1, 1]), [np.array([1, 3]), np.array([0, 2])]
"""Where the trial's sequences go when it is packed, and when it is grouped."""
SHARED = np.array([3, 2, 3, 0])
"""How many tokens each has in common with the first. Most of each lies in a branch of its own."""
EXACT = 1e-5


def probe(model: Any) -> Verdict:
    """What this model allows. Its weights, its modes and the random state stay as they are."""
    if reason := obstacle(model):
        return Verdict(reason=reason)
    try:
        with calling(AS_BEFORE):
            return on_trial(model, lambda tolerance: _Probe(model, tolerance).run())
    except Unproved as error:
        return Verdict(reason=str(error))
    except Exception as error:
        return Verdict(reason=f"a trial on a padded batch failed with {type(error).__name__}: {error}")


def pad_id_of(model: Any) -> int | None:
    pad_id = getattr(model.config.get_text_config(), "pad_token_id", None)
    return pad_id if isinstance(pad_id, int) and pad_id >= 0 else None


class _Probe:
    def __init__(self, model: Any, tolerance: float) -> None:
        self.model, self.tolerance, self.pad_id = model, tolerance, pad_id_of(model)
        self.verdict, self.takes_trees = Verdict(pad_id=self.pad_id), False

    def run(self) -> Verdict:
        """1. Find the body, and what lies on it.
        2. Find what keeps the sequences of a packed row apart, and whether a mask does, as a tree needs.
        3. In each situation, see that the padding reaches no output, and find the numbering for each way.
        """
        verdict = self.verdict
        self._find_body_and_head()
        self._find_pooler()
        if verdict.labels_tokens:
            self._try_head_on_one_row()
        self._find_separation()
        for situation in starmap(Situation, product((False, True), repeat=4)):
            needs_pad_id, is_rare = (
                situation.foreign_padding or situation.pad_in_text,
                not (situation.left and verdict.causal),
            )
            if (needs_pad_id and self.pad_id is None) or (situation.both_sides and is_rare):
                continue
            verdict.ways[situation] = Ways()
            if (reason := self._find_ways(situation)) and situation == Situation():
                verdict.reason = reason
        return verdict

    def _find_body_and_head(self) -> None:
        """The body is the innermost model that is given the batch as it came, and returns states."""
        arguments = self._arguments(Situation())
        bodies: dict[str, Any] = {}

        def note(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
            if hasattr(output, "last_hidden_state") and is_handed_on(by_name(module, args, kwargs), arguments):
                bodies[paths[module]] = output

        paths = {part: path for path, part in self.model.named_modules() if path and isinstance(part, PreTrainedModel)}
        with ExitStack() as hooks, following(self.model, arguments["input_ids"]) as gradient_of:
            for module in paths:
                hooks.enter_context(module.register_forward_hook(note, with_kwargs=True))
            output = self._stock(arguments)
            if not bodies and not hasattr(output, "last_hidden_state"):
                raise Unproved("none of its modules returns a hidden state for each token")
            self.verdict.body, states = next(iter(bodies.items()), ("", output))
            if extra := set(_tensors(states)) - {"last_hidden_state", "pooler_output"}:
                raise Unproved(f"its body also returns {min(extra)}")
            self.verdict.causal = not gradient_of(states.last_hidden_state[:, 0])[:, 1:].any()
        self.verdict.head = self._kind_of_head(arguments, _tensors(output))

    def _kind_of_head(self, arguments: dict[str, Any], outputs: dict[str, Tensor]) -> Head:
        per_token = {name for name, value in outputs.items() if value.shape[:2] == (len(LENGTHS), WIDTH)}
        if "last_hidden_state" in per_token:
            return "none"
        if per_token == {"start_logits", "end_logits"}:
            return "spans"
        if per_token <= {"encoder_last_hidden_state"} or self._has_as_many_classes_as_columns(outputs):
            return "pooled"
        if set(outputs) != {"logits"} or outputs["logits"].ndim != 3:
            raise Unproved(f"its head returns {', '.join(sorted(per_token))} for each token, in a form that is unknown")
        # A head that predicts the next token has no use for a label in the first column.
        labels = torch.full_like(arguments["input_ids"], IGNORE)
        labels[:, 0] = 0
        is_scored = self._stock(arguments | {"labels": labels}).loss > 0
        return "next tokens" if self.verdict.causal and not is_scored else "tokens"

    def _has_as_many_classes_as_columns(self, outputs: dict[str, Tensor]) -> bool:
        return set(outputs) == {"logits"} and outputs["logits"].shape[1:] == (self.model.config.num_labels,)

    def _find_pooler(self) -> None:
        output = self._body.run(**self._body_arguments(Situation()))
        if "pooler_output" not in output:
            return
        for self.verdict.pooler in ("states", "first state"):
            with suppress(Exception):
                if torch.equal(self._body.pooled(output.last_hidden_state)["pooler_output"], output.pooler_output):
                    return
        raise Unproved("its pooler is of an unknown kind")

    def _try_head_on_one_row(self) -> None:
        """The head must give the same logits, and its loss the same gradient, with all real tokens in one row."""
        arguments = self._arguments(Situation())
        is_target = arguments["attention_mask"].bool() & (arguments["input_ids"] % 4 > 0)
        arguments["labels"] = torch.where(is_target, arguments["input_ids"] % 2, IGNORE)
        batch, results = self._batch(arguments), []
        for run in (
            lambda: self._stock(arguments),
            lambda: run_on_tokens(self.model, self.verdict, arguments, batch, None, only_targets=False),
        ):
            with following(self.model, arguments["input_ids"]) as gradient_of:
                output = run()
                results.append((output.logits, gradient_of(output.loss).flatten(1)))
        (logits, gradient), (our_logits, our_gradient) = results
        if not max(_error(our_logits, logits, batch), difference(our_gradient, gradient)) < self.tolerance:
            raise Unproved("its head or its loss does not treat tokens independently")

    def _find_separation(self) -> None:
        verdict, body = self.verdict, self._body
        means: list[Separator] = ["position_ids"] if uses_flash(body.module) else ["position_ids", "a 4-D mask"]
        for separator in means:
            if (fault := self._packing_fault(body, separator)) is None:
                verdict.apart_by = separator
                break
            verdict.reason = verdict.reason or fault
        if verdict.causal and verdict.apart_by and body.takes("position_ids") and (name := tree_attention(body.module)):
            verdict.tree_attention = None if name == attention_of(body.module) else name
            self.takes_trees = verdict.apart_by == "a 4-D mask" or not self._packing_fault(body.for_trees, "a 4-D mask")

    def _packing_fault(self, body: Body, separator: Separator) -> str | None:
        body = Body(body.module, replace(self.verdict, apart_by=separator))

        def run(ids: Tensor, offsets: Tensor) -> Tensor:
            inputs = body.keeping_apart(offsets.numpy(force=True), ids.device) | body.settings
            positions = {"position_ids": offsets} if body.takes("position_ids") else {}
            return body.run(input_ids=ids, **positions, **inputs).last_hidden_state

        try:
            return packing_fault(body.module, run, self.tolerance)
        except Exception as error:
            return failure(error)

    def _find_ways(self, situation: Situation) -> str | None:
        """Note the ways that are right in a situation. If packing isn't among them, return why."""
        arguments = self._arguments(situation)
        batch, expected = self._batch(arguments), []
        with ExitStack() as hooks, following(self.model, arguments["input_ids"]) as gradient_of:
            hooks.enter_context(self._body.module.register_forward_hook(lambda *call: expected.append(call[-1])))
            output = self._stock(arguments)
            real = arguments["attention_mask"].bool()
            used = [
                value[real.to(value.device)] if self._is_per_token(name) else value
                for name, value in _tensors(output).items()
            ]
            states = (expected[0] if expected else output).last_hidden_state
            reach: list[Tensor] = []
            states.register_hook(reach.append)
            # A head may read a state of the padding even where no padding id reaches that state, as in DeBERTa.
            if gradient_of(*used)[~real].any() or reach[0][~real].any():
                return "the padding changes its results"
        numberings: list[Numbering] = ["count", "after pad", "column"] if self._body.takes("position_ids") else []
        packing: list[Numbering] = numberings if self.verdict.apart_by == "position_ids" else [*numberings, "none"]

        def best(numberings: Sequence[Numbering], plan_for: Callable[[Numbering], plan.Plan]) -> Numbering | None:
            return self._best(numberings, arguments, batch, plan_for, states)

        ways = self.verdict.ways[situation] = Ways(
            best(packing, lambda _: plan.packed(batch, ROWS)) if self.verdict.apart_by else None,
            None if situation.both_sides else best(["none", *numberings], lambda _: plan.grouped(batch, GROUPS)),
            best(numberings, lambda numbering: _one_tree(batch, numbering)) if self.takes_trees else None,
        )
        if situation == Situation():  # With left padding, rows may begin at other positions, and so show no branch.
            self.takes_trees = bool(ways.tree)
        if not any(ways):
            return "its results depend on the width of the batch"
        return (
            "no position_ids for packed tokens reproduce its results"
            if self.verdict.apart_by and not ways.packed
            else None
        )

    def _best(
        self,
        numberings: Sequence[Numbering],
        arguments: dict[str, Any],
        batch: Batch,
        plan_for: Callable[[Numbering], plan.Plan],
        expected: Tensor,
    ) -> Numbering | None:
        """The numbering that comes closest, as several may be within the tolerance of a low precision."""
        best, least = None, self.tolerance
        for numbering in numberings:
            body = body_of(self.model, replace(self.verdict, ways={batch.situation: Ways(*[numbering] * 3)}))
            with suppress(Exception):
                states = body.unpadded(arguments, batch, plan_for(numbering)).last_hidden_state
                if (error := _error(states, expected, batch)) < least:
                    best, least = numbering, error
            if least < EXACT:
                break
        return best

    def _is_per_token(self, name: str) -> bool:
        if self.verdict.head == "pooled":
            return name == "encoder_last_hidden_state"
        return name != "pooler_output"

    @property
    def _body(self) -> Body:
        return body_of(self.model, self.verdict)

    def _stock(self, arguments: dict[str, Any]) -> Any:
        return stock_class(type(self.model)).forward(self.model, **arguments)

    def _body_arguments(self, situation: Situation) -> dict[str, Any]:
        ids = trial_ids(self.model, len(LENGTHS), WIDTH)
        offsets = np.arange(WIDTH) - (WIDTH - LENGTHS[:, None]) * situation.left // (1 + situation.both_sides)
        mask = torch.from_numpy((offsets >= 0) & (offsets < LENGTHS[:, None])).to(ids.device)
        for row, size in enumerate(SHARED.tolist()):
            ids[row, (mask[row] & (mask[row].cumsum(0) <= size))] = ids[0, mask[0]][:size]
        if self.pad_id is not None and not situation.foreign_padding:
            ids[~mask] = self.pad_id
        if situation.pad_in_text:
            ids[mask & (mask.cumsum(1) == 2)] = self.pad_id or 0
        return {"input_ids": ids, "attention_mask": mask.long()}

    def _arguments(self, situation: Situation) -> dict[str, Any]:
        arguments = self._body_arguments(situation)
        if "decoder_input_ids" in parameters_of(self.model):
            arguments["decoder_input_ids"] = trial_ids(self.model, len(LENGTHS), 2)
        return arguments

    def _batch(self, arguments: dict[str, Any]) -> Batch:
        ids, mask = (arguments[name].numpy(force=True) for name in ("input_ids", "attention_mask"))
        return Batch(ids, mask == 1, self.pad_id)


def _one_tree(batch: Batch, numbering: Numbering) -> plan.Plan:
    positions = batch.positions(numbering)
    assert positions is not None
    return trees.planted(batch, trees.prefixes_of(batch, positions), [[np.arange(len(LENGTHS))]])


def _tensors(output: Any) -> dict[str, Tensor]:
    return {name: value for name, value in output.items() if isinstance(value, Tensor)}


def _error(actual: Tensor, expected: Tensor, batch: Batch) -> float:
    """That of a typical real token, in the worst row."""
    rows = zip(actual, expected, batch.real, strict=True)
    return max(difference(ours[real], theirs[real]) for ours, theirs, real in rows)
