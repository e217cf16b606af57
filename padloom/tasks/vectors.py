"""The tasks of `vectors`."""

from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from loading_scripts.core.arrays import IGNORE
from padloom.fetch.tables import lengths_of, tables_of
from padloom.formats.provenance import options_of
from padloom.models import VectorConfig, VectorModel
from padloom.predicting.vectors import DecodedAnswers
from padloom.tasks.metrics import StandardScaler, accuracy_score, root_mean_squared_error
from padloom.tasks.task import Task


def vector_metrics(decoded: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    real = (labels != IGNORE).any(2)
    return {"rmse": root_mean_squared_error(labels[real].ravel(), decoded[real].ravel())}


def step_metrics(logits: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    return {"accuracy": accuracy_score(labels[labels != IGNORE], logits.argmax(2)[labels != IGNORE])}


class Decoding(Task):
    WITHOUT_LABELS: ClassVar = {"with_outputs": False}

    def options(self, config: Any) -> dict[str, Any]:
        return {"mode": "classification", "num_classes": config.num_classes} if config.num_classes else {}

    def fits(self, rows: Any) -> bool:
        return "labels" in rows.features and ("decoder_input_ids" in rows.features) == (self.name == "classes")

    def new(self, rows: Any, tokenizer: Any) -> Any:
        columns = ["encoder_input_ids", "decoder_input_ids" if self.name == "classes" else "labels"]
        scalers, longest, classes = [StandardScaler(), StandardScaler()], 0, 0
        for table in tables_of(rows):
            for scaler, steps in zip(scalers, map(pc.list_flatten, table.select(columns).columns), strict=True):
                scaler.partial_fit(pc.list_flatten(steps).to_numpy().reshape(len(steps), -1))
            longest = max(longest, int(lengths_of(table["labels"]).max()))
            if self.name == "classes":
                classes = max(classes, pc.max(pc.list_flatten(table["labels"])).as_py() + 1)
        moments = (values.tolist() for scaler in scalers for values in (scaler.mean_, scaler.scale_))
        num_classes = options_of(rows).get("num_classes") or classes or None
        return VectorModel(VectorConfig(*moments, num_classes=num_classes, max_steps=2 * longest))  # type: ignore[misc]

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        return {"num_train_epochs": 20}  # A new model needs more passes than a pretrained one.


VECTORS = tuple(
    Decoding(name, VectorModel, metrics, DecodedAnswers, architectures="VectorModel")
    for name, metrics in (("regression", vector_metrics), ("classes", step_metrics))
)
