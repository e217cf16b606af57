"""Files with one record on each line, and no quoting."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import is_blank
from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.files.line_blocks import line_blocks, with_line_feeds
from loading_scripts.files.readers.records import Reader, Records, among, matches

FASTTEXT_MARK = "__label__"
FASTTEXT_LABEL = re.compile(rf"{FASTTEXT_MARK}(?<!\S{FASTTEXT_MARK})(\S+)(?:[ \t]+,(?!\S))?[ \t]*")


class ByLine(Reader):
    def cuts(self, file: DataFile, step: int) -> list[int]:
        return file.line_starts(step)

    def lines(self, shard: Shard, skipped: int = 0) -> Iterator[tuple[list[int], pa.StringArray]]:
        """Blocks of the lines that are not blank, after their numbers."""
        first = 1
        with line_blocks(shard) as blocks:
            for data in map(with_line_feeds, blocks):
                lines = pc.split_pattern(pa.scalar(data.removesuffix(b"\n")), "\n").values.view(pa.string())
                numbers = np.arange(first, first := first + len(lines))
                if (kept := ~np.asarray(is_blank(lines)) & (numbers > skipped)).any():
                    yield numbers[kept].tolist(), lines.filter(kept)


@dataclass
class LineReader(ByLine):
    """A space ends each cell but the last, which is the rest of the line as it was written."""

    names: Sequence[str]
    preamble: int
    has_header: bool = True

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        names, lacks_header = list(self.names), not (self.has_header or shard.start)
        for numbers, lines in self.lines(shard, 0 if shard.start else self.preamble):
            cells = [lines]
            if len(names) > 1:
                rows = pc.split_pattern(lines, " ", max_splits=len(names) - 1)
                for at in np.flatnonzero(rows.value_lengths().to_numpy() < len(names)).tolist():
                    raise FormatError(
                        f"{Place(shard, numbers[at])}: the line has {len(rows[at])} cells, but there are {len(names)} "
                        f"columns ({listed(names)}). Fix it, or check delim= and column_names=."
                    )
                cells = [pc.list_element(rows, at) for at in range(len(names))]
            columns = {key: cells[found[0]] for key in among(keys, names) if (found := matches(key, names))}
            yield Records(shard, numbers, columns, names, lacks_header=lacks_header)
            lacks_header = False


@dataclass
class FastTextReader(ByLine):
    """Words that begin with `__label__` are a line's labels, and the rest is its text."""

    text_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for numbers, lines in self.lines(shard):
            texts, labels = [], []
            for parts in map(FASTTEXT_LABEL.split, lines.to_pylist()):
                texts.append("".join(parts[::2]))
                labels.append(parts[1::2] if len(parts) > 3 else parts[1] if parts[1:] else None)
            columns = {self.text_key: pa.array(texts), "label": labels}
            yield Records(shard, numbers, columns, list(columns))


@dataclass
class PairReader(Reader):
    """Line n of a file and line n of its partner are one record, such as a text and its translation."""

    key: str
    partner_key: str
    padding: str | None = None
    """What a blank line may hold, in place of white space."""

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for numbers, own, others in self._blocks(shard):
            yield Records(shard, numbers, {self.key: own, self.partner_key: others}, [self.key, self.partner_key])

    def _blocks(self, shard: Shard) -> Iterator[tuple[list[int], list[str], list[str]]]:
        assert shard.partner
        sides = (chain.from_iterable(block for _, block in side.lines()) for side in (shard, shard.partner))
        numbers, owns, others, size, in_both = list[int](), list[str](), list[str](), 0, 0
        for number, (own, other) in enumerate(zip_longest(*sides), 1):
            in_both += own is not None and other is not None
            if not (own or "").strip(self.padding) and not (other or "").strip(self.padding):
                continue
            if own is None or other is None:
                longer, shorter = (shard, shard.partner) if other is None else (shard.partner, shard)
                raise FormatError(
                    f"{Place(longer, number)}: {shorter.file.name} has only {shorter.lines_before + in_both:,} "
                    "lines, so the two files don't match. Each record must be on the same line in both files."
                )
            numbers.append(number)
            owns.append(own.removesuffix("\n"))
            others.append(other.removesuffix("\n"))
            if (size := size + len(own) + len(other)) > BLOCK_SIZE:
                yield numbers, owns, others
                numbers, owns, others, size = [], [], [], 0
        yield numbers, owns, others

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        """Both files are cut at the same lines."""
        assert shard.partner
        if not (shard.file.divisible and shard.partner.file.divisible):
            return [shard]
        own_cuts, other_cuts, own, other = list[int](), list[int](), 0, 0
        with shard.file.as_bytes_text() as first, shard.partner.file.as_bytes_text() as second:
            while lines := first.readlines(min(step, BLOCK_SIZE) // 8):
                if own >= (len(own_cuts) + 1) * step:
                    own_cuts.append(own)
                    other_cuts.append(other)
                own, other = own + sum(map(len, lines)), other + sum(map(len, islice(second, len(lines))))
        parts = zip(shard.cut(own_cuts), shard.partner.cut(other_cuts), strict=True)
        return [replace(part, partner=partner) for part, partner in parts]
