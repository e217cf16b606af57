"""What padloom adds to a stock trainer: a check before the run, losses that add up, metrics, and the recipe."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, cast

import torch
from torch.nn import functional
from transformers import Trainer

from loading_scripts.core.arrays import IGNORE
from loading_scripts.tokens.tokenizers import save_exactly
from padloom.checks import check
from padloom.tasks.task import Task
from padloom.training.kernels import fast_kernels
from padloom.training.recipe import Recipe
from padloom.training.used_rows import UsedRows, standing_in, used_rows_of
from padloom.unpadding import unpad

SURVIVABLE = ("predict reorders", "predict shortens", "resume differs", "no eval loss", "no target")


class Guarded(Trainer):
    """It checks a run first, and saves a recipe with the model."""

    task: Task
    recipe: Recipe | None = None
    _used_rows: UsedRows | None = None

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if doomed := [str(problem) for problem in check(self) if problem.kind not in SURVIVABLE]:
            raise ValueError(f"This run would go wrong. {' '.join(doomed)}")
        self._used_rows = self._used_rows or used_rows_of(self)
        with standing_in(self.model, self._used_rows), fast_kernels(self.model):
            return super().train(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        """Checkpoints are saved by this too."""
        super().save_model(output_dir, *args, **kwargs)
        folder, model = str(output_dir or self.args.output_dir), cast(Any, self.model)
        if not self.args.should_save:
            return
        if self.processing_class is not None:
            save_exactly(self.processing_class, folder)
        if hasattr(model, "peft_config") and model.can_generate():
            model.generation_config.save_pretrained(folder)
        if self.recipe:
            self.recipe.model_config = {name: getattr(model.config, name) for name in self.task.IN_CONFIG}
            self.recipe.write(folder)


class TaskTrainer(Guarded):
    """A `Trainer` for one task of a format."""

    eval_collator: Any
    class_weights: torch.Tensor | None = None
    _measured: Any = None

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> tuple[list[Any], Any]:
        """The batches of a step, and their targets. The stock count knows only a column named `labels`."""
        batches, _ = super().get_batch_samples(*args, **kwargs)
        if not batches:
            return batches, None
        count = sum(map(self._targets, batches), torch.zeros(1, device=self.args.device))
        return batches, (self.accelerator.gather(count) if self.args.average_tokens_across_devices else count).sum()

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The batch's share of the step's mean loss, also for a model that gives only its own mean, as BERT does."""
        targets = self._targets(inputs)
        if self.class_weights is None:
            loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
        else:
            outputs = model(**{name: value for name, value in inputs.items() if name not in self.label_names})
            loss = _weighted_loss(outputs.logits.float(), inputs[self.label_names[0]], self.class_weights) / targets
        if not targets:  # The mean of nothing is NaN, but its gradient is 0.
            loss = loss.nan_to_num()
        if num_items_in_batch is not None:
            processes = self.args.world_size if self.args.average_tokens_across_devices else 1
            loss = loss * (processes * targets / max(num_items_in_batch.sum(), 1))
        return (loss, outputs) if return_outputs else loss

    def _targets(self, batch: Mapping[str, Any]) -> Any:
        """A model without labels has a target for each row, and so has one that says so."""
        is_by_row = getattr(self.model, "loss_is_by_row", False) and self.class_weights is None
        counts = [(batch[name] != IGNORE).sum() for name in self.label_names if name in batch and not is_by_row]
        return torch.stack(counts).sum().to(self.args.device) if counts else len(next(iter(batch.values())))

    def evaluate(self, eval_dataset: Any = None, *args: Any, **kwargs: Any) -> Any:
        own: Any = self.eval_dataset
        given = own if eval_dataset is None else eval_dataset
        with self._measuring(own[given] if isinstance(given, str) else given):
            return super().evaluate(eval_dataset, *args, **kwargs)

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> Any:
        with self._measuring(test_dataset):
            return super().predict(test_dataset, *args, **kwargs)

    @contextmanager
    def _measuring(self, rows: Any) -> Iterator[None]:
        """The metrics get the rows, and any masks are the same each time."""
        collator, self.data_collator, self._measured = self.data_collator, self.eval_collator, rows
        try:
            yield
        finally:
            self.data_collator = collator

    def metrics(self, output: Any) -> dict[str, float]:
        found = self.task.metrics(output.predictions, output.label_ids, self._measured)
        return {name: float(value) for name, value in found.items()}


def _weighted_loss(logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    weights = weights.to(logits.device)
    if labels.is_floating_point():
        return functional.binary_cross_entropy_with_logits(logits, labels, pos_weight=weights, reduction="sum")
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), weights, reduction="sum")


@functools.cache
def _class_for(stock: type) -> Any:
    return TaskTrainer if stock is Trainer else type(f"Task{stock.__name__}", (TaskTrainer, stock), {})


def trainer_for(
    task: Task, model: Any, tokenizer: Any, train: Any, validation: Any, settings: Mapping[str, Any]
) -> Any:
    """`settings` are the fields of the training arguments."""
    # Without `use_cpu`, each process of a job on CPUs would train a model of its own.
    settings = {"use_cpu": not torch.accelerator.is_available(), **settings}
    rows = validation if train is None else train
    collator = task.collator(rows, tokenizer, repeatable=False, model=model)
    parts = {"data_collator": collator, "eval_dataset": validation, "processing_class": tokenizer}
    if task.MAKE_TRAINER and train is not None:
        trainer = resolve_name(task.MAKE_TRAINER)(model, settings, train_dataset=train, **parts)
        trainer.task = task
        return trainer
    arguments = task.ARGUMENTS(**settings)
    trainer = _class_for(task.TRAINER)(
        model if model.config.model_type.startswith("padloom-") else unpad(model),
        arguments,
        train_dataset=None if train is None else task.training_rows(train, tokenizer, arguments),
        preprocess_logits_for_metrics=None if settings.get("predict_with_generate") else _reducing(task),
        **parts,
    )
    trainer.task, trainer.model_accepts_loss_kwargs = task, True
    trainer.compute_metrics = trainer.metrics if task.metrics else None
    trainer.eval_collator = task.collator(
        rows if validation is None else validation, tokenizer, repeatable=True, model=model
    )
    return trainer


def _reducing(task: Task) -> Any:
    """Rows without labels have nothing to measure, and keep their logits."""
    return lambda logits, labels: logits if labels is None else task.reduced(logits, labels)
