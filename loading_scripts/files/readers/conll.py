"""CoNLL files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers.conll_columns import DOCUMENT_START, ConllColumns, cells_of
from loading_scripts.files.readers.lines import ByLine
from loading_scripts.files.readers.records import Reader, Records
from loading_scripts.files.readers.whole_files import blank_line_ends, runs_of_lines

COMMENT = re.compile(r"#\s*(new(doc|par)\b|[\w.:-]+ = )")
NO_WORD = re.compile(r"\d+[-.]\d+\t")
"""In CoNLL-U, a contraction whose words follow, or an empty node."""


@dataclass
class ConllReader(Reader):
    words_key: str
    tags_key: str
    columns: ConllColumns

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for firsts, runs in runs_of_lines(shard):
            numbers, words, tags = [], [], []
            for first, lines in zip(firsts, runs, strict=True):
                if cells := self._regular(lines) or self._cells(lines, Place(shard, first)):
                    numbers.append(first)
                    words.append(cells[self.columns.word :: self.columns.width + 1])
                    tags.append(cells[self.columns.tag or 0 :: self.columns.width + 1])
            found = {self.words_key: words} | ({} if self.columns.tag is None else {self.tags_key: tags})
            yield from [Records(shard, numbers, found, [*found, *self.columns.other_names()])] if numbers else []

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return blank_line_ends(file, step)

    def _regular(self, lines: list[str]) -> list[str] | None:
        """`_cells` for a sentence in which each line has just the right number of cells, all one separator apart."""
        if self.columns.is_conllu or self.columns.is_quoted:
            return None
        text, width, header = "".join(lines), self.columns.width, self.columns.header
        separator = "\t" if "\t" in text else " "
        cells = text.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
        is_odd = text[0] == "#" or DOCUMENT_START in text or "" in cells or " \n" in text
        if is_odd or len(cells) != (width + 1) * len(lines) or cells[width :: width + 1] != ["\n"] * len(lines):
            return None
        return None if header and header[0] in cells else cells

    def _cells(self, lines: list[str], place: Place) -> list[str]:
        """The cells of a sentence's words, with a line break after those of each."""
        found, columns = list[str](), self.columns
        for number, line in enumerate(lines, place.number):
            cells = cells_of(line, columns.is_quoted)
            may_be_comment = line[0] == "#" and (not found or columns.number == 0)
            is_no_word = may_be_comment and (columns.word > 0 or len(cells) != columns.width)
            if is_no_word or ("\t" not in line and COMMENT.match(line)):
                continue
            if DOCUMENT_START in cells[:2] or cells == columns.header or (columns.is_conllu and NO_WORD.match(line)):
                continue
            if len(cells) != columns.width:
                raise FormatError(
                    f"{Place(place.shard, number)}: the line {shown(line.rstrip())} has {len(cells)} cells, but the "
                    f"file's first has {columns.width}. Fix it. If words contain spaces, separate the cells with tabs."
                )
            found += [*cells, "\n"]
        return found


@dataclass
class SentenceLineReader(ByLine):
    """A sentence without tags on each line. White space parts its words."""

    words_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for numbers, lines in self.lines(shard):
            words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
            yield Records(shard, numbers, {self.words_key: words}, [self.words_key])
