"""Keeps blocks of records on disk, so that they need not be read from their source again."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from loading_scripts.files.readers import Records

LARGEST_SPOOL = 1 << 30


def spooled(blocks: Iterable[Records], folder: Path, kept: dict[object, Path], key: object) -> Iterator[Records]:
    """Pass the blocks on. If all were taken and they fit, `kept[key]` is then the file that holds them."""
    fits = True
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for records in blocks:
            if fits := fits and not records.piece and file.tell() <= LARGEST_SPOOL:
                pickle.dump(records, file, protocol=5)
            yield records
    if fits:
        kept[key] = Path(file.name)
    else:
        Path(file.name).unlink()


def unspooled(path: Path) -> Iterator[Records]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
