"""Serves tables as streams, which read their files on each pass."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dill
import pyarrow as pa
from datasets import DatasetInfo, IterableDataset, IterableDatasetDict, concatenate_datasets
from datasets.iterable_dataset import ArrowExamplesIterable

from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Build, Provenance, traced
from loading_scripts.core.report import warn_of_losses
from loading_scripts.core.unlabelled import as_loaded
from loading_scripts.files.data_files import Shard
from loading_scripts.files.digests import Watch
from loading_scripts.files.errors import FormatError
from loading_scripts.files.source import files_of
from loading_scripts.pipeline.review import report_of, review
from loading_scripts.pipeline.steps import Pipeline

TRIED_TOKENS = 20_000


class _WithFunctions(partial[Any]):
    """A loader's workers get a stream by pickle, which takes neither a lambda nor a notebook's function. dill does."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dill.loads, (dill.dumps(partial(self.func, *self.args), recurse=True),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def streamed(pipeline: Pipeline, split: Any) -> Any:
    watch = Watch(pipeline.source.files, quick=True)
    pipeline.survey(streaming=True)
    counts = {name: _start(pipeline, name) for name in pipeline.splits}
    report = report_of(pipeline, counts, review(pipeline, counts)).as_streamed()
    report.warn()
    splits = {name: shards for name, shards in pipeline.splits.items() if counts[name].rows}
    unlabelled = [name for name in splits if any(own.is_unlabelled(splits[name][0].split) for own in pipeline.fields)]
    provenance = Provenance((Build(report, pipeline.encoder and pipeline.encoder.tokenizer),))
    info = DatasetInfo(features=pipeline.features, config_name=pipeline.config.name)
    tables = (_WithFunctions if pipeline.has_user_function else partial)(_tables, pipeline, watch)
    return streams_of(tables, splits, info, provenance, unlabelled, split)


def _start(pipeline: Pipeline, split: str) -> Counts:
    """The tokens and columns at the start of a stream, and whether it has any row."""
    counts = defaultdict[str, Counts](Counts)
    try:
        for _ in pipeline.tables(pipeline.splits[split], counts, split):
            if not 0 < counts[split].tokens.total() < TRIED_TOKENS:
                break
    except FormatError:
        return Counts(rows=1)  # The stream raises it when it gets there.
    found = counts[split]
    return replace(found, losses=Counter(), classes=Counter(), skipped=[] if found.rows else found.skipped)


def _tables(pipeline: Pipeline, watch: Watch, shards: list[Shard], split: str) -> Iterator[tuple[str, pa.Table]]:
    counts = defaultdict[str, Counts](Counts)
    yield from watch.guarded(pipeline.tables(shards, counts, split), files_of(shards))
    warn_of_losses(counts[split])


def streams_of(
    tables: Callable[[list[Shard], str], Iterator[tuple[str, pa.Table]]],
    splits: Mapping[str, list[Shard]],
    info: DatasetInfo,
    provenance: Provenance,
    unlabelled: Collection[str],
    split: Any,
) -> Any:
    """All splits in a dict, or the one that `split` names, such as `"train"` or `"train+test"`."""

    def stream(name: Any) -> IterableDataset:
        rows: Any = ArrowExamplesIterable(partial(_numbered, tables, name), {"shards": splits[name]})
        return as_loaded(traced(IterableDataset(rows, info, name), provenance), is_unlabelled=name in unlabelled)

    if split is None:
        return IterableDatasetDict({name: stream(name) for name in splits})
    names = list(splits) if str(split) == "all" else [name.strip() for name in str(split).split("+")]
    if not set(names) <= set(splits):
        raise ValueError(f"Bad split: {split}. Available splits: {list(splits)}")
    return traced(concatenate_datasets(list(map(stream, names))), provenance) if names[1:] else stream(names[0])


def _numbered(tables: Callable[..., Iterator[Any]], split: str, shards: list[Shard]) -> Iterator[tuple[int, pa.Table]]:
    return enumerate(table for _, table in tables(shards, split))
