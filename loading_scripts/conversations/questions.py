"""Finds a conversation's first question again in its text, as that decides its split in a hold-out."""

from collections.abc import Callable
from os.path import commonprefix
from typing import Any

from loading_scripts.conversations.template import ANSWER, MARKED_QUESTION, PLACEHOLDER, Template
from loading_scripts.pipeline.hold_outs import folded_text


def first_question(tokenizer: Any) -> Callable[[str], bytes]:
    """From a row's text to the key of what lies in its first user turn."""
    if not tokenizer.chat_template:
        return folded_text
    template = Template(tokenizer)
    parts = template.tried(MARKED_QUESTION, ANSWER, MARKED_QUESTION, ANSWER).split(PLACEHOLDER)
    if len(parts) != 3:
        return folded_text
    opening = folded_text(commonprefix([part[::-1] for part in parts[:2]])[::-1])  # noqa: RUF071
    closing = folded_text(token[0] if (token := template.added.search(template.headers[0])) else template.headers[0])

    def key(text: str) -> bytes:
        whole = folded_text(text)
        question = whole.partition(opening)[2] if opening and opening in whole else whole
        return question.partition(closing)[0] if closing else question

    return key
