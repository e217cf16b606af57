"""Turns conversations into rows of ids, so that every part of them reaches a row and each answer is a target once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from loading_scripts.conversations.ids import ChatIds, SpecialTokens, Tokens, shared_start
from loading_scripts.conversations.messages import (
    PART_OF_ROLE,
    RESULT_ROLES,
    THINK_TAGS,
    BadChat,
    Conversation,
    ToolCall,
)
from loading_scripts.conversations.template import Template
from loading_scripts.conversations.turns import TOOLS, Turn, TurnFinder, TurnPart
from loading_scripts.core.arrays import flat, lists, starts
from loading_scripts.core.counts import Counts
from loading_scripts.fields.documents import end_token
from loading_scripts.files.errors import listed, shown
from loading_scripts.files.limits import LARGEST_TOKENIZED
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.frames import Frame

MOST_IN_ALL_ROWS = 4 * LARGEST_TOKENIZED
"""Characters. The rows of one conversation repeat its start."""
TOO_LONG = f"it is longer than the limit of {LARGEST_TOKENIZED >> 20} million characters. Divide it."


class RenderedRow(NamedTuple):
    text: str
    turns: list[Turn]


class ChatEncoder:
    """Call `rows` on each conversation, and `encode` on the rows of many.

    Without a chat template, or if it is `plain`, a conversation must be a prompt and its completion. `special_tokens`
    are those that a message means as tokens where it spells them. `prompted` rows end in the next answer's header.
    """

    def __init__(
        self,
        encoder: Encoder,
        special_tokens: Sequence[str] | None = None,
        arguments: Mapping[str, Any] | None = None,
        *,
        prompted: bool = False,
        plain: bool = False,
    ) -> None:
        self.encoder, self.prompted, self._asks = encoder, prompted, special_tokens is None
        tokenizer = encoder.tokenizer
        self.template = template = Template(tokenizer, arguments) if tokenizer.chat_template and not plain else None
        if unknown := [name for name in arguments or () if not (template and template.takes(name))]:
            raise ValueError(f"The chat template has no argument {listed(unknown)}. Check chat_template_kwargs=.")
        if not template and not prompted and end_token(tokenizer) is None:
            raise ValueError("A completion ends in the tokenizer's EOS token, but it has none. Set its eos_token.")
        self._special = SpecialTokens(tokenizer, template.stops if template else (), special_tokens or ())
        self._ids = ChatIds(encoder, self._special) if template or special_tokens else None
        ends = (tokenizer.bos_token, tokenizer.eos_token, tokenizer.cls_token, tokenizer.sep_token)
        self._written = template.tokens if template else set(ends)
        # A `<think>` block is padloom's to write, in tokens if the template has them too.
        self._typed_tags: list[str] = []
        self._tags = tuple(t if t in self._written else self._special.escaped(t, self._typed_tags) for t in THINK_TAGS)
        if template:
            template.think_tags, self._finder = self._tags, TurnFinder(template)

    def rows(self, chat: Conversation, counts: Counts) -> list[RenderedRow]:
        """One, unless the template drops the reasoning of earlier turns. The chat is changed."""
        chat = self._as_text(chat, counts)
        if self.template is None:
            return [self._joined(chat)]
        if chat.arguments:
            counts.note_unused(f"chat_template_kwargs.{k}" for k in chat.arguments if not self.template.takes(k))
        for message in (message for message in chat.messages if message.extra and message.role not in RESULT_ROLES):
            counts.note_unused(f"messages.{key}" for key in message.extra if not self.template.uses(message.role, key))
        rows, size = [], 0
        for row in self._from_the_last(chat, counts):
            if len(row.text) > LARGEST_TOKENIZED or (size := size + len(row.text)) > MOST_IN_ALL_ROWS:
                raise BadChat(TOO_LONG)
            rows += [row] if row.turns or self.prompted else []
        return rows[::-1]

    def encode(self, rows: Sequence[RenderedRow]) -> Tokens:
        if self.template and self._ids:
            return self._ids.encode(rows)
        tokenizer, start = self.encoder.tokenizer, self.encoder.frame.sides[0]
        bare = self._ids.bare if self._ids else lambda texts: self.encoder.bare(self._special.unescaped(texts))
        frame = Frame.around(start, [] if self.prompted else [end_token(tokenizer) or 0])
        ids, lengths = flat(frame.rows([bare([row.text for row in rows])]).input_ids)
        is_target = np.full(len(ids), not self.prompted)
        if not self.prompted:
            openings = lists(*bare([text[: turns[0].start] for text, turns in rows])).to_pylist()
            for first, length, opening in zip(starts(lengths).tolist(), lengths.tolist(), openings, strict=True):
                size = shared_start(start + opening, ids[first : first + length - 1], tokenizer.convert_ids_to_tokens)
                is_target[first : first + size] = False
        return ids, lengths, is_target

    def _from_the_last(self, chat: Conversation, counts: Counts) -> Iterator[RenderedRow]:
        """An answer that the whole text lacks a part of ends a row of its own, as the model would see it then."""
        assert self.template
        hidden: set[int] | None = None
        while True:
            text, turns, lost = self._finder.rendered(chat, prompted=self.prompted)
            cut, last = -1, len(chat.messages) - 1
            for part in lost:
                message = chat.messages[part.message]
                if (
                    part.message != TOOLS
                    and message.taught
                    and part.message < last
                    and self.template.drops_earlier_reasoning
                ):
                    cut = max(cut, part.message)
                elif part.kind != "reasoning" or message.taught:
                    raise _left_out(part, chat)
            untaught = {part.message for part in lost if not chat.messages[part.message].taught}
            hidden = untaught if hidden is None else {at for at in hidden if at in untaught or at > last}
            yield RenderedRow(text, [turn for turn in turns if turn.message > cut])
            if cut < 0:
                break
            chat = chat._replace(messages=chat.messages[: cut + 1])
        if hidden:
            counts.losses["unlearned turns whose reasoning the template leaves out"] += len(hidden)

    def _joined(self, chat: Conversation) -> RenderedRow:
        roles = [message.role for message in chat.messages]
        if roles != ["user", "assistant"][: 2 - self.prompted] or chat.tools or chat.messages[-1].calls:
            raise BadChat("its messages need a chat template, and the tokenizer has none. Pass chat_template=.")
        text = "".join(message.inline(self._tags) for message in chat.messages)
        if len(text) > LARGEST_TOKENIZED:
            raise BadChat(TOO_LONG)
        return RenderedRow(text, [Turn(len(chat.messages[0].content), len(text), 1)])

    def _as_text(self, chat: Conversation, counts: Counts) -> Conversation:
        """Break each special token that the record spells, so that it stays text."""
        typed: list[str] = []
        escaped, inlines = self._special.escaped, not (self.template and self.template.reasoning_key)
        for message in chat.messages:
            before = len(typed)
            message.content = escaped(message.content, typed)
            if message.extra or not message.is_plain:
                message.extra, message.reasoning = escaped([message.extra, message.reasoning], typed)
                message.calls = tuple(ToolCall(*escaped(list(call), typed)) for call in message.calls)
                typed += self._typed_tags if inlines and message.reasoning is not None else ()
            if typed[before:] and self._asks and message.role == "assistant":
                self._refuse_unwritten(typed[before:])
        if chat.tools or chat.arguments:
            chat = Conversation(chat.messages, *escaped([chat.tools, chat.arguments], typed))
        if typed:
            counts.losses["with a special token kept as text"] += 1
        return chat

    def _refuse_unwritten(self, typed: list[str]) -> None:
        if tokens := [token for token in dict.fromkeys(typed) if token not in self._written]:
            raise BadChat(
                f"an assistant's turn spells the special token {shown(tokens[0])}, which may be meant as that token or "
                f"as text. Pass special_tokens={shown(tokens, 200)} for tokens, or special_tokens=[] for text."
            )


def _left_out(part: TurnPart, chat: Conversation) -> BadChat:
    role, name = chat.messages[part.message].role, part.kind
    if part.kind == "tools":
        what = "its tools"
    elif part.kind == "content":
        what = f"the text of message {part.message + 1}, of the role {role!r}"
        name = PART_OF_ROLE.get(role, "")
    else:
        what = f"its {part.kind.replace('_', ' ')}, in message {part.message + 1}"
    omitting = f', or omit=["{name}"] to train without' if name else ", or change the record"
    return BadChat(f"the chat template leaves out {what}. Pass a chat_template= that writes it{omitting}.")
