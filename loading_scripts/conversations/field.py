"""The rows of `chat`: a conversation's ids, with the assistant's turns as targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Sequence, Value

from loading_scripts.conversations.encoder import ChatEncoder, RenderedRow
from loading_scripts.conversations.layouts import ChatLayout
from loading_scripts.conversations.messages import BadChat, Conversation
from loading_scripts.core.arrays import IGNORE, lists, runs, starts
from loading_scripts.core.config import name_list
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.tokens.encoder import Encoder


@dataclass
class ConversationField(Field):
    """What the fields of `chat` and `preference` share."""

    config: Any
    encoder: Encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, ChatEncoder)}

    def __deepcopy__(self, memo: dict[int, Any]) -> "ConversationField":
        return self

    @cached_property
    def chats(self) -> ChatEncoder:
        config = self.config
        prompted = getattr(config, "completion_key", "") is None
        return ChatEncoder(self.encoder, config.special_tokens, config.chat_template_kwargs, prompted=prompted)

    def limit(self, records: Records, owners: np.ndarray, lengths: np.ndarray, counts: Counts) -> tuple[int, Any]:
        """The most tokens in a row, and which rows `overflow` keeps."""
        limit, overflow = self.config.max_length or np.iinfo(np.int32).max, self.config.overflow
        for index in np.flatnonzero(lengths > limit).tolist() if overflow == "error" else ():
            raise FormatError(
                f"{records.place(owners[index])}: the conversation has {lengths[index]:,} tokens, more than "
                f'max_length={limit}. Raise that, or pass overflow="drop" or "truncate".'
            )
        fits = (lengths <= limit) | (overflow != "drop")
        counts.losses["dropped as too long"] += int((~fits).sum())
        return limit, fits


@dataclass
class ChatField(ConversationField):
    def __post_init__(self) -> None:
        config, template = self.config, self.chats.template
        keys = name_list("prompt_key", config.prompt_key)
        self.layout = ChatLayout(keys, config.completion_key, config.omit or (), config.keep_columns or ())
        self.has_parts = bool(config.completion_key and template and template.drops_earlier_reasoning)

    def keys(self, split: str) -> list[str]:
        return self.layout.keys

    @property
    def features(self) -> Mapping[str, Any]:
        names = ["input_ids", "labels"] if self.config.completion_key else ["input_ids"]
        return {name: Sequence(Value("int32")) for name in names} | ({"part": Value("int32")} if self.has_parts else {})

    def settle(self) -> list[str]:
        if (template := self.chats.template) is None or (stop := template.stops[0]) == self.encoder.tokenizer.eos_token:
            return []
        return [f"A turn ends in {shown(stop)}, which is not the EOS token. Pass its id to generate as eos_token_id."]

    def identities(self, records: Records) -> list[str]:
        """The first question, so that its other answers and its longer conversations stay in one split."""
        return self._each(
            records, Counts(), lambda chat: next((m.content for m in chat.messages if m.role == "user"), "")
        )

    def encode(self, records: Records, counts: Counts) -> Rows:
        of_each = self._each(records, counts, lambda chat: self._rows(chat, counts))
        owners = np.arange(len(records)).repeat(list(map(len, of_each)))
        if not len(owners):
            return Rows({}, owners)
        ids, lengths, is_target = self.chats.encode([row for rows in of_each for row in rows])
        counts.add_tokens(self.encoder.tokenizer, ids)
        counts.add_tokens(self.encoder.tokenizer, ids[is_target], "answers")
        limit, fits = self.limit(records, owners, lengths, counts)
        firsts, kept = starts(lengths), np.minimum(lengths, limit) * fits
        is_target[firsts[lengths > 0]] = False  # Nothing predicts a row's first token.
        targets_before = np.append(0, is_target.cumsum())
        has_target = targets_before[firsts + kept] > targets_before[firsts]
        rows = np.flatnonzero(has_target if self.config.completion_key else fits)
        counts.losses["dropped for having no target left"] += int(fits.sum()) - len(rows)
        counts.losses["truncated"] += int((kept < lengths)[rows].sum())
        counts.add_cut(lengths[rows][(kept < lengths)[rows]])
        taken, kept, owners = runs(firsts[rows], kept[rows]), kept[rows], owners[rows]
        labels = np.where(is_target, ids, np.int32(IGNORE))
        columns = {"input_ids": lists(ids[taken], kept), "labels": lists(labels[taken], kept)}
        columns["part"] = pa.array(np.arange(len(owners)) - owners.searchsorted(owners), pa.int32())
        return Rows({name: columns[name] for name in self.features}, owners)

    def _each[T](self, records: Records, counts: Counts, step: Callable[[Conversation], T]) -> list[T]:
        results: list[T] = []
        try:
            for record in self.layout.records(records, self.layout.keys):
                results.append(step(self.layout.chat(record, records.names, counts)))
        except BadChat as problem:
            raise FormatError(f"{records.place(len(results))}: {problem}") from None
        return results

    def _rows(self, chat: Conversation, counts: Counts) -> list[RenderedRow]:
        if self.config.completion_key is None:
            return self.chats.rows(chat, counts)
        answers = [message for message in chat.messages if message.taught]
        if not answers and not {"tool_calls"}.intersection(self.layout.omit):
            raise BadChat("the conversation has no assistant turn to learn from. Add one, or remove the record.")
        for message in answers[:-1] if self.config.turns == "last" else ():
            message.taught = False
        empty = [message for message in answers if message.taught and message.is_empty]
        for message in empty:
            message.taught = False
        if not any(message.taught for message in answers):
            counts.losses["left out for having no answer"] += 1
            return []
        counts.losses.update(["empty answers that are not learned"] * len(empty))
        return self.chats.rows(chat, counts)
