"""Finds the assistant's turns in a chat template's text, whether or not the template marks them.

It compares a conversation's text with one that has a placeholder for each message or, failing that, for each answer.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from loading_scripts.conversations.messages import BadChat, Chat, Message
from loading_scripts.files.errors import shown

PLACEHOLDER = "\ufdd0"
"""Unicode keeps U+FDD0 to U+FDEF for programs' own use."""
QUESTION, ANSWER = {"role": "user", "content": "question"}, {"role": "assistant", "content": PLACEHOLDER}
CALL = {"id": "123456789", "type": "function", "function": {"name": "f", "arguments": {"a": PLACEHOLDER}}}
NOT_FOUND = "padloom cannot tell where the template puts the assistant's turn. Check the record, or chat_template=."


class Turn(NamedTuple):
    start: int
    stop: int
    """Where the token that ends it begins."""


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = sorted((token.content for token in tokenizer.added_tokens_decoder.values()), key=len, reverse=True)
        self._added = re.compile("|".join(re.escape(token) for token in added if token.strip()) or "(?!)")
        try:
            parts = self.render([QUESTION, ANSWER] * 2).split(PLACEHOLDER)
        except BadChat as problem:
            raise ValueError(f"The chat template fails on a plain conversation: {problem}") from None
        if len(parts) != 3:
            raise ValueError("The chat template does not write each answer once. Pass another chat_template=.")
        before, between, after = parts
        stops = [self._added.match(text.lstrip()) for text in (after, between)]
        if not all(stops):
            raise ValueError(
                f"The chat template ends the assistant's turns with {shown(between)} and {shown(after)}, which do not "
                "both begin with an added token of the tokenizer, so a model could not learn to stop. Add its markers "
                "with add_special_tokens, or pass another chat_template=."
            )
        self.stops = list(dict.fromkeys(match[0] for match in stops if match))
        self.stops += [stop for stop in self._stop_of_a_call() if stop not in self.stops]
        self._stop = re.compile(rf"\s*({'|'.join(map(re.escape, self.stops))})")
        self._header = self._header_in(before)
        self._frame = lru_cache(1024)(self._frame_of)

    def render(self, messages: list[Message], tools: Any = None, **options: Any) -> str:
        try:
            return self.tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options)
        except (TemplateError, TypeError, ValueError, AttributeError) as error:
            raise BadChat(f"the chat template refuses it ({shown(str(error), 200)}). Fix the record.") from None

    def turns(self, chat: Chat) -> tuple[str, list[Turn]]:
        """The conversation's text, and the turns to learn."""
        text, answers = self.render(chat.messages, chat.tools), [at for at, taught in enumerate(chat.taught) if taught]
        turns = self._framed_turns(chat, text) or self._plain_turns(chat, text, answers)
        return text, turns or [self._any_turn(chat, text, at) for at in answers]

    def _framed_turns(self, chat: Chat, text: str) -> list[Turn] | None:
        """Conversations with the same roles have the same text around their messages, which is rendered once."""
        if chat.tools or any(len(message) > 2 for message in chat.messages):
            return None
        frame = self._frame(tuple(message["role"] for message in chat.messages))
        return self._filled(frame, chat, text, range(len(chat.messages)))

    def _frame_of(self, roles: tuple[str, ...]) -> list[str]:
        with suppress(BadChat):
            frame = self.render([{"role": role, "content": PLACEHOLDER} for role in roles]).split(PLACEHOLDER)
            if all(map(str.strip, frame[1:])):  # Or it would be unclear to which message a space belongs.
                return frame
        return []

    def _plain_turns(self, chat: Chat, text: str, answers: list[int]) -> list[Turn] | None:
        if any(len(chat.messages[at]) > 2 for at in answers):
            return None
        messages = [ANSWER if taught else message for message, taught in zip(chat.messages, chat.taught, strict=True)]
        return self._filled(self.render(messages, chat.tools).split(PLACEHOLDER), chat, text, answers)

    def _filled(self, frame: list[str], chat: Chat, text: str, gaps: Sequence[int]) -> list[Turn] | None:
        """The turns, if the text is the frame with the messages at `gaps` in it, as they are or stripped."""
        if len(frame) != len(gaps) + 1 or not text.startswith(frame[0]):
            return None
        turns, start = [], len(frame[0])
        for at, following in zip(gaps, frame[1:], strict=True):
            content = chat.messages[at]["content"]
            forms = (content, content.strip(), content.lstrip("\n"), content.lstrip(), content.rstrip())
            end = next((start + len(form) for form in forms if text.startswith(form + following, start)), None)
            if end is None:
                return None
            if chat.taught[at]:
                if not (stop := self._stop.match(following)):
                    return None
                turns.append(Turn(start, end + stop.start(1)))
            start = end + len(following)
        return turns if start == len(text) else None

    def _any_turn(self, chat: Chat, text: str, at: int) -> Turn:
        """For one with tool calls or reasoning: from its header to the last stop before the next message's text."""
        message, start = chat.messages[at], self._first_change(chat, text, at)
        content = message["content"].strip()
        if len(message) > 2 or not text.startswith(content[:1], start) or "</think>" in content:
            earlier = self._first_change(chat, text, at - 1) if at else 0
            if self._header and (header := text.rfind(self._header, earlier, start + len(self._header))) >= 0:
                start = min(start, header + len(self._header))
        end = self._first_change(chat, text, at + 1) if at + 1 < len(chat.messages) else len(text)
        stops = [match.start(1) for match in self._stop.finditer(text, start, end)]
        if not stops:
            raise BadChat(NOT_FOUND)
        if message.get("tool_calls") and text[start : stops[-1]].strip() in ("", content):
            raise BadChat("the chat template leaves out its tool calls. Pass a chat_template= that writes them.")
        return Turn(start, stops[-1])

    def _first_change(self, chat: Chat, text: str, at: int) -> int:
        """Where the text first differs if message `at` holds only the placeholder."""
        message = chat.messages[at]
        plain = ANSWER if message["role"] == "assistant" else message | {"content": PLACEHOLDER}
        for later in (chat.messages[at + 1 :], []):  # A tool's answer may need the call that is now gone.
            with suppress(BadChat):
                if PLACEHOLDER in (other := self.render([*chat.messages[:at], plain, *later], chat.tools)):
                    return _shared(text, other)
        raise BadChat(f"the chat template leaves out a message of the role {message['role']!r}. Check chat_template=.")

    def _stop_of_a_call(self) -> list[str]:
        """Some templates end a tool call with a token of its own."""
        with suppress(BadChat):
            text = self.render([QUESTION, {"role": "assistant", "content": "", "tool_calls": [CALL]}])
            tokens = self._added.findall(text.rpartition(PLACEHOLDER)[2]) if PLACEHOLDER in text else []
            return [] if set(tokens) & set(self.stops) else tokens[-1:]
        return []

    def _header_in(self, before_answer: str) -> str:
        """What opens an assistant's turn, both in a prompt and in a finished conversation."""
        with suppress(BadChat):
            asked, prompted = (self.render([QUESTION], add_generation_prompt=add) for add in (False, True))
            return prompted[_shared(asked, prompted) : _shared(prompted, before_answer)]
        return ""


def _shared(first: str, second: str) -> int:
    """The length of the start that two texts share."""
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071
