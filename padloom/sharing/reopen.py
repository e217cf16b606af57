"""Gives a dataset that `datasets` has loaded from an export what it had when it was exported."""

import os
from pathlib import Path
from typing import Any

import datasets
import xxhash
from huggingface_hub import hf_hub_download

from loading_scripts.core.atomic import replacing
from loading_scripts.core.report import Build, BuildInfo
from padloom.sharing.folder import Folder
from padloom.sharing.record import RECORD, TOKENIZER, Record, stamped_folder


def reopened(loaded: Any, source: str, options: dict[str, Any]) -> Any:
    """With its report and tokenizer, and without a `label` that was only added for the export."""
    if isinstance(loaded, list):
        return [reopened(split, source, options) for split in loaded]
    if isinstance(loaded, dict):
        return type(loaded)({name: reopened(split, source, options) for name, split in loaded.items()})
    if (version := stamped_folder(loaded.info.description)) is None:
        return loaded

    # A copy in the cache outlives the next export to that place, and serves offline.
    cache = Path(options.get("cache_dir") or datasets.config.HF_DATASETS_CACHE).expanduser().absolute()
    kept = cache / "padloom-exports" / xxhash.xxh3_64_hexdigest(os.fsencode(f"{source}/{version}"))

    def fetch(name: str) -> Path:
        if not (kept / name).exists():
            with replacing(kept / name) as draft:
                draft.write_bytes(_read(source, f"{version}/{name}", options))
        return kept / name

    record = Record.loads(fetch(RECORD).read_bytes())
    tokenizer = [fetch(name) for name in record.files if name.startswith(f"{TOKENIZER}/")]
    build = Build(record.load_report(), kept / TOKENIZER if tokenizer else None)
    loaded._info = BuildInfo(build=build, **vars(loaded.info))
    figures = record.splits.get(str(loaded.split))
    unlabelled = figures and not figures.labelled and "label" in (loaded.column_names or ())
    return loaded.remove_columns("label") if unlabelled else loaded


def _read(source: str, path: str, options: dict[str, Any]) -> bytes:
    if os.path.isdir(source) or "://" in source:
        folder = Folder.at(source, options.get("storage_options"))
        return folder.fs.cat_file(f"{folder.root}/{path}")
    settings: dict[str, Any] = {name: options.get(name) for name in ("revision", "token")}
    return Path(hf_hub_download(source, path, repo_type="dataset", **settings)).read_bytes()
