"""The HTML tags that are tokens, and the tokenizer's ids for them."""

from dataclasses import dataclass

import numpy as np

from loading_scripts.tokens.tokenizers import Tokenizer

GENERIC = "element"
# `s` is missing on purpose: `<s>` and `</s>` begin and end a sequence in many vocabularies.
TAGS = (
    GENERIC,
    *("body", "header", "footer", "nav", "main", "section", "article", "aside", "address", "div"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "p", "pre", "blockquote", "figure", "figcaption", "details", "summary"),
    *("ul", "ol", "li", "dl", "dt", "dd", "table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td"),
    *("form", "fieldset", "legend", "label", "button", "select", "option", "textarea", "svg", "math"),
    *("a", "abbr", "b", "cite", "code", "del", "em", "i", "ins", "kbd", "mark", "q", "small", "span"),
    *("strong", "sub", "sup", "time", "u"),
)
"""Saved tokenizers and models depend on this list and its order."""

TOKENS = [token for tag in TAGS for token in (f"<{tag}>", f"</{tag}>")]
OPENING = {tag: 2 * index for index, tag in enumerate(TAGS)}
"""A tag's place in `TOKENS`. Its closing tag comes next."""


def add_html_tags(tokenizer: Tokenizer) -> Tokenizer:
    """Add the tags of `hbert` pages to a tokenizer, as special tokens, and return it. A second call adds nothing.

    A model for that tokenizer then needs `model.resize_token_embeddings(len(tokenizer))`.
    """
    tokenizer.add_special_tokens({"extra_special_tokens": TOKENS}, replace_extra_special_tokens=False)
    return tokenizer


@dataclass(frozen=True)
class PageIds:
    """What rows need from a tokenizer, apart from the ids of their text."""

    start: int
    pad: int
    tags: np.ndarray
    """The id of each of `TOKENS`."""

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "PageIds":
        special = {token.content: index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        if not special.keys() >= set(TOKENS):
            raise ValueError(
                "The tokenizer has no tokens for HTML tags, and padloom never changes yours. Call "
                "padloom.add_html_tags(tokenizer) first, or pass the tokenizer's name."
            )
        if tokenizer.cls_token_id is None or tokenizer.pad_token_id is None:
            raise ValueError("Pages need a tokenizer with a cls_token and a pad_token, such as BERT's.")
        tags = np.array([special[token] for token in TOKENS], np.int32)
        return cls(tokenizer.cls_token_id, tokenizer.pad_token_id, tags)
