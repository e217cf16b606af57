"""`load_dataset`: one call for our formats, anyone's local script, and whatever `datasets` loads."""

import os
from pathlib import Path
from typing import Any

import datasets

import loading_scripts
from loading_scripts.core.unlabelled import as_loaded
from loading_scripts.files.discovery import DataFiles, Pattern
from loading_scripts.files.errors import FormatError
from loading_scripts.files.given import refuse_as_files
from loading_scripts.pages.tags import add_html_tags
from loading_scripts.tokens.tokenizers import load_tokenizer
from padloom.fetch.dataset import with_fast_fetch
from padloom.fetch.streams import as_stream
from padloom.formats.entries import OWN
from padloom.formats.format import Format
from padloom.formats.registry import find_format
from padloom.scripts.building import Script
from padloom.sharing.loading import OWN_OPTIONS, cached_export, checksum_options, streamed_export, with_provenance
from padloom.sharing.reopen import find_export

__all__ = ["FormatError", "add_html_tags", "format_at", "load_dataset", "load_tokenizer"]


def load_dataset(
    path: Pattern,
    name: str | None = None,
    *,
    data_dir: Pattern | None = None,
    data_files: DataFiles | None = None,
    records: Any = None,
    split: Any = None,
    cache_dir: Pattern | None = None,
    streaming: bool = False,
    num_proc: int | None = None,
    download_mode: Any = None,
    **options: Any,
) -> Any:
    """Load a dataset as `datasets.load_dataset` does, with loading scripts and the fast batch fetch.

    Args:
        path: A format's name, a local loading script, or an export's folder, URL or Hub id. Anything else,
            such as `"json"`, goes to `datasets.load_dataset`. Remote code never runs.
        name: The config to load.
        data_dir: A folder whose file names give the splits.
        data_files: A path, glob, folder or URL, a list of them, or a dict of those by split.
        records: For a format, in place of files: a DataFrame, an Arrow table, a list of dicts, a `Dataset`, a stream,
            a dict of those by split, or the id of a dataset on the Hub.
        split: The split, or slice of one, to return. By default all are, in a dict.
        cache_dir: Where the Arrow files go.
        streaming: Read the files on every pass, and cache nothing.
        num_proc: How many processes build the cache.
        download_mode: `"force_redownload"` builds the cache anew.
        **options: The format's options, and `storage_options`, `token` or `keep_in_memory`.

    Raises:
        FormatError: A file does not hold what the format needs.
    """
    refuse_as_files(path=path, name=name)
    path, has_data = os.fspath(path), any(given is not None for given in (data_dir, data_files, records))
    options |= {} if records is None else {"records": records}
    options.pop("trust_remote_code", None)
    options |= _without_paths({"data_dir": data_dir, "data_files": data_files, "cache_dir": cache_dir})
    format, stored = format_at(path, has_files=has_data), None
    if format is None and not path.endswith(".py"):
        if records is not None:
            raise ValueError(f"records= needs a format, but there is none named {path!r}.")
        forced = download_mode in ("force_redownload", datasets.DownloadMode.FORCE_REDOWNLOAD)
        stored = find_export(path, name, options, streaming=streaming, forced=forced)
        if stored is None or any(value is not None for key, value in options.items() if key not in OWN_OPTIONS):
            reading = {"split": split, "streaming": streaming, "num_proc": num_proc, "download_mode": download_mode}
            options = (checksum_options() if stored else {}) | options
            loaded = datasets.load_dataset(path, name, trust_remote_code=False, **reading, **options)
            return as_stream(with_fast_fetch(_as_built(with_provenance(loaded, stored) if stored else loaded)))

    in_memory = bool(options.pop("keep_in_memory", False))
    checks = options.pop("verification_mode", None)
    if stored and streaming:
        return as_stream(streamed_export(stored, split))
    if stored:
        return with_fast_fetch(cached_export(stored, num_proc or 1, afresh=forced).open(split, in_memory))
    builder: Any = (format or Script(path, options["cache_dir"])).make_builder(name, **options)
    if streaming:
        return as_stream(builder.as_streaming_dataset(split=split))
    builder.download_and_prepare(download_mode=download_mode, num_proc=num_proc, verification_mode=checks)
    return with_fast_fetch(builder.as_dataset(split=split, in_memory=in_memory))


def _without_paths(value: Any) -> Any:
    """`datasets` takes paths only as strings."""
    if type(value) is dict:
        return {key: _without_paths(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(map(_without_paths, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def format_at(path: str, *, has_files: bool) -> Format | None:
    """The format for its name or for our own script. A script that the user has changed is not ours."""
    script = Path(path).expanduser()
    if script.suffix != ".py":
        return None if not has_files and script.is_dir() else find_format(path)
    if (format := find_format(script.stem)) not in OWN:
        return None
    if script.is_file():
        is_ours = script.read_bytes() == Path(loading_scripts.__file__).with_name(script.name).read_bytes()
    else:
        is_ours = script.parent == Path("loading_scripts")
    return format if is_ours else None


def _as_built(loaded: Any) -> Any:
    """Drop the null `label` that an unlabelled split of ours was published with."""
    if isinstance(loaded, datasets.DatasetDict):
        return datasets.DatasetDict({name: _as_built(split) for name, split in loaded.items()})
    if isinstance(loaded, datasets.Dataset) and "sentence" in loaded.column_names:
        return as_loaded(loaded)
    return loaded
