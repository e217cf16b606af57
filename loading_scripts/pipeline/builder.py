"""The bases of all loading scripts: builders of `datasets` that hold a pipeline."""

import inspect
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa
from datasets import DatasetInfo, DownloadMode, GeneratorBasedBuilder, SplitGenerator

from loading_scripts.core.config import FileConfig
from loading_scripts.core.counts import Counts
from loading_scripts.core.options import TokenizingConfig
from loading_scripts.core.private_api import spare_modules_of
from loading_scripts.core.report import plain_option
from loading_scripts.fields.field import Field
from loading_scripts.fields.further import FurtherKeys
from loading_scripts.fields.kept import KeptField
from loading_scripts.fields.ready import ReadyField, ReadyFiles
from loading_scripts.files.data_files import Shard
from loading_scripts.files.discovery import DataFiles, Pattern
from loading_scripts.files.errors import listed, shown
from loading_scripts.files.source import Source
from loading_scripts.pipeline.cache import Cached, cached
from loading_scripts.pipeline.cache_folder import cache_root
from loading_scripts.pipeline.steps import Pipeline
from loading_scripts.pipeline.streams import streamed
from loading_scripts.tokens.encoder import Encoder


class FileBuilder(GeneratorBasedBuilder):
    """Turns files into a typed Arrow cache, or into a stream of the same rows.

    A script whose files are not records sets `BUILDER_CONFIG_CLASS`, and defines `_info` and `tables`.
    """

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = FileConfig
    CONFIG_NAMES: ClassVar[Sequence[str]] = ("default",)
    SOURCE: ClassVar[type[Source]] = ReadyFiles
    config: Any
    _cached: Cached | None = None

    def __init__(
        self,
        *,
        data_files: DataFiles | None = None,
        data_dir: Pattern | None = None,
        records: Any = None,
        format_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.format_name = format_name or self.__module__.rpartition(".")[2]
        if (name := kwargs.get("config_name") or self.CONFIG_NAMES[0]) not in self.CONFIG_NAMES:
            raise ValueError(f"{self.format_name} has no config {shown(name)}. It has {listed(self.CONFIG_NAMES)}.")
        if kwargs.get("features") is not None:
            raise ValueError(f"{self.format_name} sets its own features. Load it, then call .cast(features).")
        stock = inspect.signature(GeneratorBasedBuilder.__init__).parameters
        self.BUILDER_CONFIG_CLASS.refuse_unknown(self.format_name, (key for key in kwargs if key not in stock))
        spare_modules_of(FileBuilder)
        # The stock constructor never sees the files: it would look for them beside the script.
        super().__init__(**kwargs | {"config_name": name, "info": DatasetInfo()})
        token = {} if self.token is None else {"hf": {"token": self.token}}
        self.source = self.SOURCE(self.config, data_files, data_dir, records, token | self.storage_options)
        self.source.hub_options = {"token": self.token, "cache_dir": kwargs.get("cache_dir")}
        self.cache_root = cache_root(kwargs.get("cache_dir"))
        self.pipeline = self.make_pipeline()
        self.info.features = self.pipeline.features

    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        """Yield a shard's rows, and add to `counts.losses` what was cut or left out."""
        raise NotImplementedError

    def make_pipeline(self) -> Pipeline:
        if not self.source.has_files:
            raise ValueError(f"{self.format_name} is not made of records, so it needs data_files= or data_dir=.")
        self.source.tables = self.tables  # type: ignore[attr-defined]
        return Pipeline(self.format_name, self.config, self.source, [ReadyField(self._info())], None, type(self))

    def download_and_prepare(
        self, output_dir: Any = None, *, download_mode: Any = None, num_proc: int | None = None, **options: Any
    ) -> None:
        """With an `output_dir`, `datasets` writes the rows there, one by one."""
        if output_dir is not None:
            super().download_and_prepare(output_dir, download_mode=download_mode, num_proc=num_proc, **options)
            return
        afresh = download_mode is not None and DownloadMode(download_mode) != DownloadMode.REUSE_DATASET_IF_EXISTS
        self._cached = cached(self.pipeline, self.cache_root, num_proc or 1, afresh=afresh)
        self.info = self._cached.info

    def as_dataset(self, split: Any = None, *, in_memory: bool = False, **options: Any) -> Any:
        return self._cached.open(split, in_memory) if self._cached else super().as_dataset(split, in_memory=in_memory)

    def as_streaming_dataset(self, split: Any = None, base_path: str | None = None) -> Any:
        self.source.hub_options["streaming"] = True
        return streamed(self.pipeline, split)

    def _split_generators(self, dl_manager: Any) -> list[SplitGenerator]:
        self.pipeline.survey()
        self.info.features = self.pipeline.features
        return [SplitGenerator(split, {"shards": own, "split": split}) for split, own in self.pipeline.splits.items()]

    def _generate_examples(self, shards: list[Shard], split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        tables = self.pipeline.tables(shards, defaultdict(Counts), split)
        return enumerate(row for _, table in tables for row in table.to_pylist())


class RecordBuilder(FileBuilder):
    """A script names its fields in `make_fields`. Readers, kept columns and hold-outs come with the pipeline."""

    SOURCE: ClassVar[type[Source]] = Source
    BATCH_KEYS: ClassVar[Sequence[str]] = ("input_ids", "token_type_ids", "attention_mask", "label", "labels")
    """The columns that the format's collator would take for its own."""

    @abstractmethod
    def make_fields(self) -> list[Field]:
        """The main field, which every record has, and any others."""

    def make_encoder(self) -> Encoder | None:
        spec = getattr(self.config, "tokenizer", None)
        return None if spec is None else Encoder(spec)

    @cached_property
    def encoder(self) -> Encoder | None:
        """It has a copy of the tokenizer, which counts in the cache key and is kept beside the rows."""
        return self.make_encoder()

    def needed_encoder(self) -> Encoder:
        if self.encoder is None:
            raise ValueError(f"{self.format_name} stores token ids, so it needs tokenizer=.")
        return self.encoder

    def make_pipeline(self) -> Pipeline:
        if isinstance(self.config, TokenizingConfig):
            self.config.settle_lengths(self.encoder)
        fields, kept = self.make_fields(), self.config.keep_columns or []
        names = {*self.BATCH_KEYS, *(name for field in fields for name in field.features)}
        if taken := [name for name in kept if name in names]:
            raise ValueError(f"keep_columns cannot hold {listed(taken)}: padloom uses that name itself.")
        if self.encoder:  # The caller's tokenizer need not travel to every worker.
            self.config.tokenizer = plain_option(self.config.tokenizer)
        return self.pipeline_of([*fields, KeptField(kept)] if kept else fields, self.encoder)

    def pipeline_of(self, fields: list[Field], encoder: Encoder | None) -> Pipeline:
        fields = [*fields, FurtherKeys(fields, self.config.group_key)]
        return Pipeline(self.format_name, self.config, self.source, fields, encoder, type(self))

    def _info(self) -> DatasetInfo:
        return DatasetInfo(features=self.pipeline.features)
