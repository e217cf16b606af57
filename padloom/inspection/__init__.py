"""`padloom.inspect`: a dataset's figures, its duplicates and leaks, and one batch as the model gets it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from datasets import Dataset

from loading_scripts.core.config import whole_number
from loading_scripts.core.provenance import Provenance
from loading_scripts.tokens.tokenizers import TokenizerSpec, load_tokenizer
from padloom.formats.provenance import format_of, known_tokenizer
from padloom.formats.showing import Line
from padloom.inspection.batch import decoded_batch
from padloom.inspection.figures import SplitFigures, figures_of
from padloom.inspection.groups import find_shared_groups
from padloom.inspection.page import as_html
from padloom.inspection.repeats import Repeats, find_repeats, find_shared_sources
from padloom.inspection.terminal import as_text


@dataclass(repr=False)
class Inspection:
    """Print it, show it in a notebook, or take `to_dict` or `to_html`."""

    format: str | None
    batch_size: int
    splits: dict[str, SplitFigures]
    duplicates: dict[str, Repeats]
    """For each split, the rows whose text an earlier row has."""
    leaks: Repeats
    """The texts that are in more than one split."""
    notes: list[str]
    batch_shapes: dict[str, list[int]]
    batch: list[Line]
    shared_sources: Repeats
    """The pages or documents whose rows are in more than one split."""
    shared_groups: Repeats | None
    """The values of `group_key` that are in more than one split, or `None` if the groups are not known."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_html(self) -> str:
        """One page that needs no other file."""
        return as_html(self, whole_page=True)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self, whole_page=False)


def inspect(
    dataset: Any, *, batch_size: int = 8, tokenizer: TokenizerSpec | None = None, group_key: str | None = None
) -> Inspection:
    """Look at all rows of a cached split, or of a dict of them.

    Args:
        dataset: Any `Dataset` or dict of them. The figures are those that apply to its columns.
        batch_size: For the share of padding, and the batch that is shown.
        tokenizer: For rows whose tokenizer padloom does not know.
        group_key: A column whose values should each lie in one split. By default, that of the load.
    """
    whole_number("batch_size", batch_size)
    given = dataset if isinstance(dataset, Mapping) else {str(dataset.split or "train"): dataset}
    if not all(isinstance(split, Dataset) for split in given.values()):
        raise ValueError("inspect reads cached splits. Load the data without streaming=True.")
    if not (splits := {name: split for name, split in given.items() if len(split)}):
        raise ValueError("The dataset has no rows.")
    first, report = next(iter(splits.values())), Provenance.of(splits).report
    tokenizer = known_tokenizer(splits) if tokenizer is None else load_tokenizer(tokenizer)
    format = format_of(first)
    figures = {name: figures_of(split, name, format, batch_size, tokenizer) for name, split in splits.items()}
    notes = [note for source in (report, *report.sources) for note in source.remarks()] if report else []
    repeats, batch = find_repeats(splits, format, tokenizer), decoded_batch(first, format, batch_size, tokenizer)
    return Inspection(
        report.format if report else None,
        batch_size,
        figures,
        *repeats,
        notes,
        *batch,
        find_shared_sources(splits, format),
        find_shared_groups(splits, group_key),
    )
