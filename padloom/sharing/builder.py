"""Loads an export as a format's files are loaded: into a checked cache, or as a stream."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import pyarrow as pa
import pyarrow.dataset
from datasets import Dataset, DatasetInfo
from datasets.packaged_modules.parquet.parquet import ParquetConfig

from loading_scripts.core.builder import FileBuilder, traced
from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Provenance
from loading_scripts.files.data_files import DataFile, Shard
from padloom.sharing.reopen import Stored

OWN_OPTIONS = ("cache_dir", "token", "storage_options", "revision", "keep_in_memory", "verification_mode")
"""With any other, such as `columns` or `filters`, `datasets` reads the export."""


class Export(FileBuilder):
    """Its manifest vouches for the files, so none is opened before its rows are needed."""

    def __init__(self, stored: Stored, **kwargs: Any) -> None:
        self.stored = stored
        super().__init__(**kwargs)

    def _info(self) -> DatasetInfo:
        return DatasetInfo(description=self.stored.manifest.stamp, features=self.stored.manifest.load_features())

    def find_files(self) -> dict[str, list[DataFile]]:
        manifest = self.stored.manifest
        return {split: list(map(self.stored.file, manifest.shards(split))) for split in manifest.splits}

    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        return self.stored.tables(shard.file)

    def absent_columns(self, split: str) -> list[str]:
        return self.stored.manifest.absent_columns(split)

    def contents(self, *, forced: bool) -> object:
        return self.stored.manifest.dumps()

    def file_versions(self, *, quick: bool = False) -> dict[DataFile, str]:
        return {}

    def survey_all(self, *, streaming: bool) -> dict[str, list[Shard]]:
        return {split: self.shards(split) for split in self.files}

    def divided(self, shards: list[Shard], step: int) -> list[Shard]:
        return shards

    def tried(self, shards: list[Shard]) -> Counts:
        return Counts()

    def opened(self, dataset: Dataset) -> Dataset:
        return super().opened(dataset) if self.stored.manifest.report else dataset

    def provenance(self, *, streaming: bool) -> Provenance:
        return self.stored.provenance


def checksum_options() -> dict[str, Any]:
    """Has `datasets` verify Parquet's page checksums, if its release can."""
    known = any(field.name == "fragment_scan_options" for field in fields(ParquetConfig))
    options = pyarrow.dataset.ParquetFragmentScanOptions(page_checksum_verification=True)
    return {"fragment_scan_options": options} if known else {}


def with_provenance(loaded: Any, stored: Stored) -> Any:
    """What `datasets` read of an export, with its report and tokenizer, and without a `label` of only nulls."""
    if isinstance(loaded, list):
        return [with_provenance(split, stored) for split in loaded]
    if isinstance(loaded, dict):
        return type(loaded)({name: with_provenance(split, stored) for name, split in loaded.items()})
    loaded = traced(loaded, stored.provenance)
    absent = set(stored.manifest.absent_columns(str(loaded.split))).intersection(loaded.column_names or ())
    return loaded.remove_columns(list(absent)) if absent else loaded
