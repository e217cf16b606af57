"""Parses a page into its visible text and the elements around it."""

from typing import Any, NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from loading_scripts.pages.nesting import refuse_deep_nesting
from loading_scripts.pages.tags import GENERIC, OPENING, TOKENS

TEXT, NOTHING = len(TOKENS), len(TOKENS) + 1
"""The symbols that are not places in `TOKENS`."""

HIDDEN = {"script", "style", "template", "iframe", "-comment", None}
INLINE = {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i"),
    *("ins", "kbd", "label", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span", "strike", "strong"),
    *("sub", "sup", "time", "tt", "u", "var", "wbr"),
}
"""These lie within a line of text, and don't end a word."""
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


def outline_of(html: str) -> Outline:
    """A crawl runs no scripts, so the page is read as a browser without scripts shows it."""
    refuse_deep_nesting(data := html.removeprefix("\ufeff").encode(errors="ignore"))
    parser = LexborHTMLParser(data, options=LexborDocumentOptions.WO_EVENTS, scripting=False)
    symbols: list[int] = []
    blocks: list[tuple[int, int]] = []
    pieces: list[str] = []
    parents: list[tuple[Any, int, bool]] = []
    node: Any = parser.body
    generic = OPENING[GENERIC]
    while node is not None or parents:
        if node is None:
            node, start, inline = parents.pop()
            if not inline:
                pieces.append(" ")
            if start == len(symbols) - 1:
                symbols.pop()
            elif inline and not (blocks and blocks[-1][0] > start):
                symbols.append(symbols[start] + 1)
            else:
                _close_block(start, symbols, blocks)
        elif (tag := node.tag) == "-text":
            if (text := node.text_content).isspace():
                text = " "
            elif symbols[-1] != TEXT and text:
                symbols.append(TEXT)
                pieces.append("\0")
            pieces.append(text)
        elif tag not in HIDDEN and (tag != "title" or _is_in_picture(node)):
            if not (inline := tag in INLINE):
                pieces.append(" ")
            if (child := node.first_child) is not None:
                parents.append((node, len(symbols), inline))
                symbols.append(OPENING.get(tag, generic))
                node = child
                continue
        node = node.next if parents else None
    folded = " ".join(["", *"".join(pieces).split()]).replace(" \0 ", "\0 ").replace(" \0", "\0 ")
    return Outline(symbols, folded, blocks)


def _is_in_picture(node: Any) -> bool:
    """An image in a `noscript` of the head ends the head, and so puts the page's own title into the body."""
    while (node := node.parent) is not None and node.tag != "svg":
        pass
    return node is not None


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
