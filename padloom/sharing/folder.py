"""Exports to a folder, local or remote."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.core.atomic import replacing
from loading_scripts.core.discovery import Finder, Pattern
from padloom.sharing.card import CARD, Card
from padloom.sharing.files import write_version
from padloom.sharing.record import RECORD, TOKENIZER, Record


def export(
    dataset: Any, folder: Pattern, *, license: str | None = None, storage_options: Mapping[str, Any] | None = None
) -> None:
    """Write Parquet shards, the tokenizer and a dataset card, which plain `datasets.load_dataset(folder)` loads.

    An earlier export in the folder stays whole until this one is, and is then removed. No other file is.

    Args:
        dataset: A split or a dict of splits from `padloom.load_dataset`, cached or streamed.
        folder: A path or an fsspec URL.
        license: For the card, such as `"cc-by-4.0"`.
        storage_options: For the URL's file system.
    """
    place = Folder.at(folder, storage_options)
    place.card()  # A refusal should come before the work.
    with place.drafts() as drafts:
        record = write_version(dataset, drafts)
        for name in (*record.files, RECORD):
            place.take(drafts / name, f"{record.folder}/{name}")
    place.switch_to(record, license)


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

    def record(self, version: str | None) -> Record | None:
        data = version and self.read(f"{version}/{RECORD}")
        return Record.loads(data) if data else None

    def switch_to(self, record: Record, license: str | None) -> None:
        """Write the card for a version whose files are all there, and remove the version before it."""
        card = self.card()
        old = self.record(card.folder)
        self.write(CARD, card.rewritten(record, "path/to/this/folder", license))
        for path in set(old.paths if old else ()) - set(record.paths):
            with suppress(FileNotFoundError):
                self.fs.rm_file(f"{self.root}/{path}")
        for path in (f"{old.folder}/{TOKENIZER}", old.folder) if old and self.is_local else ():
            with suppress(OSError):  # It stays if anything is left in it.
                os.rmdir(f"{self.root}/{path}")
