"""CoNLL files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers.records import Reader, Records
from loading_scripts.files.readers.whole_files import blank_line_ends, runs_of_lines

DOCUMENT_START = "-DOCSTART-"
COMMENT = re.compile(r"#\s*(new(doc|par)\b|[\w.:-]+ = )")
NO_WORD = re.compile(r"\d+[-.]\d+\t")
"""In CoNLL-U, a contraction whose words follow, or an empty node."""
FORM, UPOS = 1, 3


@dataclass
class ConllReader(Reader):
    words_key: str
    tags_key: str
    width: int
    tag_column: int
    is_conllu: bool

    @classmethod
    def of(cls, file: DataFile, words_key: str, tags_key: str, tag_column: int) -> "ConllReader":
        with Shard(file).text() as stream:
            lines = (
                line for line in islice(stream, 1000) if not (line.isspace() or line.startswith(("#", DOCUMENT_START)))
            )
            first = _cells(next(lines, "# O"))
        is_conllu = len(first) == 10 and bool(re.fullmatch(r"[01]([-.]\d+)?", first[0]))
        if len(first) > 1 and (not -len(first) < tag_column < len(first) or tag_column == 0):
            raise FormatError(f"{file.name}: the words have {len(first) - 1} columns after them. Check tag_column=.")
        return cls(words_key, tags_key, len(first), UPOS if is_conllu and tag_column == -1 else tag_column, is_conllu)

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for firsts, runs in runs_of_lines(shard):
            numbers, words, tags = [], [], []
            for first, lines in zip(firsts, runs, strict=True):
                if columns := self._regular(lines) or self._columns(lines, Place(shard, first)):
                    numbers.append(first)
                    words.append(columns[0])
                    tags.append(columns[1])
            found = {self.words_key: words} | ({self.tags_key: tags} if self.width > 1 else {})
            yield from [Records(shard, numbers, found, list(found))] if numbers else []

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return blank_line_ends(file, step)

    def _regular(self, lines: list[str]) -> tuple[list[str], list[str]] | None:
        """A sentence's words and tags, if each line has just the right number of cells, all one separator apart."""
        text = "".join(lines)
        separator = "\t" if "\t" in text else " "
        cells = text.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
        step = self.width + 1
        is_plain = not (self.is_conllu or text[0] == "#" or DOCUMENT_START in text or "" in cells or " \n" in text)
        if not is_plain or len(cells) != step * len(lines) or cells[self.width :: step] != ["\n"] * len(lines):
            return None
        return cells[::step], cells[self.tag_column % self.width :: step]

    def _columns(self, lines: list[str], place: Place) -> tuple[list[str], list[str]] | None:
        words, tags = list[str](), list[str]()
        for number, line in enumerate(lines, place.number):
            cells = _cells(line)
            may_be_comment = line[0] == "#" and not words and (self.is_conllu or "\t" not in line)
            if may_be_comment and (self.is_conllu or len(cells) != self.width or COMMENT.match(line)):
                continue
            if cells[0] == DOCUMENT_START or (self.is_conllu and NO_WORD.match(line)):
                continue
            if len(cells) != self.width:
                raise FormatError(
                    f"{Place(place.shard, number)}: the line {shown(line.rstrip())} has {len(cells)} cells, but the "
                    f"file's first has {self.width}. Fix it. If words hold spaces, part the cells with tabs."
                )
            words.append(cells[FORM if self.is_conllu else 0])
            tags.append(cells[self.tag_column % self.width])
        return (words, tags) if words else None


def _cells(line: str) -> list[str]:
    line = line.rstrip("\n\t ")
    return line.split("\t") if "\t" in line else [cell for cell in line.split(" ") if cell]
