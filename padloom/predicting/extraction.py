"""A question's answer, from the scores that its windows give to each start and end."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from scipy.special import logsumexp

from padloom.predicting.answers import Answers, padded_on
from padloom.predicting.windows import record_starts, stored, windows_of

ABSTAINS = "predicts_no_answer"
"""In a model's config: whether any question that it was trained on had no answer."""


class Extract(NamedTuple):
    text: str = ""
    start: int | None = None
    end: int | None = None
    score: float = 1


def both_ends(logits: Any) -> torch.Tensor:
    return torch.stack(logits[:2], -1).float()


def extracts_of(rows: pa.Table, firsts: np.ndarray, logits: np.ndarray, *, abstains: bool) -> Iterator[Extract]:
    """The best span of all windows. If a model `abstains`, it must beat the first token of at least one window."""
    for text, numbers, offsets in windows_of(rows, "context", firsts):
        best, nothing = [], []
        for row, places in zip(numbers, offsets, strict=True):
            real = np.flatnonzero(places[:, 1] > places[:, 0])
            first, last = logits[row, real].T
            total = logsumexp(logits[row, np.union1d(real, [0])], axis=0).sum()
            nothing.append((none := logits[row, 0].sum(), Extract(score=np.exp(none - total))))
            if len(real):
                end = (np.maximum.accumulate(first) + last).argmax()
                score, start = first[: end + 1].max() + last[end], first[: end + 1].argmax()
                start, end = int(places[real[start], 0]), int(places[real[end], 1])
                best.append((score, Extract(text[start:end], start, end, np.exp(score - total))))
        best += [min(nothing, key=_score)] if abstains or not best else []
        yield max(best, key=_score)[1]


def _score(scored: tuple[float, Extract]) -> float:
    return scored[0]


class ExtractedAnswers(Answers):
    """The `prediction` is a part of the context, from `start` to `end`. It is empty if there is no answer."""

    OPTIONS = ()
    abstains = True

    @property
    def inputs(self) -> Any:
        return self.split.select_columns([n for n in ("input_ids", "token_type_ids") if n in self.split.features])

    def collator(self, usual: Any) -> Any:
        return padded_on(usual, "right")

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        self.abstains = getattr(model.config, ABSTAINS, True)
        return super().run(model, batch)

    def reduced(self, logits: Any, labels: Any) -> Any:
        return both_ends(logits)

    def table(self, outputs: np.ndarray) -> pa.Table:
        rows = stored(self.split, "context", "offsets", "source", "part")
        firsts = record_starts(rows)
        texts, starts, ends, scores = zip(*extracts_of(rows, firsts, outputs, abstains=self.abstains), strict=True)
        about = self.split.remove_columns(
            [name for name in self.split.features if name.endswith(("_positions", "context"))]
        )
        table = self.beside(about, firsts, pa.array(texts, pa.string()), pa.array(scores, pa.float32()))
        return table.append_column("start", pa.array(starts, pa.int64())).append_column(
            "end", pa.array(ends, pa.int64())
        )
