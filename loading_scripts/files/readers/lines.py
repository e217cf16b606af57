"""Files with one text on each line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.readers.records import Reader, Records, matches


@dataclass
class LineReader(Reader):
    """Each line that is not blank is one cell, as it was written."""

    name: str
    preamble: int

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        skipped = 0 if shard.start else self.preamble
        for first, lines in shard.lines():
            if numbers := [n for n, line in enumerate(lines, first) if n > skipped and not line.isspace()]:
                texts = [lines[number - first].removesuffix("\n") for number in numbers]
                yield Records(shard, numbers, {key: texts for key in keys if matches(key, [self.name])}, [self.name])

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return file.line_starts(step)
