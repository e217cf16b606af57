"""A page's white space as a browser shows it. In an outline, each kind is a character that counts as a space."""

import re

import numpy as np

from loading_scripts.tokens.offsets import code_points

PARAGRAPH, LINE, KEPT = "\x1d", "\x0b", "\x1e\x1f\x1c"
"""The last are a line break, a space and a tab that are not folded."""
KEEP, RESTORE = str.maketrans("\n \t", KEPT), str.maketrans(KEPT, "\n \t")
INLINE = (
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i"),
    *("ins", "kbd", "label", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span", "strike", "strong"),
    *("sub", "sup", "time", "tt", "u", "var", "wbr"),
)
"""These lie within a line of text, and don't end a word."""
GAPS = {
    **dict.fromkeys(INLINE, ""),
    **dict.fromkeys(("td", "th", "img", "picture", "source", "input", "button", "svg", "path", "use", "math"), " "),
    **dict.fromkeys(("mi", "mn", "mo", "mrow", "msub", "msup", "rt", "rp", "meta", "link", "noscript"), " "),
    **dict.fromkeys(("li", "tr", "dt", "dd", "option"), LINE),
    "br": KEPT[0],
}
"""What stands on each side of an element. For all others it is `PARAGRAPH`."""
RUN, NOT_KEPT = re.compile(r"\s{2,}|[^\S ]"), re.compile(f"[^{KEPT}]")


def as_shown(marked: str, folded: str, cuts: np.ndarray) -> tuple[list[str], list[str]]:
    """For each start and end in the folded text: the white space before it on the page, and its text there."""
    shown = RUN.sub(_gap, marked.replace("\0", ""))
    codes = code_points(shown)
    solid = np.flatnonzero((codes != ord(" ")) & (codes != ord("\n")) & (codes != ord("\t")))
    codes = code_points(folded)
    first, stop = np.flatnonzero((codes != ord(" ")) & (codes != 0)).searchsorted(cuts).T
    ends = np.append(0, solid + 1)
    before, end = ends[first], ends[stop]
    edges = np.stack([before, np.minimum(np.append(solid, len(shown))[first], end), end], 1).tolist()
    return [shown[left:start] for left, start, _ in edges], [shown[start:right] for _, start, right in edges]


def _gap(match: re.Match[str]) -> str:
    kept = NOT_KEPT.sub("", match[0]).translate(RESTORE)
    lines = 2 if PARAGRAPH in match[0] else LINE in match[0]
    return "\n" * (lines - kept.count("\n")) + kept or " "
