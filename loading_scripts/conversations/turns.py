"""Finds each part of a conversation in a template's text, and so both the turns to learn and all that was left out.

The conversation is rendered a second time, with a mark at both ends of each part. The template needs no marks of its
own. Most conversations without tools are spared that, as those of one shape have the same text around their messages.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise
from typing import Any, NamedTuple

from loading_scripts.conversations.messages import BadChat, Conversation, Message
from loading_scripts.conversations.template import PLACEHOLDER, Template

MARK = re.compile(rf"(?:{PLACEHOLDER}|\\ufdd0)(\d+)(?:{PLACEHOLDER}|\\ufdd0)")
"""A template may write it as JSON escapes it."""
NOT_FOUND = "padloom cannot tell where the template puts the assistant's turn. Check the record, or chat_template=."
TOOLS, SLOT = -1, "\ufdd4"


class Turn(NamedTuple):
    start: int
    stop: int
    """Where the token that ends it begins."""
    message: int


class TurnPart(NamedTuple):
    message: int
    """Its message's place in the conversation, or `TOOLS`."""
    kind: str
    """`"content"`, `"reasoning"`, `"tool_calls"` or `"tools"`."""


class Rendered(NamedTuple):
    text: str
    turns: Iterable[Turn]
    """Those of the taught messages that lost no part. Reading them may raise `BadChat`, so look at `lost` first."""
    lost: list[TurnPart]


class ChatOutline(NamedTuple):
    """A conversation that was rendered with a `SLOT` in the place of each text."""

    around: list[str]
    slots: list[TurnPart]
    turns: list[tuple[Turn, int, int]]
    """Each with the numbers of slots before its start and before its stop."""
    lost: list[TurnPart]

    def filled(self, chat: Conversation, text: str) -> Rendered | None:
        """It is `None` unless `text` is just this outline with the chat's texts in its slots."""
        texts = [getattr(chat.messages[at], kind).strip() for at, kind in self.slots]
        if "".join(chain(*zip(self.around, [*texts, ""], strict=True))) != text:
            return None
        shifts = [0, *accumulate(len(own) - len(SLOT) for own in texts)]
        turns = [Turn(start + shifts[a], stop + shifts[b], at) for (start, stop, at), a, b in self.turns]
        return Rendered(text, turns, self.lost)


class TurnFinder:
    def __init__(self, template: Template) -> None:
        self.template = template
        self._outline = lru_cache(1024)(self._outline_of)

    def rendered(self, chat: Conversation, *, prompted: bool = False) -> Rendered:
        text = self.template.render(chat, prompted=prompted)
        if not chat.tools and not any(message.calls for message in chat.messages):
            shape = ((m.role, _slotted(m.content), m.taught, _slotted(m.reasoning), m.in_tags) for m in chat.messages)
            if (outline := self._outline(tuple(shape), prompted)) and (found := outline.filled(chat, text)):
                return found

        marks = self._marked(chat, prompted=prompted)
        lost = marks.lost
        if marks.bare != text:  # The template looks at how a message begins or ends, and a mark has hidden that.
            marks = self._marked(chat, prompted=prompted, only_answers=True)
            lost = [p for p in lost if p.message == TOOLS or chat.messages[p.message].role != "assistant"] + marks.lost
        if not self.template.writes_arguments:
            lost += [part for part in marks.parts if part.kind == "tool_calls"]
        return Rendered(text, self._turns(chat, text, marks, lost), lost)

    def _marked(self, chat: Conversation, *, prompted: bool, only_answers: bool = False) -> "TurnMarks":
        marks = TurnMarks()
        marks.find(self.template.render(marks.put(chat, only_answers=only_answers), prompted=prompted))
        return marks

    def _outline_of(self, shape: tuple[tuple[Any, ...], ...], prompted: bool) -> ChatOutline | None:
        chat = Conversation([Message(*fields) for fields in shape])
        with suppress(BadChat):
            marks = self._marked(chat, prompted=prompted)
            text, slots = marks.bare, [marks.parts[number] for number in marks.places][::2]
            if len(marks.places) == 2 * text.count(SLOT):
                turns = self._turns(chat, text, marks, marks.lost)
                placed = [(turn, text.count(SLOT, 0, turn.start), text.count(SLOT, 0, turn.stop)) for turn in turns]
                return ChatOutline(text.split(SLOT), slots, placed, marks.lost)
        return None

    def _turns(self, chat: Conversation, text: str, marks: "TurnMarks", lost: list[TurnPart]) -> Iterator[Turn]:
        """A turn is a run of one message's marks, up to the next stop. Gemma 4 puts a tool's result between two."""
        taught = {at for at, message in enumerate(chat.messages) if message.taught} - {part.message for part in lost}
        if taught and marks.bare != text:
            raise BadChat(NOT_FOUND)
        by_message = groupby(marks.places, lambda number: marks.parts[number].message)
        runs = [(at, [marks.places[number] for number in run]) for at, run in by_message]
        done, opened = 0, None
        for (at, places), (following, (end, *_)) in pairwise([*runs, (TOOLS, [len(text)])]):
            if at in taught:
                start = self._start(chat.messages[at], text, done, places[0]) if opened is None else opened
                if stop := self.template.stop.search(text, places[-1], end):
                    yield Turn(start, stop.start(), at)
                    done, opened = stop.end(), None
                    continue
                if following not in taught:
                    raise BadChat(NOT_FOUND)
                opened = start  # The template joins this message with the next.
            done = places[-1]

    def _start(self, message: Message, text: str, earliest: int, first: int) -> int:
        """A plain answer begins with its text. Any other begins after its header, or else after the turn before."""
        template = self.template
        if message.is_plain:
            spaces = message.content[: len(message.content) - len(message.content.lstrip())]
            return first - next(len(s) for s in (spaces, spaces.lstrip("\n"), "") if text.endswith(s, earliest, first))
        ends = [stop.end() for stop in template.stop.finditer(text, earliest, first)]
        for header in template.headers:
            for token in reversed([*template.added.finditer(header)] or [*re.finditer(r"\S+", header)]):
                if (found := text.rfind(token[0], earliest, first)) >= 0:
                    ends.append(found + len(template.shared(header[token.start() :], text[found:first])))
                    break
        if not ends and not text.endswith(tuple(template.stops), 0, earliest):
            what = "tool calls" if message.calls else "reasoning"
            raise BadChat(f"the chat template writes no header before its {what}. Pass another chat_template=.")
        return max(ends, default=earliest)


