"""Exports to a folder, local or remote."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.files.atomic import replacing
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import Finder, Pattern
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.tokens.tokenizers import TokenizerSpec
from padloom.sharing.card import CARD, DEFAULT, Card
from padloom.sharing.files import splits_of, write_version
from padloom.sharing.locks import locked
from padloom.sharing.manifest import DATA, MANIFEST, Manifest

DRAFT = re.compile(r"\.padloom-(\w{8}|[0-9a-f]{32})")


def export(
    dataset: Any,
    folder: Pattern,
    *,
    license: str | None = None,
    tokenizer: TokenizerSpec | None = None,
    config_name: str = DEFAULT,
    set_default: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> None:
    """Write Parquet shards, the tokenizer and a dataset card, which plain `datasets.load_dataset(folder)` loads.

    An earlier export in the folder stays whole until this one is, and is then removed. No other file is.

    Args:
        dataset: Any split or dict of splits, cached or streamed.
        folder: A path or an fsspec URL.
        license: For the card, such as `"cc-by-4.0"`.
        tokenizer: The one that made the ids, where padloom cannot know it.
        config_name: The config that this dataset is to be. The folder's other configs stay.
        set_default: Load this config if none is named.
        storage_options: For the URL's file system.
        replace: Go ahead although the earlier export has other splits, which are deleted with it.
    """
    if not config_name or set(config_name) & set("<>:/\\|?*"):
        raise ValueError(f"datasets does not allow the config name {shown(config_name)}. Choose another.")
    place = Folder.at(folder, storage_options)
    place.card_to_replace(config_name, splits_of(dataset), replace)  # A refusal should come before the work.
    with place.lock() if place.is_local else nullcontext():
        place.clear_drafts()
        with place.drafts() as drafts:
            manifest = write_version(dataset, drafts, tokenizer)
            place.card_to_replace(config_name, manifest.splits, replace)
            for name in manifest.files:
                place.take(drafts / name, f"{manifest.folder}/{name}")
        place.switch_to(manifest, license, replace, config_name, set_default)


@dataclass
class Folder:
    """Where an export lies. Paths are relative to it."""

    fs: AbstractFileSystem
    root: str

    @classmethod
    def at(cls, url: Pattern, storage_options: Mapping[str, Any] | None = None) -> "Folder":
        fs, root = Finder(storage_options=storage_options or {}).locate(os.path.expanduser(url))
        return cls(fs, root.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def file(self, path: str) -> DataFile:
        return Finder().file(self.fs, f"{self.root}/{path}")

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.fs, f"{self.root}/.padloom.lock")

    def clear_drafts(self) -> None:
        """Remove what killed exports left. A local one holds the lock for as long as it has a draft."""
        for path in Path(self.root).iterdir() if self.is_local else ():
            if DRAFT.fullmatch(path.name):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.fs.cat_file(f"{self.root}/{path}")
        return None

    def write(self, path: str, data: bytes) -> None:
        """Whole or not at all, which an object store sees to itself."""
        if self.is_local:
            with replacing(f"{self.root}/{path}") as draft:
                draft.write_bytes(data)
        else:
            self.fs.pipe_file(f"{self.root}/{path}", data)

    @contextmanager
    def drafts(self, parent: str = "") -> Iterator[Path]:
        """A local folder for files on their way here. If it can, it lies on the same disk, in `parent`."""
        if self.is_local:
            os.makedirs(f"{self.root}/{parent}", exist_ok=True)
        with tempfile.TemporaryDirectory("", ".padloom-", f"{self.root}/{parent}" if self.is_local else None) as folder:
            yield Path(folder)

    def take(self, local: Path, path: str) -> None:
        """Put a local file there. It may be gone from its old place afterwards."""
        if self.is_local:
            Path(self.root, path).parent.mkdir(parents=True, exist_ok=True)
            local.replace(Path(self.root, path))
        else:
            self.fs.put_file(str(local), f"{self.root}/{path}")

    def card(self) -> Card:
        return Card.parse(self.read(CARD), self.root)

    def manifest(self, version: str) -> Manifest:
        name = self.file(f"{version}/{MANIFEST}").name
        return Manifest.loads(self.read(f"{version}/{MANIFEST}") or b"", name)

    def card_to_replace(self, config: str, splits: Collection[str], replace: bool) -> Card:
        card = self.card()
        if not replace:
            card.refuse_losing_splits(config, splits, self.file("").name)
        return card

    def switch_to(
        self, manifest: Manifest, license: str | None, replace: bool, config: str = DEFAULT, set_default: bool = False
    ) -> None:
        """Write the manifest and the card of a version whose other files are there, and remove the version before."""
        with self.lock():
            self.fs.invalidate_cache()
            card = self.card_to_replace(config, manifest.splits, replace)
            if not {f"{self.root}/{path}" for path in manifest.paths[:-1]} <= set(self.fs.find(f"{self.root}/{DATA}")):
                raise OSError(f"Another export to {self.file('').name} removed files of this one. Export again.")
            old: set[str] = set()
            # A new export is the cure for a damaged one, though it can't tell what to remove.
            with suppress(FormatError, KeyError):
                old = set(self.manifest(card.versions[config]).paths)
            manifests = {name: manifest if name == config else self.manifest(at) for name, at in card.versions.items()}
            manifests[config] = manifest
            self.write(manifest.paths[-1], manifest.dumps())
            self.write(
                CARD, card.rewritten(manifests, config if set_default else card.default, "path/to/this/folder", license)
            )
            self._remove(old.difference(*(current.paths for current in manifests.values())))

    def _remove(self, paths: set[str]) -> None:
        if paths and not self.is_local:  # In few requests.
            with suppress(FileNotFoundError):
                self.fs.rm([f"{self.root}/{path}" for path in paths])
            return
        for path in paths:
            Path(self.root, path).unlink(missing_ok=True)
        for folder in sorted(set(map(posixpath.dirname, paths)), reverse=True):
            with suppress(OSError):  # It stays if anything is left in it.
                os.rmdir(f"{self.root}/{folder}")
