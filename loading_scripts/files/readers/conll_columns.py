"""Works out from a CoNLL file's first lines which of its columns hold the words and the tags."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise

from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.errors import FormatError, listed

SAMPLED_LINES = 2000
DOCUMENT_START = "-DOCSTART-"
WORD_NAME = re.compile(r" *(words?|tokens?|forms?|text) *", re.IGNORECASE)
TAG_NAME = re.compile(r" *((\w+[-_ ])?(tags?|labels?)|ner?|[ux]?pos|chunk|entity|class|bio|iob2?) *", re.IGNORECASE)
QUOTED = re.compile(r'".*"')
NUMBER = re.compile(r"\d+([-.]\d+)?")
ENTITY_TAG = re.compile(r"O|[BIESLUM]-\S+")
ANY_TAG = re.compile(rf"{ENTITY_TAG.pattern}|[A-Z][^a-z]*|\d{{1,2}}")
UPOS = 3
Sentences = list[list[list[str]]]
"""The cells of each line of each sentence."""


@dataclass(frozen=True)
class ConllColumns:
    width: int
    word: int
    tag: int | None
    number: int | None = None
    """The column that counts the lines."""
    header: Sequence[str] = ()
    is_conllu: bool = False
    is_quoted: bool = False
    """Each text is in quotes, as R and some spreadsheets write a table."""

    def other_names(self) -> list[str]:
        """For the report."""
        others = (at for at in range(self.width) if at not in (self.word, self.tag, self.number))
        return [self.header[at] if self.header else f"column {at}" for at in others]


def cells_of(line: str, is_quoted: bool = False) -> list[str]:
    line = line.rstrip("\n\t ")
    cells = line.split("\t") if "\t" in line else [cell for cell in line.split(" ") if cell]
    return [cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell for cell in cells] if is_quoted else cells


def find_columns(file: DataFile, word: int | None, tag: int | None, *, wants_tags: bool) -> ConllColumns | None:
    """`word` and `tag` are the user's choices. A file that has a plain sentence on each line has no columns."""
    with Shard(file).text() as stream:
        lines = [line for line in islice(stream, SAMPLED_LINES) if not line.startswith(("#", DOCUMENT_START))]
    is_quoted = all(QUOTED.fullmatch(cell) or cell.isdigit() for line in lines for cell in cells_of(line))
    runs = (run for is_blank, run in groupby(lines, str.isspace) if not is_blank)
    sentences = [[cells_of(line, is_quoted) for line in run] for run in runs]
    header = sentences[0][0] if sentences and _has_header(list(chain.from_iterable(sentences))) else []
    sentences = [own for sentence in sentences if (own := [cells for cells in sentence if cells != header])]
    if not sentences:
        return ConllColumns(len(header) or 2, 0, 1, header=header)
    if word is tag is None and not any("\t" in line for line in lines) and _are_plain(sentences):
        return None
    width = len(sentences[0][0])
    if header and len(header) != width:
        raise FormatError(f"{file.name}: the header has {len(header)} cells, but the next line has {width}. Fix it.")
    sentences = [own for sentence in sentences if (own := [cells for cells in sentence if len(cells) == width])]
    for name, at in (("word_column", word), ("tag_column", tag if width > 1 else None)):
        if at is not None and not -width <= at < width:
            raise FormatError(f"{file.name}: the lines have {width} columns, counted from 0. Check {name}=.")
    word, tag = (None if at is None else at % width for at in (word, tag))
    is_conllu = width == 10 and bool(re.fullmatch(r"[01]([-.]\d+)?", sentences[0][0][0]))
    number = 0 if is_conllu else _counting_column(sentences, width)
    columns = list(zip(*chain.from_iterable(sentences), strict=True))
    first = 0 if number is None else number + 1
    if word is None:
        named = [at for at, name in enumerate(header) if WORD_NAME.fullmatch(name)]
        tag_is_first = (
            tag == first if tag is not None else _has_entities(columns[first]) and not _has_entities(columns[-1])
        )
        word = named[0] if named else first + (tag_is_first and first + 1 < width)
        if not named and tag is None and wants_tags:
            _refuse_swapped(file, columns[word], columns[-1] if word < width - 1 else ())
    others = [at for at in range(first, width) if at != word]
    if not others:
        tag = None
    elif tag is None:
        named = [at for at in others if header and TAG_NAME.fullmatch(header[at])]
        if (number is not None or header) and len(named or others) > 1 and not is_conllu and wants_tags:
            examples = ", ".join(f"{at} ({listed(dict.fromkeys(columns[at]), 3)})" for at in others)
            raise FormatError(f"{file.name}: the tags could be in column {examples}. Choose one with tag_column=.")
        tag = UPOS if is_conllu else (named or others)[-1]
    elif tag == word:
        raise FormatError(f"{file.name}: column {tag} holds the words. Check tag_column= and word_column=.")
    return ConllColumns(width, word, tag, number, header, is_conllu, is_quoted)


def _has_header(lines: list[list[str]]) -> bool:
    """The first line names the words, and either names the tags or stands above a column of them."""
    first, *others = lines
    if not any(map(WORD_NAME.fullmatch, first)) or any(map(ENTITY_TAG.fullmatch, first)):
        return False
    columns = zip(*(cells for cells in others if len(cells) == len(first)), strict=True)
    return any(map(TAG_NAME.fullmatch, first)) or any(map(_has_entities, columns))


def _are_plain(sentences: Sentences) -> bool:
    """Lines of several words, with neither the tags nor the even width of columns."""
    lines = list(chain.from_iterable(sentences))
    ((width, count),) = Counter(map(len, lines)).most_common(1)
    if width == 1 and count >= 0.9 * len(lines):
        return False
    tagged = sum(len(cells) > 1 and bool(ANY_TAG.fullmatch(cells[-1])) for cells in lines)
    is_even = count >= 0.9 * len(lines) and (1 < len(sentences) < len(lines) or width == 2)
    return not (is_even or tagged > len(lines) / 2 or _has_entities([cells[0] for cells in lines]))


def _has_entities(column: Sequence[str]) -> bool:
    return all(map(ENTITY_TAG.fullmatch, column)) and any("-" in cell for cell in column)


def _counting_column(sentences: Sentences, width: int) -> int | None:
    """It counts up in each sentence. Only the names of the sentence or the document may stand before it."""
    has_pairs = any(sentence[1:] for sentence in sentences)
    for at in range(width - 1):
        columns = [[cells[at] for cells in sentence] for sentence in sentences]
        if all(NUMBER.fullmatch(cell) for column in columns for cell in column):
            numbers = [[int(cell) for cell in column if cell.isdigit() and len(cell) < 19] for column in columns]
            steps = [second - first == 1 for column in numbers for first, second in pairwise(column)]
            if sum(steps) > 0.8 * len(steps) if has_pairs else width > 2 and all(own in ([0], [1]) for own in numbers):
                return at
        if not has_pairs or any(len(set(column)) > 1 for column in columns):
            break
    return None


def _refuse_swapped(file: DataFile, words: Sequence[str], tags: Sequence[str]) -> None:
    if len(set(tags)) > max(2 * len(set(words)), 20):
        raise FormatError(
            f"{file.name}: the words would be {listed(dict.fromkeys(words), 3)}, and the tags "
            f"{listed(dict.fromkeys(tags), 3)}. Name the right columns with word_column= and tag_column=."
        )
