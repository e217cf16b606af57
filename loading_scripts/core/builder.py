"""The base of every loading script. It joins `FileReading` to `datasets`, whose private API is used only here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import datasets.builder
import pyarrow as pa
from datasets import (
    ArrowBasedBuilder,
    Dataset,
    DownloadMode,
    GeneratorBasedBuilder,
    IterableDataset,
    SplitGenerator,
    StreamingDownloadManager,
)
from datasets.exceptions import DatasetGenerationError

from loading_scripts.core import cache
from loading_scripts.core.arrays import joined
from loading_scripts.core.cache_key import cache_key
from loading_scripts.core.config import FileConfig
from loading_scripts.core.counts import Counts
from loading_scripts.core.handover import Handover
from loading_scripts.core.provenance import Build, Provenance, TracedInfo
from loading_scripts.core.reading import FileReading
from loading_scripts.core.report import Report, SplitReport, plain_option, warn_of_losses
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.digests import changed, file_digests, stamp, unchanging, version
from loading_scripts.files.discovery import DataFiles, Pattern
from loading_scripts.files.errors import listed, shown

SMALLEST_SHARD = 1 << 16
CACHED_TABLE_BYTES = 4 << 20


class FileBuilder(FileReading, ArrowBasedBuilder, GeneratorBasedBuilder):
    """Turns files into a typed Arrow cache, or into a stream of the same rows.

    A script sets `BUILDER_CONFIG_CLASS` and defines `_info` and `tables`. `_info` is asked again after the survey.
    """

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = FileConfig
    CONFIG_NAMES: ClassVar[Sequence[str]] = ("default",)

    DEFAULT_WRITER_BATCH_SIZE = 1 << 20
    """More rows than a table has. By default, `datasets` would cut each into pieces of 1,000."""

    notes: list[str] | None = None
    """For the report. They are `None` until the survey has run."""
    _counts: dict[str, Counts]
    _stamps: Mapping[DataFile, str] = {}

    def __init__(
        self,
        *,
        data_files: DataFiles | None = None,
        data_dir: Pattern | None = None,
        format_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        # The stock constructor never sees the files: it would look for them beside the script.
        self.data_files, self.data_dir = data_files, data_dir
        self.format_name = format_name or self.__module__.rpartition(".")[2]
        token = {} if kwargs.get("token") is None else {"hf": {"token": kwargs["token"]}}
        self.remote_options = token | (kwargs.get("storage_options") or {})
        super().__init__(**kwargs)

    def save_tokenizer(self, folder: str) -> None:
        """Keep `tokenizer` beside the rows."""

    # The cache key.

    def contents(self, *, forced: bool) -> object:
        """What stands for the files in the cache key."""
        memo_dir = cache.memo_dir(self._cache_dir_root)
        return self.by_split(file_digests(self.all_files, memo_dir, trust_memo=not forced))

    def by_split(self, digests: dict[DataFile, str]) -> object:
        splits = sorted(self.files.items())
        return {split: [(file.suffix, file.compression, digests[file]) for file in files] for split, files in splits}

    def cache_key(self, contents: object) -> str:
        return cache_key(type(self), self.key_contents(), contents)

    def file_versions(self, *, quick: bool = False) -> dict[DataFile, str]:
        """A `quick` one never reads the file."""
        memo_dir = cache.memo_dir(self._cache_dir_root)
        return {file: stamp(file) if quick else version(file, memo_dir) for file in self.all_files}

    def refuse_changed(self, before: dict[DataFile, str]) -> None:
        for file, now in self.file_versions().items():
            if now != before[file]:
                raise changed(file)

    # The survey and the report.

    def survey_all(self, *, streaming: bool) -> dict[str, list[Shard]]:
        splits = {split: self.shards(split) for split in self.files}
        for file in self.all_files:
            file.refuse_lfs_pointer()
        self.notes = self.survey(list(chain.from_iterable(splits.values())), streaming=streaming)
        self.info.features = self._info().features
        return splits

    def reviewed(self, counts: Mapping[str, Counts]) -> list[str]:
        """All notes of a load whose counts pass the review."""
        return (self.notes or []) + self.review(counts)

    def report(self, counts: Mapping[str, Counts], notes: list[str]) -> Report:
        """The stored counts under today's file names: the cache serves a file wherever it has moved."""
        splits = {
            split: SplitReport.of([file.name for file in files], counts.get(split, Counts()))
            for split, files in self.files.items()
        }
        options = {name: plain_option(value) for name, value in self.config.options().items()}
        report = Report(self.format_name, options, splits, self.finder.left_out, notes, label_names=self.label_names)
        return replace(report, unused_columns=sorted({name for found in counts.values() for name in found.unused}))

    def provenance(self, *, streaming: bool) -> Provenance:
        if streaming:
            return Provenance((Build(self.report(self._counts, self.notes or []).as_streamed(), self.tokenizer),))
        ledger = cache.Ledger.read(self._output_dir)
        report = replace(self.report(ledger.counts, ledger.notes), label_names=ledger.label_names)
        return Provenance((Build(report, cache.tokenizer_in(self._output_dir), self),))

    def read_again(self, split: str) -> Iterator[tuple[Shard, pa.Table]]:
        """A split's tables with their origins, made anew from the files."""
        if self.notes is None:
            self.survey_all(streaming=False)
        return ((shard, table) for shard in self.shards(split) for table in self.tables(shard, Counts()))

    def opened(self, dataset: Dataset) -> Dataset:
        """A cached split as the user gets it. Without a `label` of only nulls, `Trainer.predict` computes no loss."""
        return without_null_label(dataset)

    # What `datasets` calls, in its order.

    def _create_builder_config(
        self, config_name: str | None = None, custom_features: Any = None, config_id: Any = None, **options: Any
    ) -> tuple[FileConfig, str]:
        name = config_name or self.CONFIG_NAMES[0]
        if name not in self.CONFIG_NAMES:
            raise ValueError(f"{self.format_name} has no config {shown(name)}. It has {listed(self.CONFIG_NAMES)}.")
        if custom_features is not None:
            raise ValueError(f"{self.format_name} sets its own features. Load it, then call .cast(features).")
        self.BUILDER_CONFIG_CLASS.refuse_unknown(self.format_name, options)
        return self.BUILDER_CONFIG_CLASS(name=name, **options), name

    def download_and_prepare(self, *args: Any, download_mode: Any = None, **kwargs: Any) -> None:
        forced = download_mode is not None and DownloadMode(download_mode) == DownloadMode.FORCE_REDOWNLOAD
        self._versions = self.file_versions()
        self.config_id = f"{self.config.name}-{self.cache_key(self.contents(forced=forced))}"
        self._cache_dir = self._output_dir = self._build_cache_dir()
        self._lease = cache.Lease(self._cache_dir, makes_folder=True)
        cache.clear_unless_whole(self._cache_dir)
        super().download_and_prepare(*args, download_mode=download_mode, **kwargs)
        self.provenance(streaming=False).warn()

    def _download_and_prepare(self, dl_manager: Any, verification_mode: Any, **kwargs: Any) -> None:
        self._counts, self.info.splits = {}, None
        try:
            with cache.scratch(self._output_dir) as folder:
                self.spool_folder = folder if (kwargs.get("num_proc") or 1) == 1 else None
                super()._download_and_prepare(dl_manager, verification_mode, handover=Handover(folder), **kwargs)
        except OSError as error:
            # `datasets` calls every such error, a full disk too, a missing data file.
            raise (error.__context__ if str(error).startswith("Cannot find data file") else None) or error from None
        finally:
            self.spool_folder = None
            self.spools.clear()
        for split in [name for name, info in self.info.splits.items() if not info.num_examples]:
            del self.info.splits[split]
        self.require_rows(self.info.splits)
        self.notes = self.reviewed(self._counts)
        self.refuse_changed(self._versions)

    def _make_split_generators_kwargs(self, prepare_split_kwargs: dict[str, Any]) -> dict[str, Any]:
        return {"num_proc": prepare_split_kwargs.get("num_proc") or 1}

    def _split_generators(self, dl_manager: Any, num_proc: int = 1) -> list[SplitGenerator]:
        streaming = isinstance(dl_manager, StreamingDownloadManager)
        self._stamps = self.file_versions(quick=True) if streaming else {}
        splits = self.survey_all(streaming=streaming)
        if streaming:
            self._counts = {split: counts for split, shards in splits.items() if (counts := self.tried(shards))}
            self.require_rows(splits := {split: splits[split] for split in self._counts})
            self.notes = self.reviewed(self._counts)
            self.provenance(streaming=True).warn()
        elif num_proc > 1:
            for split in (split for split in splits if split not in self.pool[1:]):
                step = max(sum(shard.file.size for shard in splits[split]) // num_proc, SMALLEST_SHARD)
                splits[split] = self.divided(splits[split], step)
        return [SplitGenerator(split, gen_kwargs={"shards": shards}) for split, shards in splits.items()]

    def _prepare_split(self, generator: SplitGenerator, handover: Handover, num_proc: int = 1, **kwargs: Any) -> None:
        kwargs.pop("check_duplicate_keys", None)  # datasets 3.6 passes it for row-by-row builders.
        shards = generator.gen_kwargs["shards"]
        if handover.is_made(generator.name):
            generator.gen_kwargs, num_proc = {"shards": shards[:1], "handover": handover}, 1
        else:  # Each process gets a run of both lists.
            generator.gen_kwargs = {"shards": shards, "handover": handover, "numbers": list(range(len(shards)))}
        super()._prepare_split(generator, num_proc=min(num_proc or 1, len(shards)), **kwargs)
        self._counts[generator.name] = handover.counts(generator.name)

    def _prepare_split_single(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        try:
            yield from super()._prepare_split_single(*args, **kwargs)
        except DatasetGenerationError as error:
            # Unwrap it here, in the worker: the cause does not survive the way to the main process.
            cause = error.__cause__ or error
        else:
            return
        raise cause

    def _generate_tables(
        self, shards: list[Shard], handover: Handover | None = None, numbers: Sequence[int] = ()
    ) -> Iterator[tuple[int, pa.Table]]:
        if handover:  # An open cache costs memory for each of its tables, so they are joined.
            tables = (
                handover.made_tables(self, shards, numbers[0]) if numbers else handover.kept_tables(shards[0].split)
            )
            yield from enumerate(joined(tables, CACHED_TABLE_BYTES))
            return
        counts, files = Counts(), [part.file for shard in shards for part in (shard, shard.partner) if part]
        stamps = {file: self._stamps[file] for file in files if file in self._stamps}
        yield from enumerate(unchanging(self.stored_tables(shards, counts), stamps))
        warn_of_losses(counts)

    def _generate_examples(self, shards: list[Shard]) -> Iterator[tuple[str, dict[str, Any]]]:
        for key, table in self._generate_tables(shards):
            for number, row in enumerate(table.to_pylist()):
                yield f"{key}_{number}", row

    def _save_info(self) -> None:
        super()._save_info()
        self.save_tokenizer(f"{self._output_dir}/{cache.TOKENIZER}")
        files = [file.name for file in self.all_files]
        cache.Ledger(self.format_name, files, self._counts, self.notes or [], self.label_names).write(self._output_dir)

    def _as_dataset(self, *args: Any, **kwargs: Any) -> Dataset:
        provenance = replace(self.provenance(streaming=False), leases=(cache.Lease(self._output_dir),))
        return traced(self.opened(super()._as_dataset(*args, **kwargs)), provenance)

    def _as_streaming_dataset_single(self, splits_generator: SplitGenerator, **kwargs: Any) -> IterableDataset:
        stream = traced(
            super()._as_streaming_dataset_single(splits_generator, **kwargs), self.provenance(streaming=True)
        )
        absent = self.absent_columns(splits_generator.name)
        return stream.select_columns([name for name in stream.features if name not in absent]) if absent else stream


def _extend_for_streaming(builder: Any, extend: Any = datasets.builder.extend_dataset_builder_for_streaming) -> None:
    """Our builders open URLs themselves, so `datasets` need not replace `open` and `os` in their modules.

    To do so, datasets 3.6 writes a lock file beside the installed package, which fails where that is read-only.
    """
    if not isinstance(builder, FileBuilder):
        extend(builder)


datasets.builder.extend_dataset_builder_for_streaming = _extend_for_streaming


def traced(dataset: Any, provenance: Provenance) -> Any:
    """Give a dataset or a stream a new provenance, in place."""
    dataset._info = TracedInfo(**vars(dataset.info) | {"provenance": provenance})
    return dataset


def without_null_label(dataset: Dataset) -> Dataset:
    if "label" in dataset.column_names and 0 < len(dataset.data) == dataset.data.column("label").null_count:
        return dataset.remove_columns("label")
    return dataset
