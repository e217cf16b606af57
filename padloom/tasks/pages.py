"""The tasks of `hbert`. Each starts from a page model, or from a BERT-like model as its leaf encoder."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from transformers import AutoConfig, AutoModel

from padloom.models import HBertConfig, HBertForLeafClassification, HBertForPageClassification, HBertForPreTraining
from padloom.predicting.pages import PageAnswers
from padloom.tasks.classes import FOR_ROWS, Labelling, class_metrics
from padloom.tasks.metrics import f1_score
from padloom.tasks.task import Task

MOST_RIVALS = 8
LIGHT = {
    "learning_rate": 2e-3,
    "per_device_train_batch_size": 4,
    "warmup_steps": 0.05,
    "weight_decay": 0.05,
}


class _FromEncoder(Task):
    WITHOUT_LABELS: ClassVar = Task.WITHOUT_LABELS | {"content_key": None, "selectors": None}

    def model_options(self, rows: Any) -> dict[str, Any]:
        return {"layout": True} if "leaf_layout" in (rows.features or ()) else {}

    def load(self, source: str, tokenizer: Any, **options: Any) -> Any:
        if isinstance(AutoConfig.from_pretrained(source, trust_remote_code=False), HBertConfig):
            return super().load(source, tokenizer, **options)
        encoder = AutoModel.from_pretrained(source, trust_remote_code=False, dtype=options.pop("dtype", None))
        if "layout" in options and self.model is not HBertForPreTraining:
            options |= {"light": True, "node_dropout": 0.3}
        return self.model.from_encoder(encoder, tokenizer, **options)

    def options(self, config: Any) -> dict[str, Any]:
        return {"layout": True} if config.layout else {}


class PageLabelling(_FromEncoder, Labelling):
    PEFT_TYPE = None

    def model_options(self, rows: Any) -> dict[str, Any]:
        """A class is rare if hardly any row has more than a few leaves of it."""
        options = super().model_options(rows)
        if not (options and self.column and hasattr(rows, "num_rows")):
            return options
        names = self.head(rows)["id2label"]
        labels = rows.with_format("numpy", [self.column]).take(min(len(rows), 1000))[self.column]
        most = np.quantile(
            [np.bincount(own[own >= 0], minlength=len(names)) for own in labels], 0.95, 0, method="higher"
        )
        return options | {
            "rare_classes": {names[at]: int(n) for at, n in enumerate(most) if at and 0 < n <= MOST_RIVALS}
        }

    def options(self, config: Any) -> dict[str, Any]:
        """The layout gives the text its paragraphs."""
        return {"keep_text": True, "layout": True} if self.column else super().options(config)

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        """A light model starts from nothing, so a few examples get more epochs."""
        epochs = int(np.clip(2400 / getattr(rows, "num_rows", np.inf), 8, 100))
        return LIGHT | {"num_train_epochs": epochs} if model.config.light else {}


def leaf_metrics(logits: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    """`word_f1` weighs each leaf by its words, and takes the first class for the text that is not wanted."""
    found = class_metrics(logits, labels, rows)
    if "leaf_text" not in rows.features:
        return found
    words = np.zeros(labels.shape)
    for row, texts in zip(words, rows.with_format(None)["leaf_text"], strict=True):
        row[: len(texts)] = [len(text.split()) for text in texts]
    known, wanted = labels >= 0, range(1, logits.shape[-1])
    options: Any = {"labels": wanted, "average": "micro", "sample_weight": words[known], "zero_division": 0}
    return found | {"word_f1": f1_score(labels[known], logits.argmax(-1)[known], **options)}


LEAVES = PageLabelling(
    "leaf_classes",
    HBertForLeafClassification,
    leaf_metrics,
    PageAnswers,
    column="leaf_labels",
    architectures="HBertForLeaf.*",
)
FOR_PAGES = (
    replace(
        LEAVES,
        name=task.name,
        model=HBertForPageClassification,
        metrics=task.metrics,
        problem=task.problem,
        column=None,
        architectures="HBertForPage.*",
    )
    for task in FOR_ROWS
)
PRETRAINING = _FromEncoder(
    "pretraining", HBertForPreTraining, None, PageAnswers, learning_rate=1e-4, architectures="HBertForPreTraining"
)
HBERT = (LEAVES, *FOR_PAGES, PRETRAINING)
