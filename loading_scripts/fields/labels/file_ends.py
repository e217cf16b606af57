"""A file's first and last rows, which may be no records at all: a header, a row of totals, a row that was cut."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loading_scripts.fields.labels.values import BlockLabels, Label
from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records

LAST_ROWS = 3
"""A sheet may end in a sum, a mean and a count."""
FEWEST_ROWS = 10
"""Below fewer rows, a label is often their sum or mean by chance."""
TOTAL_WORD = re.compile(
    r"\s*((grand |sub)?total[es]?|sum|average|avg\.?|mean|gesamt|summe|mittelwert|durchschnitt|somme|moyenne|suma"
    r"|promedio|m[eé]dia|итого|среднее|合[计計]|总计|平均|합계|평균)\s*:?\s*",
    re.IGNORECASE,
)
LABEL_WORD = re.compile(r"\s*(labels?|class|category|target|sentiment|intent|topic|tag|y)\s*", re.IGNORECASE)


class Cell(NamedTuple):
    written: object
    label: Label | None
    place: Place

    @property
    def number(self) -> float:
        return np.nan if self.label is None or isinstance(self.label, str) else float(self.label)


class Sums(NamedTuple):
    """Of the labels that are numbers."""

    rows: int = 0
    total: float = 0
    largest: float = -np.inf
    all_whole: bool = True

    def with_more(self, values: np.ndarray) -> "Sums":
        values = values[np.abs(values) < 1e100]
        whole, largest = self.all_whole and (values == np.rint(values)).all(), values.max(initial=self.largest)
        return Sums(self.rows + len(values), self.total + values.sum(), largest, whole)


@dataclass
class FileEnds:
    """One label column of one file. `add` all its blocks in order."""

    header: Cell | None = None
    """The first row's label, if the file was read without a header."""
    last: list[Cell] = field(default_factory=list)
    above: Sums = field(default_factory=Sums)
    """Of the rows above `last`."""
    last_values: Sequence[object] = ()
    ends_open: bool = False

    def add(self, records: Records, key: str, labels: BlockLabels) -> None:
        def cell(index: int) -> Cell:
            return Cell(labels.written[labels.codes[index]], labels.meanings[labels.codes[index]], records.place(index))

        if records.lacks_header:
            self.header = cell(0)
        numbers = np.array([label if type(label) in (int, float) else np.nan for label in labels.meanings], float)
        values = np.concatenate([[cell.number for cell in self.last], numbers[labels.codes]])
        self.above = self.above.with_more(values[:-LAST_ROWS])
        self.last = [*self.last, *map(cell, range(len(records))[-LAST_ROWS:])][-LAST_ROWS:]
        self.last_values, self.ends_open = records.last_row, records.open_column == key

    def refuse_totals(self) -> None:
        """A label that is the sum or mean of those above, if its row says so or the number stands out among them."""
        above = self.above
        for cell in self.last:
            texts = [value for value in self.last_values if isinstance(value, str)] if cell is self.last[-1] else []
            decimals = len(re.split("[.,]", f"{str(cell.written).strip()}.")[1])
            slack = (0.51 * 10**-decimals if decimals else 0) + 1e-9 * abs(cell.number)
            is_sum = above.rows > 1 and abs(cell.number - above.total) <= slack
            is_mean = above.rows > 1 and abs(cell.number - above.total / above.rows) <= slack
            # After whole numbers, the next one is just a further class.
            is_fraction = not cell.number.is_integer()
            stands_out = cell.number > above.largest + above.all_whole or (above.all_whole and is_fraction)
            telling = any(map(TOTAL_WORD.fullmatch, texts)) or (stands_out and above.rows >= FEWEST_ROWS)
            if (is_sum or is_mean) and telling:
                raise FormatError(
                    f"{cell.place}: the label {shown(cell.written)} is the {'sum' if is_sum else 'mean'} of those "
                    "above, so this looks like a spreadsheet's row of totals. Remove the row. If it is a record, move "
                    "it further up, or list the classes in label_names=."
                )
            above = above.with_more(np.array([cell.number]))

    def refuse_cut(self, counts: Counter[Label | None]) -> None:
        """`counts` says how often each class occurs in all files."""
        written, label, place = self.last[-1]
        if not self.ends_open or counts[label] != 1 or (label is None and written != ""):
            return
        if isinstance(label, int) and {label - 1, label + 1} & counts.keys():  # A class id among its neighbours.
            return
        singles = sum(count == 1 for other, count in counts.items() if other not in (None, label))
        if label is not None and singles > 2:  # Where other classes occur once, that says nothing.
            return
        start = str(written).strip()
        whole = [str(other) for other in counts if other not in (None, label) and str(other).strip().startswith(start)]
        if whole:
            raise FormatError(
                f"{place}: the file looks truncated. It ends without a line break in the label {shown(written)}, which "
                f"occurs nowhere else and is the start of {shown(whole[0])}. Download it again. If it is complete, end "
                "it with a line break, or list the classes in label_names=."
            )


def refuse_headers(files: Sequence[FileEnds], counts: Counter[Label | None]) -> None:
    """A word that is a label only in first rows. Where no label repeats, that says nothing."""
    firsts = [file.header for file in files if file.header and isinstance(file.header.label, str)]
    in_first_rows = Counter(cell.label for cell in firsts)
    for written, label, place in firsts:
        others = [(other, count) for other, count in counts.items() if other not in (None, label)]
        telling = LABEL_WORD.fullmatch(str(label)) or any(n > 1 or not isinstance(other, str) for other, n in others)
        if counts[label] <= in_first_rows[label] and telling:
            raise FormatError(
                f"{place}: the label {shown(written)} occurs in no other row, so this line looks like a header. "
                "Leave out column_names=, and choose columns by their own names with text_key= and label_key=. "
                "If it is a record, list the classes in label_names=."
            )
