"""The text of each leaf, as the page has it."""

from bisect import bisect_right

import numpy as np

from loading_scripts.pages.gaps import as_shown
from loading_scripts.pages.outline import TEXT, Outline
from loading_scripts.tokens.encoder import Encoder


class LeafText:
    """`firsts` and `lengths` say which tokens of a stream each of the page's symbols became."""

    def __init__(self, page: Outline, firsts: np.ndarray, lengths: np.ndarray, encoder: Encoder) -> None:
        is_text = np.array(page.symbols) == TEXT
        self.text, self.parts, self.encoder = page.text, page.text.split("\0")[1:], encoder
        self.firsts, self.ends = firsts[is_text].tolist(), (firsts + lengths)[is_text].tolist()
        self.starts = np.cumsum([page.text.find("\0") + 1, *(len(part) + 1 for part in self.parts)]).tolist()
        self.details = page.details
        self._offsets: dict[int, list[int]] = {}

    def between(self, spans: np.ndarray) -> tuple[list[str], list[str]]:
        """For starts and ends in the stream: with a layout, the white space before each, and then their texts."""
        cuts = [(self._character(start), self._character(end)) for start, end in spans.tolist()]
        if self.details:
            return as_shown(self.details.marked, self.text, np.array(cuts))
        return [], [self.text[start:end].replace("\0", "").strip() for start, end in cuts]

    def _character(self, token: int) -> int:
        """Where a token begins. Only a text that is cut needs to be tokenized again for that."""
        part = bisect_right(self.ends, token)
        if part == len(self.parts) or token <= self.firsts[part]:
            return self.starts[part]
        if part not in self._offsets:
            self._offsets[part] = self.encoder.offsets(self.parts[part])
        return self.starts[part] + self._offsets[part][token - self.firsts[part]]
