"""One answer for each page, from all its rows, or one for each leaf."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from loading_scripts.core.arrays import lists, starts
from loading_scripts.pages.field import row_features
from loading_scripts.pages.layout import LAYOUT_COLUMNS
from loading_scripts.pages.leaf_labels import CONTENT, OTHER
from loading_scripts.pages.rows import in_document_order
from padloom.models import HBertForPreTraining
from padloom.predicting.answers import RECORD, Answers
from padloom.predicting.windows import record_means, stored

INPUTS = (*row_features(0), *LAYOUT_COLUMNS)
TREE = ("seq_num", "node_num", "position", "waiting_mask")


class PageAnswers(Answers):
    """A model without a head gives each page's `embedding`."""

    TOKENS = 256  # A row's length is in leaves.
    has_head = True

    @property
    def inputs(self) -> Dataset:
        return self.split.select_columns(
            [name for name in self.split.features if name in INPUTS and not name.endswith("_labels")]
        )

    def run(self, model: Any, batch: Mapping[str, Any]) -> Any:
        return super().run(model.hbert if isinstance(model, HBertForPreTraining) else model, batch)

    def reduced(self, logits: Any, labels: Any) -> Any:
        self.has_head = not isinstance(logits, tuple)
        return (logits if self.has_head else logits[-1]).float()

    def table(self, outputs: np.ndarray) -> pa.Table:
        about = self.split.remove_columns(
            [n for n in (*INPUTS, "leaf_text", "leaf_gap", "leaf_labels") if n in self.split.features]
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
        rows, leaves = np.array(list(self._leaves())).T
        table = self.beside(about, rows, *self.answers(outputs[rows, leaves]))
        own = stored(self.split, *(name for name in ("part", "leaf_gap", "leaf_text") if name in self.split.features))
        places = starts(pc.list_value_length(own["leaf_text"]).to_numpy())[rows] + leaves
        columns = {"part": own["part"].take(rows)} if "part" in own.column_names else {}
        columns |= {"leaf": pa.array(leaves)}
        columns |= {name: pc.list_flatten(own[name]).take(places) for name in own.column_names if name != "part"}
        for name, column in columns.items():
            table = table.add_column(table.num_columns - 2, name, column)
        return table

    def _leaves(self) -> Iterator[tuple[int, int]]:
        """The row and the index of each, in document order."""
        for number, row in enumerate(self.split.with_format(None, list(TREE))):
            items = in_document_order(*(row[key] for key in TREE))
            yield from ((number, index) for _, is_leaf, index in items if is_leaf)


def page_texts(leaves: pa.Table, names: list[str]) -> pa.Table:
    """For `predict`: each page's main text, or else its text for each class but `other`."""
    pages = defaultdict[int, list[dict[str, Any]]](list)
    for leaf in leaves.select([RECORD, "leaf_gap", "leaf_text", "prediction", "score"]).to_pylist():
        pages[leaf[RECORD]].append(leaf)
    texts = [
        _joined(own, CONTENT, " ")
        if names == [OTHER, CONTENT]
        else {name: _joined(own, name, "\n") for name in names if name != OTHER}
        for own in pages.values()
    ]
    scores = pa.array([np.mean([leaf["score"] for leaf in own]) for own in pages.values()], pa.float32())
    return pa.table({RECORD: list(pages), "prediction": texts, "score": scores, "truncated": [False] * len(texts)})


def _joined(leaves: list[dict[str, Any]], name: str, least: str) -> str:
    """Where leaves are left out, the widest of their gaps stands for them, and at the `least` that."""
    pieces, gaps = list[str](), list[str]()
    for leaf in leaves:
        if leaf["prediction"] != name:
            gaps += [leaf["leaf_gap"].rstrip(" \t"), least]
        elif leaf["leaf_text"]:
            gap = max([leaf["leaf_gap"], *gaps], key=lambda own: (own.count("\n"), bool(own)))
            pieces += [gap if pieces else gap.rpartition("\n")[2] * ("\n" in gap), leaf["leaf_text"]]
            gaps = []
    return "".join(pieces)
