"""Numbers such as `1,250`, whose mark may part the decimals or the thousands."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.fields.labels.values import BlockLabels
from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records

PATTERNS = {
    (mark, is_open): re.compile(
        rf"^ *[-+]?(?{'=' if is_open else '!'}[1-9]\d?\d?[,.]\d\d\d *$)\d*[{mark}]\d+ *$", re.MULTILINE
    )
    for mark in ",."
    for is_open in (False, True)
}
"""For each mark, the numbers in which it must part decimals, and those in which that is open."""


@dataclass
class DecimalMarks:
    """One label column of one file. `add` all its blocks."""

    examples: dict[tuple[str, bool], tuple[str, Place]] = field(default_factory=dict)
    expects_commas: bool = False

    def add(self, records: Records, labels: BlockLabels) -> None:
        self.expects_commas = records.decimal_comma
        texts = "\n".join(text for text in labels.written if isinstance(text, str))
        for kind in (kind for kind in PATTERNS if kind not in self.examples and kind[0] in texts):
            if (match := PATTERNS[kind].search(texts)) and match[0] in labels.written:
                index = int(np.argmax(labels.codes == labels.written.index(match[0])))
                self.examples[kind] = match[0], records.place(index)

    def telling(self, column: pa.Array) -> list[int]:
        """Among plain numbers, the first of each kind that `add` has no example of."""
        found = []
        for mark, is_open in PATTERNS.keys() - self.examples.keys() if isinstance(column, pa.StringArray) else ():
            if len(marked := np.flatnonzero(pc.match_substring(column, mark))):
                numbers = column.take(marked)
                has_three = pc.match_substring_regex(numbers, r"^[-+]?[1-9]\d?\d?[,.]\d\d\d$")
                is_kind = (
                    has_three if is_open else pc.and_not(pc.match_substring_regex(numbers, r"[,.]\d+$"), has_three)
                )
                found += marked[np.flatnonzero(is_kind)[:1]].tolist()
        return found

    def refuse_ambiguous(self) -> None:
        """A comma parts decimals if the file shows so elsewhere, and a point unless it does."""
        marks = {mark for mark, _ in self.examples}
        has_commas = self.expects_commas or (",", False) in self.examples
        for mark in sorted(marks):
            if (mark, True) in self.examples and (len(marks) > 1 or (mark == "," and not has_commas)):
                text, place = self.examples[mark, True]
                raise FormatError(
                    f"{place}: the label {shown(text)} is ambiguous, as its {mark!r} may be a decimal mark or a "
                    "thousands separator. Write all numbers with a decimal point, and without thousands separators."
                )
