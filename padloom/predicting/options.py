"""`label_options`: what a model needs to know of a dataset's labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from datasets import ClassLabel

from loading_scripts.core.provenance import Provenance
from padloom.fetch.tables import tables_of
from padloom.formats.provenance import format_of


def label_options(dataset: Any, column: str | None = None) -> dict[str, Any]:
    """`num_labels`, `id2label`, `label2id` and `problem_type` for a split or a dict of splits.

    Pass them to `from_pretrained`, and the saved model names its classes. Vectors of only 0 and 1 are
    multi-label, and other floats are a regression.
    `column` names other labels than the format's, such as `leaf_labels`.
    """
    for split in dataset.values() if isinstance(dataset, Mapping) else [dataset]:
        for name in filter(
            (split.features or {}).__contains__, [column] if column else format_of(split).columns("labels")
        ):
            names, problem = _names_and_problem(split, name)
            if problem == "single_label_classification" and len(names) < 2:
                raise ValueError(f"There is only the class {names[0]!r}. Name all classes with label_names=.")
            id2label = dict(enumerate(names))
            label2id = {name: rank for rank, name in id2label.items()}
            return {"num_labels": len(names), "id2label": id2label, "label2id": label2id, "problem_type": problem}
    raise ValueError("The dataset has no labels, or is a stream that has lost its features.")


def _names_and_problem(split: Any, column: Any) -> tuple[list[str], str]:
    feature = split.features[column]
    if isinstance(item := getattr(feature, "feature", feature), ClassLabel):
        return item.names, "single_label_classification"
    report = Provenance.of(split).report
    if report and report.label_names and getattr(item, "dtype", "").startswith("int"):
        return report.label_names, "single_label_classification"
    if not getattr(item, "dtype", "").startswith("float"):
        raise ValueError(f"{column} holds neither classes nor floats. Call class_encode_column, or cast_column.")
    if item is feature:
        return [column], "regression"
    blocks = (table[column].combine_chunks().drop_null() for table in tables_of(split.select_columns([column])))
    width, is_binary = 0, True
    for vectors in filter(len, blocks):
        values, width = vectors.flatten().to_numpy(zero_copy_only=False), len(vectors[0])
        is_binary = is_binary and bool(np.isin(values, (0, 1)).all())
        if not is_binary or not hasattr(split, "num_rows"):  # A stream is judged by its start.
            break
    names = report.label_names if report and len(report.label_names or ()) == width else None
    return names or list(map(str, range(width))), "multi_label_classification" if is_binary else "regression"
