"""Checks a span against its text, and finds it there."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loading_scripts.core.config import check_choice, option
from loading_scripts.core.counts import Counts
from loading_scripts.fields.windows import WindowConfig, Windows
from loading_scripts.files.errors import shown

UTF16 = 'It fits if offsets count UTF-16 units, as in JavaScript, so pass offsets="utf16".'


@dataclass
class PlacingConfig(WindowConfig):
    NEEDS_LENGTH = True

    offsets: str | None = option(
        None,
        'The unit of offsets: `"codepoints"` as Python does, or `"utf16"` as JavaScript does. By default the first, '
        "and a span that fits only the second is an error.",
    )
    misplaced: str = option(
        "error", 'If a span\'s own text is not at its offset, `"search"` takes the nearest occurrence, and counts it.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("offsets", self.offsets, (None, "codepoints", "utf16"))
        check_choice("misplaced", self.misplaced, ("error", "search"))


class BadSpan(Exception):
    """What is wrong with a record's spans, and what to do. The field adds where it is."""


class Span(NamedTuple):
    """It has both offsets, or its own text, or more."""

    start: int | None
    end: int | None
    text: str | None
    label: str = ""


def place_of(span: Span, text: str, config: PlacingConfig, counts: Counts, kind: str) -> tuple[int, int] | None:
    """Its start and end in code points, without white space, or `None` if it is nowhere. `kind` is its name."""
    start, end = _read(span, text, config.offsets)
    if span.start is None or not _fits(span, text, start, end):
        if span.text and (config.misplaced == "search" or (span.start is None and text.count(span.text) == 1)):
            if (found := _nearest(span.text, text, start)) is None:
                counts.losses[f"{kind}s left out, as their text lacks them"] += 1
                return None
            counts.losses[f"misplaced {kind}s moved to the nearest occurrence"] += span.start is not None
            start, end = found
        else:
            raise BadSpan(_fault(span, text, start, end, kind))
    elif span.text is None and config.offsets is None and _looks_shifted(span, text):
        raise BadSpan(
            f"the {kind} from {start} to {end} is {shown(text[start:end])}, which looks shifted. {UTF16} "
            'If it is right, pass offsets="codepoints".'
        )
    if not (core := (own := text[start:end]).strip()):
        raise BadSpan(f"the {kind} from {start} to {end} holds only white space. Fix it, or remove it.")
    start += len(own) - len(own.lstrip())
    return start, start + len(core)


def count_widened(windows: Windows, first: np.ndarray, stop: np.ndarray, spans: np.ndarray) -> int:
    """How many of the spans have an edge inside a token."""
    places = windows.tokens.places
    return int(np.count_nonzero((places[first, 0] < spans[:, 0]) | (places[stop - 1, 1] > spans[:, 1])))


def _read(span: Span, text: str, offsets: str | None) -> tuple[int, int]:
    start, end = span.start or 0, span.end
    if offsets == "utf16" and not text.isascii():
        start, end = _from_utf16(start, text), end and _from_utf16(end, text)
    return start, start + len(span.text or "") if end is None else end


def _from_utf16(offset: int, text: str) -> int:
    units = text[: max(offset, 0)].encode("utf-16-le")[: 2 * offset]
    return offset - (len(units) // 2 - len(units.decode("utf-16-le", "ignore")))


def _fits(span: Span, text: str, start: int, end: int) -> bool:
    """Label Studio spells out the line breaks in a span's own text."""
    own = text[start:end]
    return 0 <= start < end <= len(text) and (span.text in (None, own) or span.text == re.sub("[\r\n]", r"\\n", own))


def _nearest(own: str, text: str, start: int) -> tuple[int, int] | None:
    start = max(start, 0)
    pattern = r"(?:\\n|\r?\n)".join(map(re.escape, own.split("\\n")))
    found = (match.span(1) for match in re.finditer(f"(?=({pattern}))", text))
    return min(found, key=lambda place: abs(place[0] - start), default=None)


def _looks_shifted(span: Span, text: str) -> bool:
    return (
        not text.isascii()
        and _cuts_a_word(text, *_read(span, text, None))
        and not _cuts_a_word(text, *_read(span, text, "utf16"))
    )


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    own, first, last = text[start:end], text[max(start - 1, 0) : start + 1], text[max(end - 1, 0) : end + 1]
    return own != own.strip() or (len(first) == 2 and first.isalnum()) or (len(last) == 2 and last.isalnum())


def _fault(span: Span, text: str, start: int, end: int, kind: str) -> str:
    fix = 'Fix it, or pass misplaced="search" to take the nearest occurrence.' if span.text else "Fix it."
    if span.start is None:
        times = text.count(span.text or "")
        return f"the {kind} {shown(span.text)} has no offset, and occurs {times} times in its text. {fix}"
    fix = UTF16 if _fits(span, text, *_read(span, text, "utf16")) else fix
    if span.text and 0 <= start < len(text):
        return (
            f"the {kind} {shown(span.text)} is not at {span.start}, where the text has {shown(text[start:end])}. {fix}"
        )
    what = f"{kind} {shown(span.text)}" if span.text else kind
    return f"the {what} from {start} to {end} does not lie within its text, which has {len(text):,} characters. {fix}"
