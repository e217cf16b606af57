"""Turns a model's outputs for the rows of a split into answers for its records."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from loading_scripts.core.arrays import lists
from padloom.formats.format import Format
from padloom.predicting.windows import record_means

RECORD = "padloom record"
"""In the rows of `padloom.predict`, the column that numbers their records."""
FOR_THE_MODEL = ("input_ids", "token_type_ids", "attention_mask", "label", "labels", "offsets", "part")


def padded_on(collator: Any, side: str) -> Any:
    collator = copy.copy(collator)
    collator.tokenizer = copy.copy(collator.tokenizer)
    collator.tokenizer.padding_side = side
    return collator


@dataclass
class Answers:
    """For a format with one label, or one vector of them, for each record. The outputs of its rows are averaged."""

    split: Dataset
    format: Format
    names: list[str]
    problem: str | None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of `padloom.predict` that `OPTIONS` names."""

    OPTIONS: ClassVar[Sequence[str]] = ("probabilities",)
    TOKENS: ClassVar[int] = 1024
    """In a batch on a CPU."""
    LEAST_FILL: ClassVar[float] = 0.85
    """How much of a batch's width each of its rows fills."""

    @property
    def inputs(self) -> Dataset:
        """What the model is run on. It needs no labels, and could fail on ones that it was not trained for."""
        return self.split.remove_columns([name for name in ("label", "labels") if name in self.split.features])

    def collator(self, usual: Any) -> Any:
        return usual

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        """A batch's outputs, with an entry for each row."""
        found = model(**batch)
        found = tuple(value for name, value in found.items() if name != "loss") if isinstance(found, Mapping) else found
        return self.reduced(found[0] if isinstance(found, tuple) and len(found) == 1 else found, batch.get("labels"))

    def reduced(self, logits: Any, labels: Any) -> Any:
        """What to keep of a batch's outputs."""
        return (logits[0] if isinstance(logits, tuple) else logits).float()

    def table(self, outputs: np.ndarray) -> pa.Table:
        firsts, means = record_means(outputs, self.split, self.format)
        return self.with_chances(self.beside(self.split, firsts, *self.answers(means)), means)

    def with_chances(self, table: pa.Table, outputs: np.ndarray) -> pa.Table:
        if not self.options.get("probabilities"):
            return table
        if self.problem == "regression" or outputs.size == len(outputs):
            raise ValueError("A regression has no probabilities. Leave that option out.")
        logits = torch.from_numpy(outputs)
        chances = logits.sigmoid() if self.problem == "multi_label_classification" else logits.softmax(1)
        for name, column in zip(self.names, chances.T.contiguous().numpy(), strict=True):
            table = table.append_column(f"probability_{name}", pa.array(column))
        return table

    def beside(self, rows: Dataset, indices: np.ndarray, prediction: pa.Array, score: pa.Array) -> pa.Table:
        """The answers after the columns of the rows at `indices`."""
        kept = [name for name in rows.column_names if name not in (*FOR_THE_MODEL, *self.format.columns("ids"))]
        if taken := {"prediction", "score"}.intersection(kept):
            raise ValueError(f"The rows have a column {taken.pop()!r} already. Rename it first.")
        table = rows.select_columns(kept).with_format("arrow")[:] if kept else {}
        return pa.table(
            {**{name: table[name].take(indices) for name in kept}, "prediction": prediction, "score": score}
        )

    def answers(self, outputs: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """The prediction and the score for each row of logits."""
        logits = torch.from_numpy(outputs[:, None] if outputs.ndim == 1 else outputs)
        if logits.ndim != 2 or len(self.names) not in (0, logits.shape[1]):
            raise ValueError(f"predictions needs one output for each class, but a row has {tuple(logits.shape[1:])}.")
        names = pa.array(self.names or map(str, range(logits.shape[1])))
        if self.problem == "multi_label_classification":
            chosen, chances = (logits > 0).numpy(), logits.sigmoid().numpy()
            return lists(names.take(chosen.nonzero()[1]), chosen.sum(1)), lists(chances[chosen], chosen.sum(1))
        if self.problem == "regression" or len(names) == 1:
            numbers = logits.numpy().ravel()
            vectors = lists(numbers, np.full(len(logits), len(names)))
            return pa.array(numbers) if len(names) == 1 else vectors, pa.nulls(len(logits), pa.float32())
        chance, best = logits.softmax(1).max(1)
        return names.take(best.numpy()), pa.array(chance.numpy())
