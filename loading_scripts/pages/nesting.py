"""Refuses a page that nests too deeply. It follows the tags roughly, as the parser cannot be stopped once begun."""

import re
from collections import defaultdict

import numpy as np

from loading_scripts.pages.decoding import BadPage

MOST_OPEN_TAGS = 5_000
"""An HTML parser's time grows with the square of the nesting. Browsers stop at 512."""

VOID = set(b"area base br col embed hr img input link meta param source track wbr".split())
SELF_ENDING = set(b"p li dt dd tr td th option optgroup thead tbody tfoot rt rp".split())
TAG = re.compile(
    rb"""<(?:
        (script|style)\b [^<]*+ (?:<(?!/\1) [^<]*+)*+
        | (/?) ([a-z][^\s/<>]*+) [^<>]*+ (?<!/)>
        | !-- .*? (?:-->|\Z)
    )""",
    re.DOTALL | re.VERBOSE,
)


def refuse_deep_nesting(html: bytes) -> None:
    codes = np.frombuffer(html, np.uint8)
    if np.count_nonzero((codes[:-1] == ord("<")) & (codes[1:] != ord("/"))) <= MOST_OPEN_TAGS:
        return
    stack = [b""]
    open_now: dict[bytes, int] = defaultdict(int)
    for _, closes, name in TAG.findall(html.lower()):
        if closes:
            before = open_now[name]
            while before and open_now[name] == before:
                open_now[stack.pop()] -= 1
        elif name and name not in VOID:
            if name in SELF_ENDING and stack[-1] in SELF_ENDING:
                open_now[stack.pop()] -= 1
            stack.append(name)
            open_now[name] += 1
            if len(stack) > MOST_OPEN_TAGS + 1:
                raise BadPage(f"its tags nest deeper than the limit of {MOST_OPEN_TAGS:,}. Close or remove them.")
