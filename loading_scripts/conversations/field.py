"""A conversation as ids, with the assistant's turns as targets."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Sequence, Value

from loading_scripts.conversations.ids import ChatIds, shared_start
from loading_scripts.conversations.messages import BadChat, Chat, chat_of, chat_of_two, without_nulls
from loading_scripts.conversations.turns import Template
from loading_scripts.core.arrays import flat, lists, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.fields.documents import end_token
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.tokenizing import count_unknown
from loading_scripts.fields.tokens.encoder import Encoder
from loading_scripts.fields.tokens.frames import Frame
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import LARGEST_TOKENIZED
from loading_scripts.files.readers import Records

NO_TARGET = -100
Tokens = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The ids of all conversations, how many each has, and which of them are targets."""


@dataclass
class ChatField(Field):
    config: Any
    encoder: Encoder

    def __getstate__(self) -> dict[str, Any]:
        return {"config": self.config, "encoder": self.encoder}

    def __deepcopy__(self, memo: dict[int, Any]) -> "ChatField":
        return self

    @cached_property
    def template(self) -> Template | None:
        return Template(self.encoder.tokenizer) if self.encoder.tokenizer.chat_template else None

    @cached_property
    def _ids(self) -> ChatIds:
        assert self.template
        return ChatIds(self.encoder, self.template.stops)

    def keys(self, split: str) -> list[str]:
        return [self.config.prompt_key, self.config.completion_key, "messages", "conversations", "tools"]

    @property
    def features(self) -> Mapping[str, Any]:
        return {name: Sequence(Value("int32")) for name in ("input_ids", "labels")}

    def settle(self) -> list[str]:
        if self.template is None or (stop := self.template.stops[0]) == self.encoder.tokenizer.eos_token:
            return []
        return [f"A turn ends in {shown(stop)}, which is not the EOS token. Pass its id to generate as eos_token_id."]

    def identities(self, records: Records) -> list[str]:
        """What is asked, so that other answers to it stay in one split."""
        return [
            repr([m["content"] for m in chat.messages if m["role"] != "assistant"]) for chat in self._chats(records)
        ]

    def encode(self, records: Records, counts: Counts) -> Rows:
        chats = list(self._chats(records))
        ids, lengths, is_target = self._templated(chats, records) if self.template else self._joined(chats, records)
        count_unknown(counts, self.encoder.tokenizer, ids)
        limit, overflow = self.config.max_length or np.iinfo(np.int32).max, self.config.overflow
        for index in np.flatnonzero(lengths > limit).tolist() if overflow == "error" else ():
            raise FormatError(
                f"{records.place(index)}: the conversation has {lengths[index]:,} tokens, more than "
                f'max_length={limit}. Raise that, or pass overflow="drop" or "truncate".'
            )
        firsts, kept = starts(lengths), np.minimum(lengths, limit) * ((lengths <= limit) | (overflow != "drop"))
        is_target[firsts] = False  # Nothing predicts a row's first token.
        targets_before = np.append(0, is_target.cumsum())
        owners = np.flatnonzero(targets_before[firsts + kept] > targets_before[firsts])
        counts.losses["dropped as too long"] += int((kept == 0).sum())
        counts.losses["dropped for having no target left"] += int(np.count_nonzero(kept)) - len(owners)
        counts.losses["truncated"] += int((kept < lengths)[owners].sum())
        taken, kept = runs(firsts[owners], kept[owners]), kept[owners]
        labels = np.where(is_target, ids, np.int32(NO_TARGET))
        return Rows({"input_ids": lists(ids[taken], kept), "labels": lists(labels[taken], kept)}, owners)

    def _chats(self, records: Records) -> Iterator[Chat]:
        config, keys = self.config, self.keys(records.shard.split)
        is_named = (config.prompt_key, config.completion_key) != ("prompt", "completion")
        columns = (
            map(without_nulls, records.values(k)) if isinstance(records.columns.get(k), pa.Array) else records.values(k)
            for k in keys
        )
        for index, (prompt, completion, messages, turns, tools) in enumerate(zip(*columns, strict=True)):
            with _placed(records, index):
                if not is_named and (messages is not None or turns is not None):
                    chat = chat_of(turns if messages is None else messages, tools)
                elif records.columns.keys() >= set(keys[:2]):
                    chat = chat_of_two(prompt, completion, tools)
                else:
                    raise BadChat(
                        f"there are no messages, and no {shown(keys[0])} with a {shown(keys[1])}; the columns are "
                        f"{listed(records.names)}. Name two texts with prompt_key= and completion_key=."
                    )
                if sum(len(message["content"]) for message in chat.messages) > LARGEST_TOKENIZED:
                    raise BadChat(
                        f"it is longer than the limit of {LARGEST_TOKENIZED >> 20} million characters. Divide it."
                    )
            yield chat

    def _templated(self, chats: list[Chat], records: Records) -> Tokens:
        assert self.template
        rendered = []
        for index, (messages, taught, tools) in enumerate(chats):
            with _placed(records, index):
                rendered.append(
                    self.template.turns(Chat(self._ids.escaped(messages), taught, self._ids.escaped(tools)))
                )
        return self._ids.encode(rendered)

    def _joined(self, chats: list[Chat], records: Records) -> Tokens:
        """The prompt, the completion and EOS."""
        if (end := end_token(self.encoder.tokenizer)) is None:
            raise ValueError("A completion ends in the tokenizer's EOS token, but it has none. Set its eos_token.")
        if records.columns.keys() & {"messages", "conversations"} or any(
            chat.taught != [False, True] for chat in chats
        ):
            raise ValueError("Messages need a chat template, and the tokenizer has none. Pass chat_template=.")
        prompts, completions = ([chat.messages[side]["content"] for chat in chats] for side in (0, 1))
        texts = records.to_arrow(self.config.prompt_key, list(map(str.__add__, prompts, completions)), pa.string())
        start = self.encoder.frame.sides[0]
        ids, lengths = flat(Frame.around(start, [end]).rows([self.encoder.bare(texts)]).input_ids)
        is_target = np.ones(len(ids), bool)
        openings = lists(*self.encoder.bare(pa.array(prompts))).to_pylist()
        for first, length, opening in zip(starts(lengths).tolist(), lengths.tolist(), openings, strict=True):
            is_target[
                first : first
                + shared_start(
                    start + opening, ids[first : first + length - 1], self.encoder.tokenizer.convert_ids_to_tokens
                )
            ] = False
        return ids, lengths, is_target


@contextmanager
def _placed(records: Records, index: int) -> Iterator[None]:
    try:
        yield
    except BadChat as problem:
        raise FormatError(f"{records.place(index)}: {problem}") from None
