"""Makes sure that a load reads each file once, in one split, and that none is missing."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fsspec.implementations.local import LocalFileSystem

from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError, listed

NUMBERED = re.compile(r"(?P<series>.*?)(?P<number>\d+)[-_]of[-_](?P<count>\d+)(?!\d).*")


def identity(file: DataFile) -> str:
    """The same for all paths that lead to one file."""
    return os.path.realpath(file.path) if isinstance(file.fs, LocalFileSystem) else file.fs.unstrip_protocol(file.path)


def each_once(splits: Mapping[str, list[DataFile]]) -> dict[str, list[DataFile]]:
    """Each split without its repeats. A file may come again with another partner."""
    owners: dict[object, tuple[str, DataFile]] = {}
    kept: dict[str, list[DataFile]] = {split: [] for split in splits}
    for split, file in ((split, file) for split, files in splits.items() for file in files):
        if (key := (identity(file), file.partner and identity(file.partner))) not in owners:
            owners[key] = split, file
            kept[split].append(file)
        elif (owner := owners[key])[0] != split:
            alias = "" if owner[1].name == file.name else f" (as {file.name})"
            raise FormatError(
                f"{owner[1].name} is in {owner[0]} and also{alias} in {split}. Give each file to one split: "
                "narrow the patterns in data_files=, or remove the link."
            )
    return kept


def refuse_gaps(files: Iterable[DataFile]) -> None:
    """Shards named like `train-00001-of-00004` must all exist, though a pattern may choose only some of them."""
    series: dict[tuple[str, int], dict[str, DataFile]] = defaultdict(dict)
    for file in files:
        if match := NUMBERED.fullmatch(posixpath.basename(file.path)):
            series[match["series"], int(match["count"])].setdefault(posixpath.dirname(file.path), file)
    for (start, count), folders in series.items():
        found = [_numbers(file, start, count) for file in folders.values()]
        if sum(map(len, found)) == len({int(number) for numbers in found for number in numbers}) == count:
            continue  # The shards were dealt out among several folders.
        for file, numbers in zip(folders.values(), found, strict=True):
            # `best-2-of-3.csv` is no shard.
            if len(numbers) < count and (len(numbers) > 1 or any(number.startswith("0") for number in numbers)):
                present = set(map(int, numbers))
                first = int(count in present and 0 not in present)
                missing = [n for n in range(first, first + min(count, len(present) + 5)) if n not in present]
                raise FormatError(
                    f"{file.name} is one of {count:,} shards, but its folder has only {len(numbers):,}; it lacks "
                    f"number {listed(missing[:5])}. Fetch the rest, or name each file in data_files=."
                )


def _numbers(file: DataFile, start: str, count: int) -> set[str]:
    names = map(posixpath.basename, file.fs.ls(posixpath.dirname(file.path), detail=False))
    matches = filter(None, map(NUMBERED.fullmatch, names))
    return {match["number"] for match in matches if (match["series"], int(match["count"])) == (start, count)}
