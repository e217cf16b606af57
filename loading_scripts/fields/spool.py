"""Keeps the records that the survey has read, so that the build need not parse their files again."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import Signs

LARGEST_SPOOL = 1 << 30


class Spool:
    """The blocks of one split, in a file without a name. If they take too much room, it keeps none."""

    def __init__(self, folder: Path) -> None:
        self.is_whole = False
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._shells: list[Records] = []

    def filled(self, blocks: Iterable[Records]) -> Iterator[Records]:
        for records in blocks:
            if records.piece or (not self._file.closed and self._file.tell() > LARGEST_SPOOL):
                self._file.close()
            if not self._file.closed:
                pickle.dump((records.numbers, records.columns, records.signs), self._file, protocol=5)
                self._shells.append(replace(records, numbers=(), columns={}, signs=Signs()))
            yield records
        self.is_whole = not self._file.closed

    def emptied(self) -> Iterator[Records]:
        with self._file:
            self._file.seek(0)
            for shell in self._shells:
                numbers, columns, signs = pickle.load(self._file)
                yield replace(shell, numbers=numbers, columns=columns, signs=signs)
