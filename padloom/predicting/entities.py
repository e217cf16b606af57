"""A text's entities, from the tags of its tokens."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from loading_scripts.tokens.offsets import code_points, holds
from padloom.predicting.tags import TagAnswers
from padloom.predicting.windows import record_starts, stored, windows_of

TAG = re.compile(r"(?:([BIESLU])[-_](?=.))?(.*)", re.DOTALL)
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
"""Thai, Lao, Tibetan, Burmese and Khmer."""
ENTITY = pa.struct(
    {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "label": pa.string(), "score": pa.float32()}
)


class Entity(NamedTuple):
    start: int
    end: int
    text: str
    label: str
    score: float


def is_unspaced(char: str) -> bool:
    """Whether its script leaves no spaces between words. Korean has none between a name and its particle."""
    return unicodedata.east_asian_width(char) in "WFH" or bool(UNSPACED.match(char))


def _is_in_word(char: str) -> bool:
    kind = unicodedata.category(char)[0]
    return kind in "LMN" and not is_unspaced(char)


def entities_of(
    rows: pa.Table, firsts: np.ndarray, outputs: np.ndarray, names: Sequence[str], *, whole_words: bool = True
) -> Iterator[list[Entity]]:
    """`outputs` have a tag and its probability for each token. A token goes by the window in whose middle it is."""
    tags = [match.groups("I") for name in names if (match := TAG.fullmatch(name))]
    for text, numbers, offsets in windows_of(rows, "text", firsts):
        own = [np.flatnonzero(places[:, 1] > places[:, 0]) for places in offsets]
        tokens = [
            np.hstack([at[real], outputs[row, real]]) for row, at, real in zip(numbers, offsets, own, strict=True)
        ]
        tokens = [window for window in tokens if len(window)] or tokens[:1]
        cuts = [0, *((a[-1, 1] + b[0, 0]) / 2 for a, b in pairwise(tokens)), np.inf]
        joined = np.concatenate([w[(cuts[at] <= w[:, 0]) & (w[:, 0] < cuts[at + 1])] for at, w in enumerate(tokens)])
        yield list(_decoded(text, _words(text, joined) if whole_words and len(joined) else joined, tags))


def _words(text: str, tokens: np.ndarray) -> np.ndarray:
    """The tokens of one word, or of one character, become one, which has the tag of the first."""
    (start, end), in_word = tokens[:, :2].T.astype(int), holds(_is_in_word, code_points(text))
    goes_on = (start[1:] < end[:-1]) | ((start[1:] == end[:-1]) & in_word[start[1:]] & in_word[end[:-1] - 1])
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    words = tokens[firsts]
    words[:, 1] = np.maximum.reduceat(end, firsts)
    return words


def _decoded(text: str, tokens: np.ndarray, tags: list[Any]) -> Iterator[Entity]:
    """It takes BIO, BIOES, BILOU and plain tags."""
    found: list[tuple[str, list[list[float]]]] = []
    open_label = None
    for token in tokens.tolist():
        mark, label = tags[int(token[2])] if token[2] >= 0 else ("I", "O")
        if label != "O":
            found += [(label, [])] if label != open_label or mark in "BSU" else []
            found[-1][1].append(token)
        open_label = label if mark in "BI" else None
    for label, own in found:
        start, end = int(own[0][0]), int(own[-1][1])
        yield Entity(start, end, text[start:end], label, sum(token[3] for token in own) / len(own))


class EntityAnswers(TagAnswers):
    """The `prediction` lists a text's entities. Its `score` is that of the least certain one."""

    def table(self, outputs: np.ndarray) -> pa.Table:
        rows = stored(self.split, "text", "offsets", "source", "part")
        firsts = record_starts(rows)
        found = list(entities_of(rows, firsts, outputs, self.names))
        scores = pa.array([min((entity.score for entity in own), default=None) for own in found], pa.float32())
        table = self.beside(self.split, firsts, pa.array(found, pa.list_(ENTITY)), scores)
        texts = [text for text, *_ in windows_of(rows, "text", firsts)]
        return table.set_column(table.column_names.index("text"), "text", pa.array(texts, pa.string()))
