"""`predictions`: a trained model's answers, beside the records that they are for."""

import copy
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from padloom.formats.provenance import format_of
from padloom.predicting.options import label_options

FORMULA = r"^([=+@\t\r-])"


def predictions(trainer: Any, split: Dataset) -> "Predictions":
    """One row for each record of a cached split, in its order: the text, the kept columns, `prediction` and `score`.

    A class comes as its name, with its probability. Multi-label gives a list of the names that are likelier than not,
    with theirs. A regression gives the number, and no score, and `tags` a list with a tag for each word.
    With several processes, call it on each, and each gets all rows.
    """
    if not isinstance(split, Dataset) or not len(split):
        raise ValueError('predictions takes one cached split that has rows, such as ds["test"].')
    format, config = format_of(split), getattr(trainer.model, "config", None)
    if format.answers is None:
        raise ValueError(f"predictions names classes, tags and numbers, which {format.name} rows do not have.")
    answers = format.part("answers")(split, format, *_names_and_problem(config, trainer.train_dataset, split))
    trainer = copy.copy(trainer)
    trainer.args = copy.copy(trainer.args)
    in_order = {"train_sampling_strategy": "random", "dataloader_drop_last": False, "dataloader_in_order": True}
    vars(trainer.args).update(
        in_order, prediction_loss_only=False, eval_do_concat_batches=True, batch_eval_metrics=False
    )
    trainer.compute_metrics, trainer.preprocess_logits_for_metrics = None, answers.reduced
    table = answers.table(trainer.predict(answers.inputs).predictions)
    return Predictions(table.replace_schema_metadata())


def _names_and_problem(config: Any, *splits: Any) -> tuple[list[str], str | None]:
    """The model's own names come first, as it may have been trained on other data."""
    names, problem = (
        [name for _, name in sorted(getattr(config, "id2label", {}).items())],
        getattr(config, "problem_type", None),
    )
    for split in splits if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else ():
        try:
            options = label_options(split)
        except (ValueError, AttributeError):
            continue
        if len(names) in (0, options["num_labels"]):
            return list(options["id2label"].values()), problem or options["problem_type"]
    return names, problem


class Predictions(Dataset):
    """A `Dataset` whose CSV is fit for a spreadsheet."""

    def to_csv(self, *args: Any, escape_formulas: bool = True, **kwargs: Any) -> int:
        """The stock call, with lists joined by commas, and an apostrophe before a text that looks like a formula."""
        table = self.with_format("arrow")[:].replace_schema_metadata()
        for at, column in enumerate(table.columns):
            if pa.types.is_list(column.type) and not pa.types.is_nested(column.type.value_type):
                is_text = pa.types.is_string(column.type.value_type)
                column = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            else:
                is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
            if is_text and escape_formulas:
                column = pc.replace_substring_regex(column, FORMULA, r"'\1")
            table = table.set_column(at, table.column_names[at], column)
        return Dataset(table).to_csv(*args, **kwargs)
