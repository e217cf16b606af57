"""The rows of `preference`: the ids of two conversations that begin alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from loading_scripts.conversations.encoder import ChatEncoder, RenderedRow
from loading_scripts.conversations.field import ConversationField
from loading_scripts.conversations.layouts import WHOLE, ChatLayout, Record, is_blank
from loading_scripts.conversations.messages import BadChat, Conversation, Message, messages_of, parsed
from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.core.config import name_list
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Rows
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column

SIDES = ("chosen_ids", "rejected_ids")
PROMPTS, OTHER_PROMPTS = ("prompt", "instruction", *WHOLE), ("question", "query", "input")
Pair = tuple[list[Conversation], bool]
"""The two sides, and whether they are plain transcripts, which take no template."""


@dataclass
class PairField(ConversationField):
    def __post_init__(self) -> None:
        config = self.config
        self.sides = [config.chosen_key, config.rejected_key]
        self.prompt_keys = name_list("prompt_key", config.prompt_key)
        self.layout = ChatLayout(self.prompt_keys, "completion", config.omit or (), config.keep_columns or ())

    @cached_property
    def _plain(self) -> ChatEncoder:
        return ChatEncoder(self.encoder, self.config.special_tokens, plain=True)

    def keys(self, split: str) -> list[str]:
        return list(dict.fromkeys([*self.sides, *self.layout.keys, *OTHER_PROMPTS]))

    @property
    def features(self) -> Mapping[str, Any]:
        number = datasets.Value("int32")
        return {**dict.fromkeys(SIDES, datasets.Sequence(number)), "prompt_length": number}

    def identities(self, records: Records) -> list[str]:
        pairs = self._pairs(records, Counts())
        return [next((m.content for m in chats[0].messages if m.role == "user"), "") for chats, _ in pairs]

    def encode(self, records: Records, counts: Counts) -> Rows:
        pairs, rendered = self._pairs(records, counts), list[RenderedRow]()
        try:
            for chats, is_plain in pairs:
                rendered += [_one((self._plain if is_plain else self.chats).rows(chat, counts)) for chat in chats]
        except BadChat as problem:
            raise FormatError(f"{records.place(len(rendered) // 2)}: {problem}") from None
        ids, firsts, lengths, answers = self._tokens(rendered, np.array([own for _, own in pairs]).repeat(2))
        counts.add_tokens(self.encoder.tokenizer, ids)
        firsts, lengths = firsts.reshape(-1, 2).T, lengths.reshape(-1, 2).T
        limit, fits = self.limit(records, np.arange(len(records)), lengths.max(0), counts)
        shorter = lengths.min(0)
        differs = np.append(np.flatnonzero(ids[runs(firsts[0], shorter)] != ids[runs(firsts[1], shorter)]), len(ids))
        shared = np.minimum(differs[differs.searchsorted(starts(shorter))] - starts(shorter), shorter)
        is_equal, kept = shared == lengths.max(0), np.minimum(lengths, limit)
        prompt = np.minimum(answers.reshape(-1, 2).min(1), shared)
        rows = np.flatnonzero(fits & ~is_equal & (shared < limit))
        counts.losses["dropped for having equal sides"] += int((fits & is_equal).sum())
        counts.losses["dropped for having equal sides after the cut"] += int((fits & ~is_equal).sum()) - len(rows)
        cut = lengths.max(0)[rows][(kept < lengths).any(0)[rows]]
        counts.losses["truncated"] += len(cut)
        counts.add_cut(cut)
        columns = {
            name: lists(ids[runs(first[rows], own[rows])], own[rows])
            for name, first, own in zip(SIDES, firsts, kept, strict=True)
        }
        return Rows(columns | {"prompt_length": pa.array(prompt[rows], pa.int32())}, rows)

    def _tokens(self, rendered: list[RenderedRow], is_plain: np.ndarray) -> tuple[np.ndarray, ...]:
        """All ids, and for each side where it begins among them, its length and the tokens before its answer."""
        every, (firsts, lengths, answers) = np.zeros(0, np.int32), np.zeros((3, len(rendered)), int)
        for plain in set(is_plain.tolist()):
            own = np.flatnonzero(is_plain == plain)
            ids, sizes, is_target = (self._plain if plain else self.chats).encode([rendered[at] for at in own])
            targets = np.append(np.flatnonzero(is_target), len(ids))
            firsts[own], lengths[own] = len(every) + starts(sizes), sizes
            answers[own], every = targets[targets.searchsorted(starts(sizes))] - starts(sizes), np.append(every, ids)
        return every, firsts, lengths, answers

    def prepared(self, records: Records) -> Records:
        for key, option in zip(self.sides, ("chosen_key", "rejected_key"), strict=True):
            if key not in records.columns:
                raise missing_column(records.place(0), key, option, records.names)
        return records

    def _pairs(self, records: Records, counts: Counts) -> list[Pair]:
        pairs: list[Pair] = []
        try:
            for record in self.layout.records(records, self.keys(records.shard.split)):
                pairs.append(self._pair(record, records.names, counts))
        except BadChat as problem:
            raise FormatError(f"{records.place(len(pairs))}: {problem}") from None
        return pairs

    def _pair(self, record: Record, names: Sequence[str], counts: Counts) -> Pair:
        sides = [_side(key, record.pop(key)) for key in self.sides]
        named = self.prompt_keys != ["prompt"]
        key = next(
            (k for k in (*self.prompt_keys * named, *PROMPTS, *OTHER_PROMPTS) if not is_blank(record.get(k))), None
        )
        layout = replace(self.layout, prompt_keys=self.prompt_keys if named else [key or "prompt"], completion_key="\0")
        if is_whole := all(_is_whole(side, record.get(key or "")) for side in sides):
            layout = replace(self.layout, prompt_keys=["prompt"])
            counts.note_unused(name for name in (*PROMPTS, *self.prompt_keys) if record.pop(name, None) is not None)
        elif is_plain := key is None and not named:
            if not all(isinstance(side, str) for side in sides):
                raise BadChat(
                    "chosen and rejected hold only answers, and there is no prompt. Name its column with prompt_key=."
                )
            shared = commonprefix(sides).removesuffix(" ")  # noqa: RUF071
            if not shared.strip() and (blank := set(names).intersection((*PROMPTS, *OTHER_PROMPTS))):
                raise BadChat(f'{shown(min(blank))} is missing or empty. Add it, or pass bad_records="skip".')
            counts.losses["with no prompt, as their sides begin differently"] += not shared.strip()
            record["prompt"], sides = shared, [side[len(shared) :] for side in sides]
        own_key = "messages" if is_whole else "\0"
        counted = zip(sides, (counts, Counts()), strict=True)
        chats = [layout.chat(record | {own_key: side}, names, own) for side, own in counted]
        for first, second in zip(chats[0].messages[:-1], chats[1].messages[:-1], strict=False):
            if first != second:
                break
            first.taught = second.taught = False
        for name, chat in zip(self.sides, chats, strict=True):
            if not any(message.taught for message in chat.messages):
                raise BadChat(f"{shown(name)} has no assistant's turn. Add one, or remove the record.")
        return chats, not is_whole and is_plain


def _side(key: str, value: Any) -> Any:
    """A table's cell may hold messages as JSON."""
    if is_blank(value):
        raise BadChat(f'the side {shown(key)} is missing or empty. Add it, or pass bad_records="skip".')
    if not isinstance(value, str):
        return value
    items = parsed(value) if value.startswith(("[", "{")) else None
    first = items[0] if isinstance(items, list) and items else items
    return items if isinstance(first, dict) and not first.keys().isdisjoint(("role", "from")) else value


def _is_whole(side: Any, prompt: Any) -> bool:
    """Whether it is a conversation that holds its prompt, as an answer would not begin with a user's turn."""
    return (
        isinstance(side, list)
        and messages_of(side[:1])[0].role in ("system", "developer", "user")
        and (is_blank(prompt) or _asks(messages_of(side), prompt))
    )


def _asks(messages: list[Message], prompt: Any) -> bool:
    given = parsed(prompt)
    turns = [m.content for m in messages_of(given) if m.role == "user"] if isinstance(given, list) else [str(prompt)]
    return all(any(turn.strip() in message.content for message in messages) for turn in turns)


def _one(rows: list[RenderedRow]) -> RenderedRow:
    if len(rows) > 1:
        raise BadChat('the chat template leaves out the reasoning of an earlier turn. Pass omit=["reasoning"].')
    return rows[0]
