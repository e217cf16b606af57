"""Writes tables to Arrow files in the cache, and opens those as datasets."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import multiprocess
import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, DatasetInfo, SplitDict, SplitInfo
from datasets.arrow_reader import ArrowReader
from datasets.fingerprint import Hasher
from datasets.naming import filenames_for_dataset_split
from datasets.table import table_cast
from datasets.utils import tqdm
from datasets.utils.py_utils import iflatmap_unordered

from loading_scripts.core.arrays import batched
from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Build, Provenance, traced
from loading_scripts.core.unlabelled import as_loaded
from loading_scripts.files.data_files import Shard
from loading_scripts.files.digests import Watch
from loading_scripts.pipeline.cache_folder import Lease, built
from loading_scripts.pipeline.review import report_of, review
from loading_scripts.pipeline.steps import Pipeline
from loading_scripts.tokens.tokenizers import save_exactly

SMALLEST_SHARD = 1 << 16
WORTH_PROCESSES = {True: 2 << 20, False: 32 << 20}
"""With a tokenizer and without: the bytes that one process builds while a second starts."""
TABLE_BYTES = 4 << 20
"""An open cache costs memory for each of its tables, so they are joined up to this size."""
NAME, TOKENIZER = "rows", "tokenizer"
Tables = Callable[[list[Shard], defaultdict[str, Counts]], Iterator[tuple[str, pa.Table]]]


@dataclass
class Cached:
    lease: Lease
    provenance: Provenance
    drops_null_label: bool = True

    def __post_init__(self) -> None:
        self.info: Any = DatasetInfo.from_directory(str(self.lease.folder))

    def open(self, split: Any, in_memory: bool) -> Any:
        """`split` is what `datasets.load_dataset` takes."""
        if split is None:
            return DatasetDict({name: self.open(name, in_memory) for name in self.info.splits})
        if isinstance(split, list | tuple):
            return [self.open(one, in_memory) for one in split]
        folder, split = self.lease.folder, "+".join(self.info.splits) if str(split) == "all" else str(split)
        parts = ArrowReader(str(folder), self.info).read(NAME, split, self.info.splits.values(), in_memory)
        dataset = Dataset(fingerprint=Hasher.hash([folder.parent.name, split]), **parts)
        dataset = as_loaded(dataset) if self.drops_null_label else dataset
        return traced(dataset, replace(self.provenance, leases=(Lease(folder),)))


def cached(pipeline: Pipeline, root: Path, num_proc: int, *, afresh: bool) -> Cached:
    watch = Watch(pipeline.source.files)
    key = pipeline.key({file: watch.digest(file, root / "padloom-digests", afresh=afresh) for file in watch.versions})

    num_proc = num_proc if num_proc > 1 and _is_worth_processes(pipeline) else 1

    def divided(shards: list[Shard]) -> list[Shard]:
        return pipeline.divided(shards, max(sum(shard.file.size for shard in shards) // num_proc, SMALLEST_SHARD))

    def write(folder: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, ExitStack() as cleanup:
            cleanup.callback(pipeline.spools.clear)
            pipeline.survey(spool_folder=Path(scratch) if num_proc == 1 else None)
            given = {split: divided(own) if num_proc > 1 else own for split, own in pipeline.source.shards.items()}
            info = DatasetInfo(features=pipeline.features, config_name=pipeline.config.name)
            counts = write_splits(folder, info, list(pipeline.splits), pipeline.tables, given, num_proc)
        report = report_of(pipeline, counts, review(pipeline, counts))
        watch.refuse_changed()
        if pipeline.encoder:
            save_exactly(pipeline.encoder.tokenizer, folder / TOKENIZER)
        return {
            "format": pipeline.name,
            "sources": [file.name for file in watch.versions],
            "counts": {split: vars(found) for split, found in counts.items()},
            "notes": report.notes,
            "label_names": report.label_names,
        }

    lease, ledger = built(root / pipeline.name / f"{pipeline.config.name}-{key}", write, afresh=afresh)
    counts = {split: Counts.total([found]) for split, found in ledger["counts"].items()}
    report = replace(report_of(pipeline, counts, ledger["notes"]), label_names=ledger["label_names"])
    report.warn()
    return Cached(lease, Provenance((Build(report, pipeline.encoder and lease.folder / TOKENIZER, pipeline),)))


def _is_worth_processes(pipeline: Pipeline) -> bool:
    """The time of records in memory is unknown, and so is that of a user's function."""
    if not pipeline.source.has_files or pipeline.has_user_function:
        return True
    size = sum(file.size * (5 if file.compression else 1) for file in pipeline.source.files)
    return size >= WORTH_PROCESSES[pipeline.encoder is not None]


class Written(NamedTuple):
    """What one process made of one split."""

    path: Path
    split: str
    rows: int
    counts: Counts


def write_splits(
    folder: Path, info: Any, splits: list[str], tables: Tables, given: Mapping[str, list[Shard]], num_proc: int
) -> dict[str, Counts]:
    """Each process takes a run of the shards of each `given` split, and writes a file for each split that they fill."""
    write, written = partial(_write, tables, info.features.arrow_schema), list[Written]()
    for name, shards in given.items():
        runs = np.array_split(np.array(shards), min(num_proc, len(shards)))
        jobs: Any = [{"shards": list(run), "stem": folder / f"{name}-{at:05}"} for at, run in enumerate(runs)]
        with ExitStack() as stack, tqdm(desc=f"Generating {name} split", unit=" examples") as progress:
            pool = stack.enter_context(multiprocess.Pool(len(jobs))) if jobs[1:] else None
            for item in iflatmap_unordered(pool, write, kwargs_iterable=jobs) if pool else write(**jobs[0]):
                progress.update(item) if isinstance(item, int) else written.append(item)
    written.sort(key=lambda part: part.path)
    info.splits = SplitDict()
    for split in splits:
        if files := [part for part in written if part.split == split and part.rows]:
            lengths = [part.rows for part in files]
            shard_lengths = lengths if lengths[1:] else None
            names = filenames_for_dataset_split(str(folder), NAME, split, "arrow", shard_lengths)
            size = sum(part.path.rename(name).stat().st_size for part, name in zip(files, names, strict=True))
            info.splits.add(SplitInfo(split, size, sum(lengths), shard_lengths))
    info.dataset_size = sum(split.num_bytes for split in info.splits.values())
    info.write_to_directory(str(folder))
    return {split: Counts.total(vars(part.counts) for part in written if part.split == split) for split in splits}


def _write(tables: Tables, schema: pa.Schema, shards: list[Shard], stem: Path) -> Iterator[int | Written]:
    """It yields the numbers of rows as they are written, and then the result for each split."""
    counts, rows, writers = defaultdict[str, Counts](Counts), Counter[str](), {}
    yield 0  # `iflatmap_unordered` fails on a job that yields nothing.
    with ExitStack() as files:
        for batch in batched(tables(shards, counts), lambda item: item[1].get_total_buffer_size(), TABLE_BYTES):
            for split in dict.fromkeys(split for split, _ in batch):
                if split not in writers:
                    file = files.enter_context(open(f"{stem}-{split}.arrow", "wb"))
                    writers[split] = files.enter_context(pa.ipc.new_stream(file, schema))
                table = pa.concat_tables(table for own, table in batch if own == split).combine_chunks()
                writers[split].write_table(table_cast(table, schema))
                rows[split] += len(table)
                yield len(table)
    for split in {*counts, *rows}:
        yield Written(Path(f"{stem}-{split}.arrow"), split, rows[split], counts[split])
