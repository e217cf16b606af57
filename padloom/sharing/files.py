"""Writes the files of one version of an export."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from datasets import Features
from datasets.table import embed_table_storage, table_cast
from datasets.utils import tqdm

from loading_scripts.core.arrays import joined
from loading_scripts.core.provenance import Provenance
from loading_scripts.core.unlabelled import as_stored
from loading_scripts.tokens.tokenizers import Tokenizer, TokenizerSpec, load_tokenizer, save_exactly
from padloom.fetch.tables import row_lengths, tables_of
from padloom.formats.format import Format
from padloom.formats.provenance import UnknownTokenizer, format_of, tokenizer_of
from padloom.sharing.blocks import digests_of
from padloom.sharing.manifest import DATA, STAMP, TOKENIZER, Figures, Manifest

ROW_GROUP_BYTES = 16 << 20
SHARD_BYTES = 500 << 20
SHARDS_PER_FOLDER = 1000
SPLIT_NAME = re.compile(r"\w+(\.\w+)*")
ABOUT = ("description", "citation", "homepage", "license")
PRIVATE_SETTING = re.compile(r".*(_file|_path|_dir|_folder)|token|use_auth_token|proxies|is_local|local_files_only")


def write_version(dataset: Any, folder: Path, tokenizer: TokenizerSpec | None) -> Manifest:
    """Fill an empty folder with all but the manifest, whose `folder` is a digest: no cache takes it for another."""
    splits = splits_of(dataset)
    features, any_split = _common_features(splits), next(iter(splits.values()))
    format, tokenizer = (
        format_of(any_split),
        _tokenizer(splits, features) if tokenizer is None else load_tokenizer(tokenizer),
    )
    figures: dict[str, Figures] = {}
    for name, split in splits.items():
        tables = _with_progress(split, name)
        for number in count():
            if (first := next(tables, None)) is None:
                break
            with parquet_writer(folder / shard_name(name, number), features) as writer:
                shard = write_rows(_up_to(SHARD_BYTES, chain([first], tables)), features, format, writer)
            figures[name] = figures.get(name, Figures()) + shard
    if not figures:
        raise ValueError("The dataset has no rows, so there is nothing to export.")
    if tokenizer is not None:
        write_tokenizer(tokenizer, folder / TOKENIZER)

    manifest = Manifest.of(format, Provenance.of(splits).report, features, figures)
    manifest.about = {key: text for key in ABOUT if (text := getattr(any_split.info, key)) and not STAMP.search(text)}
    manifest.files = files_in(folder)
    manifest.digests = {name: digests_of(folder / name) for name in manifest.files}
    manifest.folder = f"{DATA}/{xxhash.xxh3_64_hexdigest(manifest.dumps())}"
    return manifest


def _tokenizer(splits: dict[str, Any], features: Features) -> Tokenizer | None:
    """Rows that never had a tokenizer that padloom knew, or have no ids left, go without one."""
    try:
        return tokenizer_of(splits)
    except UnknownTokenizer as error:
        had_one = any(build.tokenizer is not None for build in Provenance.of(splits).builds)
        if had_one and any(name.endswith("_ids") and name != "token_type_ids" for name in features):
            raise UnknownTokenizer(f"{error} Pass the one that belongs with them as tokenizer=.") from None
    return None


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


def write_rows(tables: Iterable[pa.Table], features: Features, format: Format, writer: pq.ParquetWriter) -> Figures:
    figures, schema, length = Figures(), features.arrow_schema, format.length(features)
    for table in joined(tables, ROW_GROUP_BYTES):
        table = as_stored(table, features)
        # A column of images or audio may hold only the paths of local files.
        writer.write_table(embed_table_storage(table_cast(table.select(schema.names), schema)))
        lengths = row_lengths(table, length.columns) if length else np.zeros(1)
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
    return name if SPLIT_NAME.fullmatch(name) else "train"


def _common_features(splits: dict[str, Any]) -> Features:
    """All splits must have the same columns. One without labels gets a null `label`."""
    if not all(SPLIT_NAME.fullmatch(name) and name != "all" for name in splits):
        raise ValueError("A split's name may hold only letters, digits, dots and underscores. Rename the splits.")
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
