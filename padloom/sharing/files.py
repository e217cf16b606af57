"""Writes the files of one version of an export."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from datasets import Features
from datasets.table import table_cast
from datasets.utils import tqdm

from loading_scripts.core.arrays import joined
from loading_scripts.text.tokenizers import Tokenizer, save_exactly
from padloom.builds import build_of, tokenizer_of
from padloom.lengths import row_lengths, tables_of
from padloom.sharing.blocks import digests_of
from padloom.sharing.record import DATA, TOKENIZER, Figures, Record

ROW_GROUP_BYTES = 16 << 20
SHARD_BYTES = 500 << 20
SHARDS_PER_FOLDER = 1000
PRIVATE_SETTING = re.compile(r".*(_file|_path|_dir|_folder)|token|use_auth_token|proxies|is_local|local_files_only")


def write_version(dataset: Any, folder: Path) -> Record:
    """Fill an empty folder with all but the record, whose `folder` is a digest: no cache takes it for an older one."""
    build = build_of(dataset)
    splits = splits_of(dataset)
    features = _common_features(splits)
    figures: dict[str, Figures] = {}
    for name, split in splits.items():
        tables = _with_progress(split, name)
        for number in count():
            if (first := next(tables, None)) is None:
                break
            with parquet_writer(folder / shard_name(name, number), features) as writer:
                shard = write_rows(_up_to(SHARD_BYTES, chain([first], tables)), features, writer)
            figures[name] = figures.get(name, Figures()) + shard
    if not figures:
        raise ValueError("The dataset has no rows, so there is nothing to export.")
    if build.tokenizer is not None:
        write_tokenizer(tokenizer_of(dataset), folder / TOKENIZER)

    record = Record.of(build.report, features, figures)
    record.files = files_in(folder)
    record.digests = {name: digests_of(folder / name) for name in record.files}
    record.folder = f"{DATA}/{xxhash.xxh3_64_hexdigest(record.dumps())}"
    return record


def splits_of(dataset: Any) -> dict[str, Any]:
    return dict(dataset) if isinstance(dataset, Mapping) else {_split_name(dataset): dataset}


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def shard_name(split: str, number: int) -> str:
    """A folder on the Hub holds 10,000 files, so later shards go into subfolders."""
    subfolder = f"{split}-{number // SHARDS_PER_FOLDER:04}/" if number >= SHARDS_PER_FOLDER else ""
    return f"{subfolder}{split}-{number:07}.parquet"


def parquet_writer(path: Path, features: Features) -> pq.ParquetWriter:
    path.parent.mkdir(parents=True, exist_ok=True)
    info = json.loads(features.arrow_schema.metadata[b"huggingface"], object_hook=_as_sequence)
    schema = features.arrow_schema.with_metadata({"huggingface": json.dumps(info)})
    return pq.ParquetWriter(path, schema, write_page_checksum=True)


def _as_sequence(feature: dict[str, Any]) -> Any:
    """A `List` as every release of `datasets` reads it."""
    if feature.get("_type") != "List":
        return feature
    of_records = isinstance(feature["feature"], dict) and "_type" not in feature["feature"]
    return [feature["feature"]] if of_records else feature | {"_type": "Sequence"}


def write_rows(tables: Iterable[pa.Table], features: Features, writer: pq.ParquetWriter) -> Figures:
    figures, schema = Figures(), features.arrow_schema
    for table in joined(tables, ROW_GROUP_BYTES):
        if "label" in features and "label" not in table.column_names:
            table = table.append_column("label", pa.nulls(len(table), schema.field("label").type))
        writer.write_table(table_cast(table.select(schema.names), schema))
        lengths = row_lengths(table)
        labelled = len(table) - table["label"].null_count if "label" in features else 0
        figures += Figures(
            len(table), table.nbytes, labelled, int(lengths.min()), int(lengths.max()), int(lengths.sum())
        )
    return figures


def write_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    """Without the settings that say where it was loaded from, and with which credentials."""
    save_exactly(tokenizer, folder)
    path = folder / "tokenizer_config.json"
    settings = {
        key: value for key, value in json.loads(path.read_bytes()).items() if not PRIVATE_SETTING.fullmatch(key)
    }
    path.write_text(json.dumps(settings, indent=1, sort_keys=True))


def _with_progress(split: Any, name: str) -> Iterator[pa.Table]:
    with tqdm(desc=f"Writing {name}", total=getattr(split, "num_rows", None), unit=" rows", delay=1) as progress:
        for table in filter(len, tables_of(split)):
            yield table
            progress.update(len(table))


def _up_to(size: int, tables: Iterable[pa.Table]) -> Iterable[pa.Table]:
    for table in tables:
        yield table
        if (size := size - table.nbytes) <= 0:
            return


def _split_name(dataset: Any) -> str:
    name = str(dataset.split or "train").partition("[")[0]
    return name if re.fullmatch(r"\w+", name) else "train"


def _common_features(splits: dict[str, Any]) -> Features:
    """All splits must have the same columns. One without labels gets a null `label`."""
    if not all(re.fullmatch(r"\w+", name) and name != "all" for name in splits):
        raise ValueError("A split's name may hold only letters, digits and underscores. Rename the splits.")
    if any(split.features is None for split in splits.values()):
        raise ValueError("This stream has lost its features. Pass features= to its map.")
    features = max((split.features for split in splits.values()), key=len)
    for name, split in splits.items():
        if (
            dict(split.features) | {"label": split.features.get("label", features.get("label"))}
            != {"label": None} | features
        ):
            raise ValueError(f"The columns of {name} differ from another split's. Change all splits in the same way.")
    return features
