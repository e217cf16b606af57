"""All that padloom reads or sets of other libraries' private API. tests/test_private_api.py fails when it moves.

`padloom.unpadding` has a module of its own for what it uses of models, and `padloom.fetch` one for the rows of streams.
"""

import copy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from datasets import Dataset, Features
from datasets.iterable_dataset import BufferShuffledExamplesIterable

# datasets


def formatting(dataset: Dataset) -> tuple[Any, ...]:
    """The type, options, columns and `output_all_columns`. The public `format` is too slow to ask for each batch."""
    return dataset._format_type, dataset._format_kwargs, dataset._format_columns, dataset._output_all_columns


def tables_behind(dataset: Dataset) -> tuple[int, int]:
    return id(dataset.data), id(dataset._indices)


def row_order(dataset: Dataset) -> np.ndarray | None:
    """Where each row lies in `dataset.data`, unless that is its own number."""
    return None if dataset._indices is None else dataset._indices.column(0).to_numpy()


def one_column(dataset: Dataset, keys: list[int], name: str) -> list[Any]:
    """A column as the rows at `keys` would hold it, without reading the others."""
    options: dict[str, Any] = {"format_columns": [name], "output_all_columns": False}
    if dataset._format_columns is not None and name not in dataset._format_columns:
        options["format_type"] = None
    return list(dataset._getitem(keys, **options)[name])


def fingerprint(dataset: Dataset) -> str:
    return dataset._fingerprint


def features_as_yaml(features: Features) -> list[Any]:
    return features._to_yaml_list()


def features_from_yaml(items: list[Any]) -> Features:
    return Features._from_yaml_list(items)


def steps_of(last: Any) -> Iterator[Any]:
    """A step of a stream, and all that come before it."""
    yield last
    for step in [last.ex_iterable] if hasattr(last, "ex_iterable") else getattr(last, "ex_iterables", ()):
        yield from steps_of(step)


def is_shuffled(stream: Any) -> bool:
    return any(isinstance(step, BufferShuffledExamplesIterable) for step in steps_of(stream._ex_iterable))


def stream_format(stream: Any) -> str | None:
    return stream._formatting and stream._formatting.format_type


def forget_loaded_state(stream: Any) -> None:
    stream._starting_state_dict = None


def is_split_by_node(stream: Any) -> bool:
    return getattr(stream, "_distributed", None) is not None


# accelerate


def accelerate_runs() -> bool:
    """If so, as under Trainer, it deals out the batches of all processes itself."""
    state = sys.modules.get("accelerate.state")
    return bool(state and state.PartialState._shared_state)


def active_loader() -> Any:
    """The loader of Accelerate's that is being read now, if any."""
    state = sys.modules.get("accelerate.state")
    return state.GradientState().active_dataloader if state and state.GradientState._shared_state else None


# transformers


def columns_kept_by(trainer: Any) -> list[str]:
    trainer = copy.copy(trainer)
    trainer._set_signature_columns_if_needed()
    return trainer._signature_columns


def drops_columns(trainer: Any) -> bool:
    """The loaders of sentence-transformers hand on all columns, whatever the arguments say."""
    return trainer.args.remove_unused_columns and not any(
        kind.__module__.startswith("sentence_transformers.") for kind in type(trainer).__mro__
    )


def makes_own_batches(trainer: Any) -> bool:
    """As TRL's online trainers do, from what the model generates."""
    return hasattr(trainer, "_generate_and_score_completions")


def scratch_copy(trainer: Any) -> Any:
    """One whose loss leaves no figures behind for the next log line."""
    trainer = copy.copy(trainer)
    for name in vars(trainer).keys() & {"_metrics", "accum_loss_components"}:
        setattr(trainer, name, copy.deepcopy(getattr(trainer, name)))
    return trainer


def prepared_inputs(trainer: Any, batch: Any) -> Any:
    return trainer._prepare_inputs(dict(batch))


# Lightning


def set_restarting(fit_loop: Any, restarting: bool) -> None:
    """The public setter would also tell the validation loop."""
    fit_loop._restarting = fit_loop.epoch_loop.restarting = restarting
