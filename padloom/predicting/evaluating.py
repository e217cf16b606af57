"""`padloom.evaluate`: a saved model's metrics on labelled records."""

import os
import tempfile
from typing import Any

from transformers import PrinterCallback

from loading_scripts.files.discovery import DataFiles, Pattern
from loading_scripts.files.errors import listed
from padloom.formats.provenance import label_names_of
from padloom.loading import load_dataset
from padloom.predicting.saved import SavedModel
from padloom.training.results import Results, results_of
from padloom.training.trainer import trainer_for


def evaluate(
    model: Pattern,
    data_files: DataFiles | None = None,
    *,
    records: Any = None,
    format: str | None = None,
    batch_size: int = 8,
    **options: Any,
) -> Results:
    """The loss and the task's metrics, as a dict. Labels go by the model's own names, whatever their order in the file.

    Args:
        model: A folder or a Hub id, as for `padloom.predict`.
        data_files: A path, glob or folder, or a list of them.
        records: In place of files, as for `padloom.load_dataset`.
        format: Another format than the recipe's, as for `padloom.predict`.
        batch_size: Rows in a batch.
        **options: The format's options, in place of the recipe's.
    """
    saved = SavedModel(os.fspath(model), format)
    rows = saved.in_either_format(lambda: _labelled_rows(saved, data_files, records, options))
    with tempfile.TemporaryDirectory() as scratch:
        defaults = saved.task.adapt(saved.model, rows, saved.tokenizer)
        settings = defaults | {"output_dir": scratch, "per_device_eval_batch_size": batch_size}
        trainer = trainer_for(saved.task, saved.model, saved.tokenizer, None, rows, settings)
        trainer.remove_callback(PrinterCallback)
        return results_of(trainer, rows, **saved.answering(options))


def _labelled_rows(saved: SavedModel, data_files: Any, records: Any, options: dict[str, Any]) -> Any:
    def load(arguments: dict[str, Any]) -> Any:
        arguments.setdefault("split", "all")
        return load_dataset(saved.format.name, **arguments)

    def has_its_names(rows: Any) -> bool:
        own = saved.task.head(rows)["id2label"].values() if has_column else label_names_of(rows)
        return [name.casefold() for name in own] == [name.casefold() for name in names]

    given, names = saved.recipe.options | options, saved.names if saved.knows("label_names") else []
    has_column = bool(getattr(saved.task, "column", None))
    is_named = bool(names) and not (
        has_column or isinstance(given.get("label_key"), list) or given.get("non_binary_cols")
    )
    labels: dict[str, Any] = {"label_type": "float"} if saved.problem == "regression" else {"label_names": names}
    # Without a recipe, the file may spell the head's classes in another case, which the load allows for.
    first = labels if is_named and (saved.has_recipe or saved.problem == "regression") else {}
    rows = saved.load_with(load, data_files, records, first | options, with_labels=True)
    if is_named and not first and not has_its_names(rows):
        rows = saved.load_with(load, data_files, records, labels | options, with_labels=True)
    if names and saved.problem != "regression" and not has_its_names(rows):
        raise ValueError(f"The records must be labelled with the model's classes, {listed(names)}.")
    return rows
