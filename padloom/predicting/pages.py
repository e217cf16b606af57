"""One answer for each page, from all its rows, or one for each leaf."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from loading_scripts.core.arrays import lists
from loading_scripts.pages.field import row_features
from loading_scripts.pages.rows import in_document_order
from padloom.models import HBertForPreTraining
from padloom.predicting.answers import Answers
from padloom.predicting.windows import record_means

TREE = ("seq_num", "node_num", "position", "waiting_mask")


class PageAnswers(Answers):
    """A model without a head gives each page's `embedding`."""

    TOKENS = 256  # A row's length is in leaves.
    has_head = True

    @property
    def inputs(self) -> Dataset:
        return self.split.select_columns([name for name in row_features(0) if not name.endswith("_labels")])

    def run(self, model: Any, batch: Mapping[str, Any]) -> Any:
        return super().run(model.hbert if isinstance(model, HBertForPreTraining) else model, batch)

    def reduced(self, logits: Any, labels: Any) -> Any:
        self.has_head = not isinstance(logits, tuple)
        return (logits if self.has_head else logits[-1]).float()

    def table(self, outputs: np.ndarray) -> pa.Table:
        about = self.split.remove_columns(
            [n for n in (*row_features(0), "leaf_text", "leaf_labels") if n in self.split.features]
        )
        if outputs.ndim == 3:
            return self._for_leaves(outputs, about)
        firsts, means = record_means(outputs, self.split, self.format)
        if self.has_head:
            return self.with_chances(self.beside(about, firsts, *self.answers(means)), means)
        embeddings = lists(means.ravel(), np.full(len(means), means.shape[1]))
        return (
            self.beside(about, firsts, embeddings, embeddings)
            .drop_columns("score")
            .rename_columns({"prediction": "embedding"})
        )

    def _for_leaves(self, outputs: np.ndarray, about: Dataset) -> pa.Table:
        if "leaf_text" not in self.split.features:
            raise ValueError("A prediction for each leaf comes with its text. Load the pages with keep_text=True.")
        rows, leaves, texts = map(list, zip(*self._leaves(), strict=True))
        table = self.beside(about, np.array(rows), *self.answers(outputs[rows, leaves]))
        return table.add_column(table.num_columns - 2, "leaf_text", pa.array(texts))

    def _leaves(self) -> Iterator[tuple[int, int, str]]:
        for number, row in enumerate(self.split.with_format(None, [*TREE, "leaf_text"])):
            leaves = (index for _, is_leaf, index in in_document_order(*(row[key] for key in TREE)) if is_leaf)
            yield from ((number, leaf, row["leaf_text"][leaf]) for leaf in leaves)
