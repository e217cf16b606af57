"""What a page says beside its tags and its text: the names of its elements, its title, and what it claims to be."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from loading_scripts.files.errors import shown
from loading_scripts.pages.decoding import BadPage

NAMING = ("class", "id", "role", "itemprop")
SCHEMA_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(\w{1,40})"')
LONGEST = 300
"""The characters of a title, or of an element's name, that count."""
Element = tuple[int, int, int, Any]
"""One that has visible text: the number of its first text and of the one after its last, its depth, and its node."""


class Details(NamedTuple):
    elements: np.ndarray
    """The three numbers of each `Element`, inner ones first."""
    names: list[str]
    """For each, its tag, a space and the values of its attributes in `NAMING`."""
    title: str
    types: str
    """The page's types in Open Graph and JSON-LD."""
    marked: str
    """Its text with the white space of `gaps`."""


def details_of(parser: Any, html: str, elements: list[Element], marked: str) -> Details:
    title = next((node for node in parser.tags("title") if not is_in_picture(node)), None)
    graph = parser.head.css_first('meta[property="og:type"]')
    types = [graph.attributes.get("content") or ""] if graph else []
    *numbers, nodes = zip(*elements, strict=True) if elements else [()] * 4
    return Details(
        np.array(numbers, np.int64).T,
        list(map(_name, nodes)),
        " ".join(title.text().split()) if title else "",
        " ".join(dict.fromkeys([*types, *SCHEMA_TYPE.findall(html)])),
        marked,
    )


def _name(node: Any) -> str:
    if not (attributes := node.attributes):
        return f"{node.tag} "
    is_hidden = "hidden" in attributes or ("style" in attributes and "none" in (attributes["style"] or ""))
    return f"{node.tag} {'hidden ' * is_hidden}{' '.join(filter(None, map(attributes.get, NAMING)))}"


def is_in_picture(node: Any) -> bool:
    """An image in a `noscript` of the head ends the head, and so puts the page's own title into the body."""
    while (node := node.parent) is not None and node.tag != "svg":
        pass
    return node is not None


def selected(parser: Any, elements: list[Element], selectors: Mapping[str, str]) -> np.ndarray:
    """For each text, the number from 1 of the selector that matches the innermost element around it, or else 0."""
    numbers, names = dict[int, int](), list(selectors)
    for number, selector in enumerate(selectors.values(), 1):
        for node in parser.css(selector):
            if (other := numbers.setdefault(node.mem_id, number)) != number:
                both = f"{shown(names[other - 1])} and {shown(names[number - 1])}"
                raise BadPage(f"one <{node.tag}> matches the selectors of both {both}. Narrow one of them.")
    found = np.zeros(elements[-1][1] if elements else 0, np.int64)
    for first, stop, _, node in reversed(elements) if numbers else ():
        if number := numbers.get(node.mem_id, 0):
            found[first:stop] = number
    return found
