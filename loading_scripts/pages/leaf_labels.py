"""A class for each leaf: from the text that a page should give, or from CSS selectors."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.config import name_list
from loading_scripts.files.errors import shown

OTHER, CONTENT = "other", "content"
WORD = re.compile(r"\w+")


def checked_selectors(given: Any) -> dict[str, str] | None:
    """From a dict, or from texts such as `price=.price`. They are sorted by name."""
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else [own.partition("=")[::2] for own in name_list("selectors", given)]
    )
    selectors: dict[str, str] = {}
    for name, selector in pairs:
        if not (isinstance(name, str) and isinstance(selector, str) and name and selector.strip()):
            raise ValueError(
                f'selectors must give each name a selector, as in {{"price": ".price"}}, not {shown(given)}.'
            )
        if name in (OTHER, *selectors):
            raise ValueError(
                f"The name {shown(name)} in selectors is taken. Choose another, or join selectors by a comma."
            )
        try:
            LexborHTMLParser("").css(selector)
        except SelectolaxError:
            raise ValueError(f"{shown(selector)}, for {shown(name)}, is no valid CSS selector. Fix it.") from None
        selectors[name] = selector
    return dict(sorted(selectors.items())) or None


def by_content(texts: Sequence[str], content: str) -> np.ndarray:
    """For a page's leaves in document order: 1 if half of the words lie in runs of three that the content has too.

    So it is for a leaf that is a whole line of the content. One without words has no label.
    """
    lines, leaves = ([tuple(WORD.findall(text.lower())) for text in own] for own in (content.splitlines(), texts))
    wanted, words = (list(chain.from_iterable(own)) for own in (lines, leaves))
    known, whole = set(zip(wanted, wanted[1:], wanted[2:], strict=False)), set(lines)
    begins = np.fromiter(map(known.__contains__, zip(words, words[1:], words[2:], strict=False)), bool)
    covered = np.append(0, (np.convolve(np.append(begins, False), [1, 1, 1]) > 0).cumsum())
    sizes = np.array(list(map(len, leaves)))
    is_content = 2 * np.diff(covered[sizes.cumsum()], prepend=0) >= sizes
    return np.where(sizes > 0, is_content | np.array([own in whole for own in leaves]), IGNORE)


def by_selectors(of_tokens: np.ndarray, start: np.ndarray, end: np.ndarray, classes: int) -> np.ndarray:
    """The class that most of each leaf's tokens have. A field wins a tie with `other`."""
    sums = (np.append(0, (of_tokens == number).cumsum()) for number in reversed(range(classes)))
    return np.where(start < end, classes - 1 - np.argmax([own[end] - own[start] for own in sums], axis=0), IGNORE)
