"""A class, several labels or numbers for each record, and a tag for each word."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from loading_scripts.core.arrays import IGNORE
from padloom.formats.provenance import format_of, label_names_of
from padloom.models import StatefulConfig, StatefulForSequenceClassification
from padloom.predicting.options import label_options
from padloom.predicting.tags import TagAnswers
from padloom.predicting.windows import record_means
from padloom.tasks.metrics import accuracy_score, entity_f1, f1_score, root_mean_squared_error, spearmanr
from padloom.tasks.task import Task

ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")


def class_metrics(logits: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    truth, guess = labels[labels != IGNORE], logits.argmax(-1)[labels != IGNORE]
    return {"accuracy": accuracy_score(truth, guess), "macro_f1": f1_score(truth, guess, average="macro")}


def label_metrics(logits: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    known = ~np.isnan(labels)
    return {"micro_f1": f1_score(labels[known] > 0.5, logits[known] > 0, zero_division=0)}


def number_metrics(outputs: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    truth = labels.reshape(len(labels), -1)
    known = ~np.isnan(truth).any(1)
    truth, guess = truth[known], outputs.reshape(truth.shape)[known]
    ranks = [spearmanr(*pair).statistic for pair in zip(truth.T, guess.T, strict=True)]
    return {"rmse": root_mean_squared_error(truth.ravel(), guess.ravel()), "spearman": float(np.mean(ranks))}


def by_record(metrics: Any, outputs: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    """A record counts once, however many rows it has."""
    firsts, means = record_means(outputs, rows, format_of(rows), may_be_apart=True)
    return metrics(means, labels[firsts], rows)


def tag_metrics(best: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    is_word, names = labels != IGNORE, label_names_of(rows)
    accuracy = {"accuracy": accuracy_score(labels[is_word], best[is_word])}
    if not names[1:] or not all(map(ENTITY_TAG.fullmatch, names)):
        return accuracy
    tags = np.array([name.replace("L-", "E-", name[0] == "L").replace("U-", "S-", name[0] == "U") for name in names])
    truth, guess = ([tags[row[own]].tolist() for row, own in zip(ids, is_word, strict=True)] for ids in (labels, best))
    return {"entity_f1": entity_f1(truth, guess, zero_division=0), **accuracy}


@dataclass(frozen=True)
class Labelling(Task):
    """Its head has an output for each label."""

    problem: str = "single_label_classification"
    column: str | None = None
    """That of the labels, if it is not the format's."""

    PEFT_TYPE: ClassVar[str | None] = "SEQ_CLS"

    def fits(self, rows: Any) -> bool:
        columns = [self.column] if self.column else format_of(rows).columns("labels")
        return not set(columns).isdisjoint(rows.features or ()) and self.head(rows)["problem_type"] == self.problem

    def head(self, rows: Any) -> dict[str, Any]:
        return label_options(rows, self.column)


class RecurrentLabelling(Labelling):
    def new(self, rows: Any, tokenizer: Any) -> Any:
        return StatefulForSequenceClassification(StatefulConfig(len(tokenizer), **self.head(rows)))


class Tagging(Labelling):
    PEFT_TYPE = "TOKEN_CLS"
    WITHOUT_LABELS: ClassVar = {"tags_key": None}
    OTHER_FORMAT: ClassVar[str | None] = "spans"

    def reduced(self, logits: Any, labels: Any) -> Any:
        return super().reduced(logits, labels).argmax(-1)


CLASSES = Labelling(
    "classes",
    AutoModelForSequenceClassification,
    partial(by_record, class_metrics),
    architectures=".*ForSequenceClassification",
)
FOR_ROWS = (
    CLASSES,
    replace(
        CLASSES, name="several_labels", metrics=partial(by_record, label_metrics), problem="multi_label_classification"
    ),
    replace(CLASSES, name="regression", metrics=partial(by_record, number_metrics), problem="regression"),
)
RECURRENT = tuple(RecurrentLabelling(**vars(task)) for task in FOR_ROWS)
TAGS = (
    Tagging(
        "tagging", AutoModelForTokenClassification, tag_metrics, TagAnswers, architectures=".*ForTokenClassification"
    ),
)
