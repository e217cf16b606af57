"""`Task`: all that `make_trainer`, `predict` and `evaluate` know of one use of a format."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from transformers import Trainer, TrainingArguments

import padloom.models  # noqa: F401 - It registers them with the Auto classes.
from padloom.batching.collating import collator_for
from padloom.formats.format import Format
from padloom.formats.provenance import format_of


@dataclass(frozen=True)
class Task:
    """A model class, its metrics and its answers. A subclass overrides the methods where its task needs more.

    Args:
        name: What `task=` calls it.
        model: A class with `from_pretrained`, such as `AutoModelForSequenceClassification`.
        metrics: From the outputs after `reduced`, the labels and the split, to a dict of numbers.
        answers: Turns outputs into predictions, as `padloom.predicting.answers.Answers` does. By default the format's.
        learning_rate: For a pretrained model without LoRA.
        lora_rate: The learning rate with LoRA.
        architectures: A pattern for the class names of the models that have this task's head.
    """

    name: str
    model: Any
    metrics: Any = None
    answers: Any = None
    _: KW_ONLY
    learning_rate: float = 5e-5
    lora_rate: float = 3e-4
    architectures: str = "(?!)"

    TRAINER: ClassVar[type] = Trainer
    ARGUMENTS: ClassVar[type] = TrainingArguments
    MAKE_TRAINER: ClassVar[str | None] = None
    """A function, as `"module:name"`, that makes a trainer with a loss of its own. The task then needs `scored`."""
    OTHER_FORMAT: ClassVar[str | None] = None
    """One that the same model serves. Records that don't load as the task's own are tried as that."""
    PEFT_TYPE: ClassVar[str | None] = None
    IN_CONFIG: ClassVar[Sequence[str]] = ()
    """What training notes in the model's config. The recipe repeats it, as an adapter is saved without one."""
    WITHOUT_LABELS: ClassVar[dict[str, Any]] = {"label_key": None, "non_binary_cols": None}
    """The options with which `predict` loads its records. A format gets those that it knows."""

    def fits(self, rows: Any) -> bool:
        """Whether the rows can train it. The first of a format's tasks that fits is the default."""
        return True

    def serves(self, architectures: Sequence[str]) -> bool:
        return any(re.fullmatch(self.architectures, name) for name in architectures)

    def options(self, config: Any) -> dict[str, Any]:
        """What a load needs for a saved model with this config, whatever its recipe says."""
        return {}

    def head(self, rows: Any) -> dict[str, Any]:
        """What the model's config must say of the labels, as `padloom.label_options` gives it."""
        return {}

    def model_options(self, rows: Any) -> dict[str, Any]:
        """What else `load` gets for these rows."""
        return {}

    def load(self, source: str, tokenizer: Any, **options: Any) -> Any:
        """The model to train, from a name or a folder. `options` are for `from_pretrained`."""
        return self.model.from_pretrained(source, trust_remote_code=False, **options)

    def new(self, rows: Any, tokenizer: Any) -> Any:
        """The model to train if none is named."""
        raise ValueError('Name the model to start from, such as "distilbert/distilbert-base-uncased".')

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        """Last changes to the model, before it is trained or evaluated. It returns defaults for the arguments."""
        return {}

    def training_rows(self, rows: Any, tokenizer: Any, arguments: Any) -> Any:
        return rows

    def collator(self, rows: Any, tokenizer: Any, *, repeatable: bool, model: Any = None) -> Any:
        return collator_for(rows, tokenizer, repeatable=repeatable, model=model)

    def scored(self, predictions: Any) -> dict[str, float]:
        """The metrics, for a task with `MAKE_TRAINER`, from what `padloom.predictions` gives."""
        raise NotImplementedError

    def reduced(self, logits: Any, labels: Any) -> Any:
        """What `metrics` needs of a batch's outputs."""
        return (logits[0] if isinstance(logits, tuple) else logits).float()


def tasks_of(format: Format) -> list[Task]:
    return list(format.part("tasks") or ())


def task_for(rows: Any, name: str | None = None) -> Task:
    """The task of this name or, without one, the first that fits the rows."""
    format = format_of(rows)
    named = [task for task in tasks_of(format) if name in (None, task.name)]
    if not named:
        known = ", ".join(task.name for task in tasks_of(format)) or "none"
        raise ValueError(
            f"{format.name or 'This dataset'} has no task{f' {name!r}' * bool(name)}. Its tasks are: {known}."
        )
    if (task := next((task for task in named if task.fits(rows)), None)) is None:
        raise ValueError(
            f"These rows cannot train {' or '.join(task.name for task in named)}: they lack the labels, or were "
            "loaded for another task. Check the options that you loaded them with."
        )
    return task


def task_of_model(format: Format, architectures: Sequence[str]) -> Task | None:
    """The first of a format's tasks whose head a model of these class names has, or else simply the first."""
    tasks = tasks_of(format)
    return next((task for task in tasks if task.serves(architectures)), tasks[0] if tasks else None)