def _slotted(text: str | None) -> str | None:
    """The white space around a text stays, as a template may strip it."""
    return text.replace(core, SLOT, 1) if text and (core := text.strip()) else text


@dataclass
class TurnMarks:
    """`put` them into a chat, and `find` them in its text."""

    parts: list[TurnPart] = field(default_factory=list)
    """The part that each mark belongs to, by the mark's number."""
    bare: str = ""
    """The text without its marks."""
    places: dict[int, int] = field(default_factory=dict)
    """Where in that each mark first stood, in the order of the text."""

    def put(self, chat: Conversation, *, only_answers: bool = False) -> Conversation:
        messages = [
            self._message(message, at) if message.role == "assistant" or not only_answers else message
            for at, message in enumerate(chat.messages)
        ]
        if only_answers or not chat.tools:
            return chat._replace(messages=messages)
        part = TurnPart(TOOLS, "tools")
        tools = [
            t | {"function": t["function"] | {"name": t["function"]["name"] + self._mark(part)}} for t in chat.tools
        ]
        return Conversation(messages, tools, chat.arguments)

    def find(self, marked: str) -> None:
        pieces, place = MARK.split(marked), 0
        for piece, number in zip(pieces[::2], map(int, pieces[1::2]), strict=False):
            place += len(piece)
            if number < len(self.parts):
                self.places.setdefault(number, place)
        self.bare = "".join(pieces[::2])

    @property
    def lost(self) -> list[TurnPart]:
        return list(dict.fromkeys(part for number, part in enumerate(self.parts) if number not in self.places))

    def _message(self, message: Message, at: int) -> Message:
        return replace(
            message,
            content=self._around(message.content, TurnPart(at, "content")),
            reasoning=message.reasoning and self._around(message.reasoning, TurnPart(at, "reasoning")),
            calls=tuple(
                call._replace(name=call.name + self._mark(TurnPart(at, "tool_calls"))) for call in message.calls
            ),
        )

    def _around(self, text: str, part: TurnPart) -> str:
        """The marks lie within any white space, which a template may strip."""
        if not (core := text.strip()):
            return text
        start = len(text) - len(text.lstrip())
        return f"{text[:start]}{self._mark(part)}{core}{self._mark(part)}{text[start + len(core) :]}"

    def _mark(self, part: TurnPart) -> str:
        self.parts.append(part)
        return f"{PLACEHOLDER}{len(self.parts) - 1}{PLACEHOLDER}"
