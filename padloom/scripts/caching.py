"""Builds a script's cache anew if a local file that its last build read or wrote has changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
from datasets import DatasetBuilder, DownloadConfig, DownloadMode
from filelock import FileLock

from loading_scripts.core.seals import sealed, unsealed
from loading_scripts.files.digests import local_version
from padloom.scripts.watching import signatures, watching

SOURCES = "padloom-sources.json"


@dataclass
class WatchedBuilder:
    """Stands for someone's builder. `files` are known to matter before it runs; `arguments` made it."""

    builder: DatasetBuilder
    cache_root: Path
    files: set[str]
    arguments: dict[str, Any]

    def as_dataset(self, **arguments: Any) -> Any:
        return self.builder.as_dataset(**arguments)

    def as_streaming_dataset(self, **arguments: Any) -> Any:
        return self.builder.as_streaming_dataset(**arguments)

    def download_and_prepare(self, *, download_mode: Any, **arguments: Any) -> None:
        cache, mode = Path(self.builder.cache_dir), DownloadMode(download_mode or DownloadMode.REUSE_DATASET_IF_EXISTS)
        cache.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{cache}_sources.lock"):
            if mode == DownloadMode.REUSE_DATASET_IF_EXISTS and self._is_current(cache):
                self.builder.download_and_prepare(**arguments)
            else:
                self._build(cache, mode == DownloadMode.FORCE_REDOWNLOAD, arguments)

    def _is_current(self, cache: Path) -> bool:
        with suppress(FileNotFoundError, ValueError):
            last = unsealed((cache / SOURCES).read_bytes())
            return self._signatures(last["sources"]) | signatures(last["opened"]) == last["signatures"]
        return False

    def _build(self, cache: Path, forced: bool, arguments: dict[str, Any]) -> None:
        builder, opened = self.builder, set(self.files)
        given = [builder.config.data_dir, *(f for files in (builder.config.data_files or {}).values() for f in files)]
        before = self._signatures(given)
        own_downloads = self.arguments.get("cache_dir") and self.cache_root / datasets.config.DOWNLOADED_DATASETS_DIR
        # The stock cache remembers an extracted archive by its path alone, and the old row counts.
        config = DownloadConfig(
            cache_dir=own_downloads or datasets.config.DOWNLOADED_DATASETS_PATH,
            force_download=forced,
            force_extract=True,
            use_etag=False,
            token=builder.token,
            storage_options=builder.storage_options,
        )
        builder.info.splits = None
        mode = DownloadMode.FORCE_REDOWNLOAD if forced else DownloadMode.REUSE_CACHE_IF_EXISTS
        with watching(opened, str(self.cache_root)):
            if self.arguments.get("features") is None:  # They may have come from the old cache.
                builder.info.features = builder._info().features
            builder.download_and_prepare(download_config=config, download_mode=mode, **arguments)
        opened.update(str(path) for path in cache.iterdir() if path.name != SOURCES and "cache-" not in path.name)
        fetched = [str(path) for url, path in builder.dl_manager.downloaded_paths.items() if "://" not in str(url)]
        now = self._signatures(fetched) | signatures(opened) | before
        (cache / SOURCES).write_bytes(sealed({"sources": given + fetched, "opened": sorted(opened), "signatures": now}))

    def _signatures(self, sources: Iterable[str | None]) -> dict[str, str]:
        return {path: local_version(path) for source in filter(None, sources) for path in self._below(source)}

    def _below(self, source: str) -> Iterator[str]:
        if os.path.isfile(source):
            yield str(source)
        for folder, subfolders, names in os.walk(source):
            subfolders[:] = [s for s in subfolders if not s.startswith(".") and Path(folder, s) != self.cache_root]
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))
