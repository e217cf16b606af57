"""The base of every loading script.

`datasets` replaces `open`, `os` and `glob` in a builder's module, so files are handled in other modules.
"""

import tempfile
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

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

from loading_scripts.core import ledger
from loading_scripts.core.arrays import joined
from loading_scripts.core.cache_key import cache_key
from loading_scripts.core.config import FileConfig
from loading_scripts.core.digests import changed, file_digest, stamp, unchanging, version
from loading_scripts.core.discovery import DataFiles, Finder, Pattern
from loading_scripts.core.errors import FormatError, listed, shown
from loading_scripts.core.files import DataFile, Shard
from loading_scripts.core.labels import without_null_label
from loading_scripts.core.origins import without_origins
from loading_scripts.core.report import (
    TOKENS,
    UNKNOWN,
    Build,
    BuildInfo,
    Report,
    SplitReport,
    plain_option,
    warn_of_losses,
)
from loading_scripts.text.encoder import Encoder
from loading_scripts.text.unknown_tokens import MOST_UNKNOWN, refuse_unknown

SMALLEST_SHARD = 1 << 16
TRIED_TOKENS = 20_000
CACHED_TABLE_BYTES = 4 << 20


class FileBuilder(ArrowBasedBuilder, GeneratorBasedBuilder):
    """Turns files into a typed Arrow cache, or into a stream of the same rows.

    A script sets `BUILDER_CONFIG_CLASS` and defines `_info` and `tables`. A load then runs:

    1. `find_files` lists each split's files.
    2. The cache is looked up by a key over their contents, the options and the code. A stream has no key.
    3. `survey` learns what the schema depends on, such as the labels.
    4. `divide` shares big files among the processes.
    5. `tables` makes the rows of each shard, and the cache takes them as they are.
    """

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = FileConfig
    CONFIG_NAMES: ClassVar[Sequence[str]] = ("default",)
    SUFFIXES: ClassVar[Sequence[str] | None] = None
    """The extensions of the files to take from a folder; `None` takes all."""

    DEFAULT_WRITER_BATCH_SIZE = 1 << 20
    """More rows than a table has. By default, `datasets` would cut each into pieces of 1,000."""

    _surveyed = False
    _counts: dict[str, dict[str, int]]
    _stamps: Mapping[DataFile, str] = {}

    def __init__(self, *, data_files: DataFiles | None = None, data_dir: Pattern | None = None, **kwargs: Any) -> None:
        # The stock constructor never sees the files: it would look for them beside the script.
        self.data_files, self.data_dir = data_files, data_dir
        self.notes: list[str] = []
        """Findings of `survey`, for the report."""
        super().__init__(**kwargs)
        if self.encoder:  # It has its own copy of the tokenizer. The caller's need not travel to every worker.
            self.config.tokenizer = self.config_kwargs["tokenizer"] = plain_option(self.config.tokenizer)

    @cached_property
    def finder(self) -> Finder:
        token = {} if self.token is None else {"hf": {"token": self.token}}
        return Finder(self.SUFFIXES, self.config.encoding, token | self.storage_options)

    @cached_property
    def files(self) -> dict[str, list[DataFile]]:
        return self.find_files()

    # What a script defines or may override.

    @abstractmethod
    def tables(self, shard: Shard, counts: Counter[str]) -> Iterator[pa.Table]:
        """Yield a shard's rows. Add the records `read` to `counts`, and any that were cut or left out."""

    def all_tables(self, shards: list[Shard], counts: Counter[str]) -> Iterator[pa.Table]:
        """The rows of one process's shards. A format of small files overrides this, to work on many at once."""
        return (table for shard in shards for table in self.tables(shard, counts))

    def find_files(self) -> dict[str, list[DataFile]]:
        return self.finder.find(self.data_files, self.data_dir)

    def survey(self, shards: list[Shard], *, streaming: bool) -> None:
        """Look at the data before any row is made. `_info` is asked again afterwards."""

    def shards(self, split: str) -> list[Shard]:
        return [Shard(file, split) for file in self.files[split]]

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        """Cut a whole file into shards of about `step` bytes."""
        return shard.cut(shard.file.line_starts(step))

    def absent_columns(self, split: str) -> list[str]:
        """The columns that hold only nulls in a split, and that its stream goes without."""
        return []

    def make_encoder(self) -> Encoder | None:
        spec = getattr(self.config, "tokenizer", None)
        return None if spec is None else Encoder(spec)

    @cached_property
    def encoder(self) -> Encoder | None:
        return self.make_encoder()

    # Options and the cache key.

    def _create_builder_config(
        self, config_name: str | None = None, custom_features: Any = None, config_id: Any = None, **options: Any
    ) -> tuple[FileConfig, str]:
        name = config_name or self.CONFIG_NAMES[0]
        if name not in self.CONFIG_NAMES:
            raise ValueError(f"{self.name} has no config {shown(name)}. It has {listed(self.CONFIG_NAMES)}.")
        if custom_features is not None:
            raise ValueError(f"{self.name} sets its own features. Load it, then call .cast(features).")
        self.BUILDER_CONFIG_CLASS.refuse_unknown(self.name, options)
        return self.BUILDER_CONFIG_CLASS(name=name, **options), name

    def download_and_prepare(self, *args: Any, download_mode: Any = None, **kwargs: Any) -> None:
        forced = download_mode is not None and DownloadMode(download_mode) == DownloadMode.FORCE_REDOWNLOAD
        self._versions = self.file_versions()
        self.config_id = f"{self.config.name}-{self.cache_key(self.contents(forced=forced))}"
        self._cache_dir = self._output_dir = self._build_cache_dir()
        ledger.clear_unless_whole(self._cache_dir)
        super().download_and_prepare(*args, download_mode=download_mode, **kwargs)
        self.build(streaming=False).report.warn()

    def contents(self, *, forced: bool) -> object:
        """What stands for the files in the cache key."""
        memo_dir = ledger.memo_dir(self._cache_dir_root)
        return self.by_split({file: file_digest(file, memo_dir, trust_memo=not forced) for file in self._all_files})

    def by_split(self, digests: dict[DataFile, str]) -> object:
        splits = sorted(self.files.items())
        return {split: [(file.suffix, file.gzipped, digests[file]) for file in files] for split, files in splits}

    def cache_key(self, contents: object) -> str:
        return cache_key(type(self), self.key_contents(), contents)

    def key_contents(self) -> dict[str, object]:
        """All that decides the rows, apart from the files' bytes and the code."""
        # For text files, UTF-8 is the default.
        encoding = None if self.config.encoding == "utf-8" else self.config.encoding
        return self.config.options() | {"tokenizer": self.encoder and self.encoder.digest(), "encoding": encoding}

    @property
    def _all_files(self) -> list[DataFile]:
        return list(dict.fromkeys(chain.from_iterable(self.files.values())))

    def file_versions(self, *, quick: bool = False) -> dict[DataFile, str]:
        """A `quick` one never reads the file."""
        memo_dir = ledger.memo_dir(self._cache_dir_root)
        return {file: stamp(file) if quick else version(file, memo_dir) for file in self._all_files}

    def refuse_changed(self, before: dict[DataFile, str]) -> None:
        for file, now in self.file_versions().items():
            if now != before[file]:
                raise changed(file)

    # Building.

    def _make_split_generators_kwargs(self, prepare_split_kwargs: dict[str, Any]) -> dict[str, Any]:
        return {"num_proc": prepare_split_kwargs.get("num_proc") or 1}

    def _split_generators(self, dl_manager: Any, num_proc: int = 1) -> list[SplitGenerator]:
        streaming = isinstance(dl_manager, StreamingDownloadManager)
        self._stamps = self.file_versions(quick=True) if streaming else {}
        splits = self.survey_all(streaming=streaming)
        if streaming:
            self._counts = {}
            splits = {split: shards for split, shards in splits.items() if self.tried(shards)}
            if not splits:
                raise self.no_rows()
            self.build(streaming=True).report.warn()
        elif num_proc > 1:
            for split, shards in splits.items():
                step = max(sum(shard.file.size for shard in shards) // num_proc, SMALLEST_SHARD)
                splits[split] = self.divided(shards, step)
        return [SplitGenerator(split, gen_kwargs={"shards": shards}) for split, shards in splits.items()]

    def survey_all(self, *, streaming: bool) -> dict[str, list[Shard]]:
        splits = {split: self.shards(split) for split in self.files}
        for file in self._all_files:
            file.refuse_lfs_pointer()
        self.survey(list(chain.from_iterable(splits.values())), streaming=streaming)
        self.info.features, self._surveyed = self._info().features, True
        return splits

    def divided(self, shards: list[Shard], step: int) -> list[Shard]:
        parts: list[Shard] = []
        for shard in shards:
            parts += self.divide(shard, step) if shard.file.divisible and shard.file.size > step else [shard]
        return parts

    def tried(self, shards: list[Shard]) -> bool:
        """Read the start of a stream, to check that its tokenizer fits. Returns whether it has any row."""
        counts: Counter[str] = Counter()
        has_rows = False
        try:
            for _ in self.stored_tables(shards, counts):
                has_rows = True
                if not 0 < counts[TOKENS] < TRIED_TOKENS:
                    break
        except FormatError:
            return True  # The stream raises it when it gets there.
        self._counts[shards[0].split] = {name: counts[name] for name in (TOKENS, UNKNOWN)}
        self.check_counts(shards[0].split, counts)
        return has_rows

    def check_counts(self, split: str, counts: Mapping[str, int]) -> None:
        if self.encoder:
            refuse_unknown(
                counts,
                getattr(self.config, "max_unknown_share", MOST_UNKNOWN),
                [file.name for file in self.files[split]],
            )

    def no_rows(self) -> FormatError:
        names = [file.name for file in self._all_files]
        return FormatError(f"There are no rows in {listed(names)}. Check that these are the right files.")

    def stored_tables(self, shards: list[Shard], counts: Counter[str]) -> Iterator[pa.Table]:
        return map(without_origins, filter(len, self.all_tables(shards, counts)))

    def _generate_tables(self, shards: list[Shard], tally_dir: str | None = None) -> Iterator[tuple[int, pa.Table]]:
        counts: Counter[str] = Counter(read=0)
        tables = self.stored_tables(shards, counts)
        if not tally_dir:
            files = [part.file for shard in shards for part in (shard, shard.partner) if part]
            tables = unchanging(tables, {file: self._stamps[file] for file in files if file in self._stamps})
        # A stream yields rows as soon as it has them. An open cache costs memory for each of its tables.
        yield from enumerate(joined(tables, CACHED_TABLE_BYTES) if tally_dir else tables)
        if tally_dir:
            ledger.leave_tally(tally_dir, counts)
        else:
            warn_of_losses(counts)

    def _generate_examples(self, shards: list[Shard]) -> Iterator[tuple[str, dict[str, Any]]]:
        for key, table in self._generate_tables(shards):
            for number, row in enumerate(table.to_pylist()):
                yield f"{key}_{number}", row

    def _download_and_prepare(self, dl_manager: Any, verification_mode: Any, **kwargs: Any) -> None:
        self._counts = {}
        self.info.splits = None
        try:
            super()._download_and_prepare(dl_manager, verification_mode, **kwargs)
        except OSError as error:
            # `datasets` calls every such error, a full disk too, a missing data file.
            raise (error.__context__ if str(error).startswith("Cannot find data file") else None) or error from None
        for split in [name for name, info in self.info.splits.items() if not info.num_examples]:
            del self.info.splits[split]
        if not self.info.splits:
            raise self.no_rows()
        self.refuse_changed(self._versions)

    def _save_info(self) -> None:
        super()._save_info()
        ledger.write(self._output_dir, self._counts, self.notes, self.encoder)

    def _prepare_split(self, split_generator: SplitGenerator, num_proc: int | None = None, **kwargs: Any) -> None:
        kwargs.pop("check_duplicate_keys", None)  # datasets 3.6 passes it for row-by-row builders.
        jobs = min(num_proc or 1, len(split_generator.gen_kwargs["shards"]))
        with tempfile.TemporaryDirectory() as tally_dir:
            split_generator.gen_kwargs["tally_dir"] = tally_dir
            super()._prepare_split(split_generator, num_proc=jobs, **kwargs)
            rows = split_generator.split_info.num_examples
            self._counts[split_generator.name] = {"read": 0, "rows": rows} | ledger.sum_tallies(tally_dir)
        self.check_counts(split_generator.name, self._counts[split_generator.name])

    def _prepare_split_single(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        try:
            yield from super()._prepare_split_single(*args, **kwargs)
        except DatasetGenerationError as error:
            # Unwrap it here, in the worker: the cause does not survive the way to the main process.
            cause = error.__cause__ or error
        else:
            return
        raise cause

    # Opening.

    def _as_dataset(self, *args: Any, **kwargs: Any) -> Dataset:
        dataset = without_null_label(super()._as_dataset(*args, **kwargs))
        dataset._info = BuildInfo(build=self.build(streaming=False), **vars(dataset.info))
        return dataset

    def _as_streaming_dataset_single(self, splits_generator: SplitGenerator, **kwargs: Any) -> IterableDataset:
        stream = super()._as_streaming_dataset_single(splits_generator, **kwargs)
        stream._info = BuildInfo(build=self.build(streaming=True), **vars(stream.info))
        absent = self.absent_columns(splits_generator.name)
        return stream.remove_columns(absent) if absent else stream

    def read_again(self, split: str) -> Iterator[tuple[Shard, pa.Table]]:
        """A split's tables with their origins, made anew from the files."""
        if not self._surveyed:
            self.survey_all(streaming=False)
        for shard in self.shards(split):
            for table in self.tables(shard, Counter()):
                yield shard, table

    def build(self, *, streaming: bool) -> Build:
        if streaming:
            return Build(self.report(self._counts, self.notes), self.encoder and self.encoder.tokenizer)
        counts, notes, tokenizer = ledger.read(self._output_dir)
        return Build(self.report(counts, notes), tokenizer, self)

    def report(self, counts: dict[str, dict[str, int]], notes: list[str]) -> Report:
        """The stored counts under today's file names: the cache serves a file wherever it has moved."""
        splits = {
            split: SplitReport.of([file.name for file in files], counts.get(split, {}))
            for split, files in self.files.items()
        }
        options = {name: plain_option(value) for name, value in self.config.options().items()}
        return Report(self.name, options, splits, self.finder.left_out, notes)
