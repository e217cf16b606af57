"""Keeps blocks of records on disk, so that they need not be read from their source again."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from loading_scripts.files.readers import Records

LARGEST_SPOOL = 1 << 30
ON_DISK: dict[str, Any] = {"numbers": (), "columns": {}, "bad": [], "last_row": (), "unquoted": {}}
"""The parts of a block that take room, each with what stands for it in memory."""


class Spool:
    """The blocks of one split. If they take too much room, or are not all read, it keeps none."""

    def __init__(self, folder: Path) -> None:
        self.is_whole, self._folder, self._shells = False, folder, list[Records]()

    def filled(self, blocks: Iterable[Records]) -> Iterator[Records]:
        fits = True
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as self._file:
            for records in blocks:
                if fits := fits and not records.piece and self._file.tell() <= LARGEST_SPOOL:
                    pickle.dump({name: getattr(records, name) for name in ON_DISK}, self._file, protocol=5)
                    self._shells.append(replace(records, **ON_DISK))
                yield records
        self.is_whole = fits

    def __iter__(self) -> Iterator[Records]:
        with open(self._file.name, "rb") as file:
            yield from (replace(shell, **pickle.load(file)) for shell in self._shells)
