"""`predictions`: a trained model's answers, beside the records that they are for."""

import copy
import re
from typing import Any

from datasets import Dataset

from loading_scripts.tokens.checkpoints import saved_tokenizer
from padloom.formats.provenance import format_of, known_tokenizer
from padloom.predicting.options import label_options
from padloom.predicting.spreadsheet import Predictions


def predictions(trainer: Any, split: Dataset) -> Predictions:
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
    _refuse_other_tokenizer(trainer, split)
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


def _refuse_other_tokenizer(trainer: Any, split: Dataset) -> None:
    """The model's is that of its training rows or, if they don't tell, the one that it was saved with."""
    if (own := known_tokenizer(split)) is None:
        return
    trained = known_tokenizer(trainer.train_dataset) or saved_tokenizer(trainer.model)
    vocabulary = own.get_vocab().items()
    for other in (trained, trainer.processing_class, getattr(trainer.data_collator, "tokenizer", None)):
        theirs = other.get_vocab().items() if other and hasattr(other, "get_vocab") else vocabulary
        if not (vocabulary <= theirs or theirs <= vocabulary):  # One may have added tokens.
            raise ValueError(
                "These rows were made with another tokenizer than the model's. Load them with tokenizer= the one that "
                "it was trained with."
            )
