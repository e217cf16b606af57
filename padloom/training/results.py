"""A model's metrics on a split, and how they are shown."""

import math
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from loading_scripts.files.errors import printable
from padloom.predicting.predictions import predictions

MOST_CLASSES = 12
"""In a confusion table."""


class Results(dict[str, float]):
    """Metrics by name. `print` it to see them, with a confusion table if there are few classes."""

    confusion: dict[str, list[int]] | None = None
    """For each true class, how often each class was predicted."""

    def __str__(self) -> str:
        lines = [f"{name}: {value:.4f}" for name, value in self.items()]
        if self.confusion:
            names = [printable(name)[:20] for name in self.confusion]
            rows = [["true \\ predicted", *names]]
            rows += [[name, *(f"{n:,}" for n in own)] for name, own in zip(names, self.confusion.values(), strict=True)]
            widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
            lines += ["", *("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)]
        return "\n".join(lines)


def results_of(trainer: Any, rows: Any, **options: Any) -> Results:
    """`options` are for the task's answers."""
    if trainer.task.MAKE_TRAINER:
        return Results(trainer.task.scored(predictions(trainer, rows, **options)))
    if not trainer.compute_metrics:  # Its outputs are not needed, and may have no shape to be joined in.
        return Results(loss=trainer.evaluate(rows)["eval_loss"])
    output = trainer.predict(rows)
    metrics = {name.removeprefix("test_"): value for name, value in output.metrics.items()}
    results = Results({name: value for name, value in metrics.items() if not name.endswith(("time", "_per_second"))})
    if "perplexity" in results:
        results["loss"] = math.log(results["perplexity"])
    names, labels = list(trainer.model.config.id2label.values()), output.label_ids
    if (
        getattr(labels, "ndim", 0) == 1
        and labels.dtype.kind == "i"
        and len(names) <= MOST_CLASSES
        and "part" not in rows.features
    ):
        pairs = (labels * len(names) + output.predictions.argmax(1))[labels >= 0]
        counts = np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
        results.confusion = dict(zip(names, counts.tolist(), strict=True))
    return results
