"""Parses a page into its visible text and the elements around it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from loading_scripts.pages.details import Details, Element, details_of, is_in_picture, selected
from loading_scripts.pages.gaps import GAPS, KEEP, PARAGRAPH
from loading_scripts.pages.nesting import refuse_deep_nesting
from loading_scripts.pages.tags import GENERIC, OPENING, TOKENS

TEXT, NOTHING = len(TOKENS), len(TOKENS) + 1
"""The symbols that are not places in `TOKENS`."""

HIDDEN = {"script", "style", "template", "iframe", "-comment", None}
BARE = {OPENING[tag] for tag in (GENERIC, "div", "span", "tbody")}
"""These say nothing about their contents."""


class Outline(NamedTuple):
    """A page in document order, without the elements that hold no visible text."""

    symbols: list[int]
    """Opening tags, closing tags and `TEXT`."""
    text: str
    """For each `TEXT` a NUL, which no parsed text holds, a space unless it goes on with a word, and its text."""
    blocks: list[tuple[int, int]]
    """Where in `symbols` each element that is not inline starts and ends, inner ones first."""
    details: Details | None
    selected: np.ndarray | None
    """With selectors, the class of each `TEXT`."""


def outline_of(html: str, *, layout: bool, split_inline: bool, selectors: Mapping[str, str] | None) -> Outline:
    """A crawl runs no scripts, so the page is read as a browser without scripts shows it."""
    refuse_deep_nesting(data := html.removeprefix("\ufeff").encode(errors="ignore"))
    parser = LexborHTMLParser(data, options=LexborDocumentOptions.WO_EVENTS, scripting=False)
    symbols: list[int] = []
    blocks: list[tuple[int, int]] = []
    pieces: list[str] = []
    parents: list[tuple[Any, int, int, str, bool]] = []
    elements: list[Element] = []
    node: Any = parser.body
    generic, texts, in_pre, notes_elements = OPENING[GENERIC], 0, False, layout or selectors
    while node is not None or parents:
        if node is None:
            node, start, first, gap, in_pre = parents.pop()
            pieces.append(gap)
            if first == texts:
                symbols.pop()
            elif gap or split_inline or (blocks and blocks[-1][0] > start):
                _close_block(start, symbols, blocks)
            else:
                symbols.append(symbols[start] + 1)
            if notes_elements and first < texts:
                elements.append((first, texts, len(parents), node))
        elif (tag := node.tag) == "-text":
            if (text := node.text_content).isspace():
                text = text if in_pre else " "
            elif symbols[-1] != TEXT and text:
                symbols.append(TEXT)
                pieces.append("\0")
                texts += 1
            pieces.append(text.translate(KEEP) if in_pre else text)
        elif tag not in HIDDEN and (tag != "title" or is_in_picture(node)):
            gap = GAPS.get(tag, PARAGRAPH)
            pieces.append(" " if split_inline and not (gap or in_pre) and _follows_its_like(node) else gap)
            if (child := node.first_child) is not None:
                parents.append((node, len(symbols), texts, gap, in_pre))
                symbols.append(OPENING.get(tag, generic))
                node, in_pre = child, in_pre or tag == "pre"
                continue
        node = node.next if parents else None
    marked = "".join(pieces)
    folded = " ".join(["", *marked.split()]).replace(" \0 ", "\0 ").replace(" \0", "\0 ")
    details = details_of(parser, html, elements, marked) if layout else None
    return Outline(symbols, folded, blocks, details, selected(parser, elements, selectors) if selectors else None)


def _follows_its_like(node: Any) -> bool:
    """Neighbours with a class in common are items of a list, such as two prices, and not parts of one word."""
    if (other := node.prev) is None or other.tag != node.tag:
        return False
    ours, theirs = ((own.attributes.get("class") or "").split() for own in (node, other))
    return not set(ours).isdisjoint(theirs)


def _close_block(start: int, symbols: list[int], blocks: list[tuple[int, int]]) -> None:
    """End the block that opened at `start`. If it only wraps another, the two become one."""
    tag = symbols[start]
    if blocks and blocks[-1] == (start + 1, len(symbols)):
        if symbols[start + 1] not in BARE:
            tag = symbols[start + 1]
        symbols[start], symbols[start + 1] = tag, NOTHING
        del symbols[-1], blocks[-1]
    symbols.append(tag + 1)
    blocks.append((start, len(symbols)))
