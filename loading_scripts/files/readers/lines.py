"""Files with one record on each line, and no quoting."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.files.line_blocks import line_blocks, with_line_feeds
from loading_scripts.files.readers.records import Reader, Records, Signs, matches

FASTTEXT_MARK = "__label__"
FASTTEXT_LABEL = re.compile(rf"{FASTTEXT_MARK}(?<!\S{FASTTEXT_MARK})(\S+)(?:[ \t]+,(?!\S))?[ \t]*")
LINES_PER_BLOCK = 4096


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
                is_blank = pc.or_(pc.utf8_is_space(lines), pc.equal(lines, "")).to_numpy(zero_copy_only=False)
                if (kept := ~is_blank & (numbers > skipped)).any():
                    yield numbers[kept].tolist(), lines.filter(kept)


@dataclass
class LineReader(ByLine):
    """A space ends each cell but the last, which is the rest of the line as it was written."""

    names: Sequence[str]
    preamble: int
    has_header: bool = True

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        names, may_be_header = list(self.names), not (self.has_header or shard.start)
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
            columns = {key: cells[found[0]] for key in keys if (found := matches(key, names))}
            yield Records(shard, numbers, columns, names, signs=Signs(may_be_header))
            may_be_header = False


@dataclass
class FastTextReader(ByLine):
    """Words that begin with `__label__` are a line's labels, and the rest is its text."""

    text_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for numbers, lines in self.lines(shard):
            texts, labels = [], []
            for parts in map(FASTTEXT_LABEL.split, lines.to_pylist()):
                texts.append("".join(parts[::2]))
                labels.append(parts[1::2] or None)
            columns = {self.text_key: pa.array(texts), "label": labels}
            yield Records(shard, numbers, columns, list(columns), signs=Signs(lists_if_any_has_two=True))


@dataclass
class TwoFileReader(Reader):
    """Line n of a file is a text, and line n of the shard's partner is its label or its translation."""

    text_key: str
    partner_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        rows = self._rows(shard)
        while block := list(islice(rows, LINES_PER_BLOCK)):
            numbers, texts, others = map(list, zip(*block, strict=True))
            columns = {self.text_key: texts, self.partner_key: others}
            yield Records(shard, numbers, columns, list(columns))

    def _rows(self, shard: Shard) -> Iterator[tuple[int, str, str]]:
        assert shard.partner
        sides = (chain.from_iterable(block for _, block in side.lines()) for side in (shard, shard.partner))
        in_both = 0
        for number, (text, label) in enumerate(zip_longest(*sides), 1):
            in_both += text is not None and label is not None
            if not (text or "").strip() and not (label or "").strip():
                continue
            if text is None or label is None:
                longer, shorter = (shard, shard.partner) if label is None else (shard.partner, shard)
                raise FormatError(
                    f"{Place(longer, number)}: {shorter.file.name} has only {in_both:,} lines, so the two files "
                    "don't match. Each record must stand on one line, and on the same one in both."
                )
            yield number, text.removesuffix("\n"), label.removesuffix("\n")
