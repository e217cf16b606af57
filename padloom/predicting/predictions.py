"""`predictions`: a trained model's answers, beside the records that they are for."""

import re
from typing import Any

from datasets import Dataset

from loading_scripts.tokens.checkpoints import output_names, saved_tokenizer
from padloom import private_api
from padloom.formats.provenance import format_of, known_tokenizer, refuse_other_tokenizer
from padloom.predicting.options import label_options
from padloom.predicting.running import answered
from padloom.predicting.spreadsheet import Predictions
from padloom.tasks.task import task_of_model


def predictions(trainer: Any, split: Dataset, **options: Any) -> Predictions:
    """One row for each record of a cached split, in its order: the text, the kept columns, `prediction` and `score`.

    A class comes as its name, with its probability. Multi-label gives a list of the names that are likelier than not,
    with theirs. A regression gives the number, and no score, and `tags` a list with a tag for each word.
    The other formats give what `padloom.predict` does, and `options` are those of its answers, such as `probabilities`.
    With several processes, call it on each, and each gets all rows.
    """
    if not isinstance(split, Dataset) or not len(split):
        raise ValueError('predictions takes one cached split that has rows, such as ds["test"].')
    format, model = format_of(split), trainer.model
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    task = getattr(trainer, "task", None) or task_of_model(format, [kind.__name__ for kind in type(inner).__mro__])
    if (kind := (task and task.answers) or format.part("answers")) is None:
        raise ValueError(f"{format.name} rows have no predictions.")
    refuse_other_tokenizer(known_tokenizer(split), *_tokenizers_of(trainer))
    if unknown := sorted(options.keys() - kind.OPTIONS):
        raise ValueError(f"These predictions have no option {unknown[0]!r}.")
    names, problem = _names_and_problem(getattr(model, "config", None), trainer.train_dataset, split)
    answers = kind(split, format, names, problem, options)
    rows = answers.inputs
    if private_api.drops_columns(trainer):
        rows = rows.select_columns([name for name in rows.column_names if name in private_api.columns_kept_by(trainer)])
    collator, share = (
        getattr(trainer, "eval_collator", trainer.data_collator),
        (trainer.args.process_index, trainer.args.world_size),
    )
    with trainer.accelerator.autocast():
        table = answered(answers, model, collator, rows=rows, batch_size=trainer.args.eval_batch_size, share=share)
    return Predictions(table.replace_schema_metadata())


def _names_and_problem(config: Any, *splits: Any) -> tuple[list[str], str | None]:
    """The model's own names come first, as it may have been trained on other data."""
    names, problem = output_names(config), getattr(config, "problem_type", None)
    for split in splits if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else ():
        try:
            options = label_options(split)
        except (ValueError, AttributeError):
            continue
        if len(names) in (0, options["num_labels"]):
            return list(options["id2label"].values()), problem or options["problem_type"]
    return names, problem


def _tokenizers_of(trainer: Any) -> list[Any]:
    """The model's is that of its training rows or, if they don't tell, the one that it was saved with."""
    trained = known_tokenizer(trainer.train_dataset) or saved_tokenizer(trainer.model)
    return [trained, trainer.processing_class, getattr(trainer.data_collator, "tokenizer", None)]
