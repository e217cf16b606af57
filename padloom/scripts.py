"""Runs anyone's local loading script on current `datasets`."""

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import datasets
from datasets import DatasetBuilder, DownloadConfig, DownloadMode
from datasets.data_files import DataFilesDict, sanitize_patterns
from datasets.utils._filelock import FileLock

from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.digests import local_signature
from loading_scripts.core.seals import sealed, unsealed
from padloom.script_files import signatures, watching
from padloom.script_import import copy_script

SOURCES = "padloom-sources.json"
_read_on_import: dict[str, dict[str, str]] = {}


def make_builder(script: Path, **arguments: Any) -> DatasetBuilder:
    """An instance of the first builder that the script defines."""
    if not script.is_file():
        raise FileNotFoundError(f"There is no loading script at {script}. Only local scripts are run.")
    cache_root = Path(arguments["cache_dir"] or datasets.config.HF_DATASETS_CACHE).expanduser().absolute()
    module, digest, read = _imported(script, cache_root)
    builders: list[Any] = [
        member
        for member in vars(module).values()
        if inspect.isclass(member) and issubclass(member, DatasetBuilder) and not inspect.isabstract(member)
        if member.__module__.startswith(str(module.__package__))
    ]
    if not builders:
        raise ValueError(f"{script} defines no complete builder, such as a datasets.GeneratorBasedBuilder.")
    builder_class = min(builders, key=lambda builder: builder.__module__ != module.__name__)
    if not issubclass(builder_class, FileBuilder):
        arguments |= _located(arguments["data_dir"], arguments["data_files"])
    builder = builder_class(hash=digest, base_path=str(script.absolute().parent), **arguments)
    # Libraries such as pyarrow open files out of Python's sight, so any text that names a file counts too.
    texts = [*(getattr(node, "value", None) for node in ast.walk(ast.parse(script.read_bytes()))), *arguments.values()]
    builder._padloom_files = read | {text for text in texts if isinstance(text, str) and os.path.isfile(text)}
    builder._padloom_given_features = arguments.get("features") is not None
    return builder


def _imported(script: Path, cache_root: Path) -> tuple[ModuleType, str, set[str]]:
    """The script's module, its digest, and the files that its import read. It runs again if one has changed."""
    read: set[str] = set()
    package, digest = copy_script(script, cache_root / "padloom-scripts")
    if signatures(_read_on_import.get(package, ())) != _read_on_import.get(package):
        for name in [name for name in sys.modules if name.startswith(package.partition(".")[0])]:
            del sys.modules[name]
        with watching(read, str(cache_root)):
            importlib.import_module(package)
        _read_on_import[package] = signatures(read)
    return importlib.import_module(package), digest, set(_read_on_import[package])


def _located(data_dir: Any, data_files: Any) -> dict[str, Any]:
    """Take the user's paths from the working directory. The script's own are taken from its folder."""
    if data_dir is not None and "://" not in str(data_dir):
        data_dir = os.path.abspath(os.path.expanduser(data_dir))
    if data_files is not None:
        data_files = DataFilesDict.from_patterns(sanitize_patterns(data_files), base_path=data_dir or os.getcwd())
    return {"data_dir": data_dir, "data_files": data_files}


def prepare(builder: DatasetBuilder, *, download_mode: Any, **arguments: Any) -> None:
    """`download_and_prepare`, but anew if a local file that the last build read or wrote has changed."""
    cache = Path(builder.cache_dir)
    cache.parent.mkdir(parents=True, exist_ok=True)
    mode = DownloadMode(download_mode or DownloadMode.REUSE_DATASET_IF_EXISTS)
    with FileLock(f"{cache}_sources.lock"):
        given = [builder.config.data_dir, *(f for files in (builder.config.data_files or {}).values() for f in files)]
        if mode == DownloadMode.REUSE_DATASET_IF_EXISTS and (cache / SOURCES).exists():
            last = _last_build(cache / SOURCES)
            if last and _signatures(last["sources"], builder) | signatures(last["opened"]) == last["signatures"]:
                builder.download_and_prepare(**arguments)
                return
        before = _signatures(given, builder)
        forced = mode == DownloadMode.FORCE_REDOWNLOAD
        # The stock cache remembers an extracted archive by its path alone, and the old row counts.
        config = DownloadConfig(
            cache_dir=builder._cache_downloaded_dir,
            force_download=forced,
            force_extract=True,
            use_etag=False,
            token=builder.token,
            storage_options=builder.storage_options,
        )
        builder.info.splits = None
        mode = mode if forced else DownloadMode.REUSE_CACHE_IF_EXISTS
        opened = set(builder._padloom_files)
        with watching(opened, os.path.abspath(builder._cache_dir_root)):
            if not builder._padloom_given_features:  # They may have come from the old cache.
                builder.info.features = builder._info().features
            builder.download_and_prepare(download_config=config, download_mode=mode, **arguments)
        opened.update(str(path) for path in cache.iterdir() if path.name != SOURCES and "cache-" not in path.name)
        fetched = [str(path) for url, path in builder.dl_manager.downloaded_paths.items() if "://" not in str(url)]
        now = _signatures(fetched, builder) | signatures(opened) | before
        (cache / SOURCES).write_bytes(sealed({"sources": given + fetched, "opened": sorted(opened), "signatures": now}))


def _last_build(path: Path) -> dict[str, Any] | None:
    with suppress(ValueError):
        return unsealed(path.read_bytes())
    return None


def _signatures(sources: Iterable[str | None], builder: DatasetBuilder) -> dict[str, str]:
    cache_root = os.path.abspath(builder._cache_dir_root)
    return {path: local_signature(path) for source in sources if source for path in _files(source, cache_root)}


def _files(source: str, cache_root: str) -> Iterator[str]:
    if os.path.isfile(source):
        yield str(source)
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [s for s in subfolders if not s.startswith(".") and os.path.join(folder, s) != cache_root]
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))
