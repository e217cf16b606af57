"""Loads an export as a format's files are loaded: into a checked cache, or as a stream."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import xxhash
from datasets import DatasetInfo, __version__
from datasets.packaged_modules.parquet.parquet import ParquetConfig

from loading_scripts.core.provenance import traced
from loading_scripts.core.unlabelled import as_loaded
from loading_scripts.files.data_files import Shard
from loading_scripts.pipeline.cache import Cached, write_splits
from loading_scripts.pipeline.cache_folder import built
from loading_scripts.pipeline.streams import streams_of
from padloom.sharing.reopen import Stored

OWN_OPTIONS = ("cache_dir", "token", "storage_options", "revision", "keep_in_memory", "verification_mode")
"""With any other, such as `columns` or `filters`, `datasets` reads the export."""


def cached_export(stored: Stored, num_proc: int, *, afresh: bool) -> Cached:
    def write(folder: Path) -> dict[str, Any]:
        shards = _shards(stored)
        write_splits(folder, _info(stored), list(shards), partial(_tables, stored), shards, num_proc)
        return {"format": "export", "sources": [shard.file.name for own in shards.values() for shard in own]}

    key = xxhash.xxh3_128_hexdigest(__version__.encode() + stored.manifest.dumps())
    lease, _ = built(stored.cache / "export" / f"default-{key}", write, afresh=afresh)
    stored.provenance.warn()
    return Cached(lease, stored.provenance, drops_null_label=bool(stored.manifest.report))


def streamed_export(stored: Stored, split: Any) -> Any:
    """Its manifest vouches for the files, so none is opened before its rows are needed."""
    stored.provenance.warn()
    unlabelled = stored.manifest.unlabelled_splits
    return streams_of(partial(_tables, stored), _shards(stored), _info(stored), stored.provenance, unlabelled, split)


def _info(stored: Stored) -> DatasetInfo:
    return DatasetInfo(description=stored.manifest.stamp, features=stored.manifest.load_features())


def _shards(stored: Stored) -> dict[str, list[Shard]]:
    manifest = stored.manifest
    return {split: [Shard(stored.file(name), split) for name in manifest.shards(split)] for split in manifest.splits}


def _tables(stored: Stored, shards: list[Shard], _: object) -> Iterator[tuple[str, pa.Table]]:
    return ((shard.split, table) for shard in shards for table in stored.tables(shard.file))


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
    is_unlabelled = str(loaded.split) in stored.manifest.unlabelled_splits
    return traced(as_loaded(loaded, is_unlabelled=True) if is_unlabelled else loaded, stored.provenance)
