"""Reads a record as a conversation, whichever of the usual layouts it has, and leaves nothing of it unnoticed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from loading_scripts.conversations.messages import (
    PART_OF_ROLE,
    BadChat,
    Conversation,
    Message,
    message_of,
    messages_of,
    parsed,
    tools_of,
    truth_of,
)
from loading_scripts.core.counts import Counts
from loading_scripts.files.errors import listed, shown
from loading_scripts.files.readers import Records

WHOLE = ("messages", "conversations", "conversation")
BESIDE_INSTRUCTION = ("input", "context")
TOOL_KEYS = ("tools", "functions")
FOR_THE_PROMPT = "To add it to the user's turn, list it in prompt_key=."
MEANINGFUL = {
    "input": FOR_THE_PROMPT,
    "context": FOR_THE_PROMPT,
    "history": "Move its turns into the messages.",
    "chosen": 'To learn it, pass completion_key="chosen".',
    "label": "Remove the records whose label is false.",
}
"""The columns that change what a record means, but that not every layout uses, with what to do about each."""
PARTS = ("system", "tools", "tool_calls", "reasoning")
OMITTABLE = (*PARTS, *MEANINGFUL)
Record = dict[str, Any]


@dataclass
class ChatLayout:
    prompt_keys: Sequence[str] = ("prompt",)
    completion_key: str | None = "completion"
    """With `None`, a record gives only its prompt."""
    omit: Collection[str] = ()
    kept: Collection[str] = ()

    @property
    def keys(self) -> list[str]:
        usual = [*WHOLE, "instruction", "output", "response", "system", *TOOL_KEYS, "chat_template_kwargs", *MEANINGFUL]
        return list(dict.fromkeys([*self.prompt_keys, *filter(None, [self.completion_key]), *usual]))

    def records(self, block: Records, keys: Sequence[str]) -> Iterator[Record]:
        """Each has those of the keys that any of the block has."""
        keys = [key for key in keys if key in block.columns]
        columns = [
            map(_without_nulls, block.values(key)) if isinstance(block.columns[key], pa.Array) else block.values(key)
            for key in keys
        ]
        return (dict(zip(keys, values, strict=False)) for *values, _ in zip(*columns, block.numbers, strict=True))

    def chat(self, record: Record, names: Sequence[str], counts: Counts) -> Conversation:
        """Each step takes what it uses out of the record. `names` are the file's columns, for messages."""
        omitted = {key for key in self.omit if key in MEANINGFUL and not is_blank(record.pop(key, None))}
        messages = self._messages(record, names)
        if not is_blank(system := record.pop("system", None)):
            messages = _after_system(message_of({"role": "system", "content": system}), messages)
        key = next((key for key in TOOL_KEYS if not is_blank(record.get(key))), None)
        arguments = parsed(record.pop("chat_template_kwargs", None) or None)
        if not isinstance(arguments, dict | None):
            raise BadChat(f"chat_template_kwargs is {shown(arguments)}. Write a JSON object.")
        chat = Conversation(messages, tools_of(record.pop(key)) if key else None, arguments)
        self._account_for(record, counts)
        if self.omit:
            chat = _without(chat, self.omit, omitted)
            counts.losses.update(f"with {name} omitted" for name in omitted)
        return chat

    def _messages(self, record: Record, names: Sequence[str]) -> list[Message]:
        is_named = tuple(self.prompt_keys) != ("prompt",) or self.completion_key not in ("completion", None)
        whole = next((key for key in WHOLE if record.get(key) is not None), None)
        if whole and not is_named:
            messages = _listed(record.pop(whole), "the messages")
            return messages if self.completion_key else _without_answer(messages)

        prompt_keys, completion_key = self._keys_of_two(record, whole)
        if not record.keys() >= {*prompt_keys, *filter(None, [completion_key])}:
            raise BadChat(
                f"there are no messages, and no {listed(self.prompt_keys)}"
                f"{f' with a {shown(completion_key)}' * bool(completion_key)}; the columns are {listed(names)}. "
                "Name the right ones with prompt_key= and completion_key=."
            )
        values = [record.pop(key) for key in prompt_keys]
        prompt = _listed(values[0], "the messages") if prompt_keys[0] in WHOLE else _side(_joined(values), "user")
        for message in prompt:
            message.taught = False
        answer = _side(record.pop(completion_key), "assistant") if completion_key else []
        if [(m.role, m.content) for m in answer[: len(prompt)]] == [(m.role, m.content) for m in prompt]:
            answer = answer[len(prompt) :]  # It is the whole conversation.
        opening = [message for message in prompt[:1] if PART_OF_ROLE.get(message.role) == "system"]
        messages = [*opening, *_history(record.pop("history", None)), *prompt[len(opening) :], *answer]
        return messages if completion_key else _without_answer(messages)

    def _keys_of_two(self, record: Record, whole: str | None) -> tuple[list[str], str | None]:
        """A key that the user has not named, and that the record lacks, gives way to another usual one."""
        prompt_keys, completion_key = list(self.prompt_keys), self.completion_key
        if prompt_keys == ["prompt"] and record.get("prompt") is None:
            prompt_keys = ["instruction"] if record.get("instruction") is not None else [whole or "prompt"]
        if prompt_keys == ["instruction"]:
            prompt_keys += [key for key in BESIDE_INSTRUCTION if key in record and key != completion_key]
        if completion_key == "completion" and record.get("completion") is None:
            completion_key = next((k for k in ("output", "response") if record.get(k) is not None), completion_key)
        return prompt_keys, completion_key

    def _account_for(self, rest: Record, counts: Counts) -> None:
        for key, value in rest.items():
            if key in self.kept or is_blank(value):
                continue
            judges_answer = key in ("chosen", "label")
            is_harmless = (judges_answer and not self.completion_key) or (key == "label" and truth_of(value) is None)
            if key in MEANINGFUL and not is_harmless:
                raise BadChat(
                    f"the column {key!r} holds {shown(value)}, which changes what the record means, but it would not "
                    f'be used. {MEANINGFUL[key]} To go without it, pass omit=["{key}"] or keep_columns=["{key}"].'
                )
            counts.note_unused([key])


def is_blank(value: Any) -> bool:
    """pandas writes a missing value as NaN."""
    return value.strip() in ("", "[]") if isinstance(value, str) else value is None or value == [] or value != value


def _joined(values: list[Any]) -> Any:
    """Texts with a blank line between them."""
    filled = [value for value in values if value == "[]" or not is_blank(value)]
    if len(filled) < 2:
        return (filled or values)[0]
    for value in (value for value in filled if not isinstance(value, str)):
        raise BadChat(f"a part of the user's text is {shown(value)}. Write a string.")
    return "\n\n".join(filled)


def _side(value: Any, role: str) -> list[Message]:
    """A prompt or a completion: a text, a message, or a list of messages."""
    if isinstance(value, list | dict):
        return messages_of(value if isinstance(value, list) else [value])
    return [message_of({"role": role, "content": value})]


def _listed(value: Any, name: str) -> list[Message]:
    if not isinstance(messages := parsed(value), list):
        raise BadChat(f"{name} must be a list, not {shown(value)}. Fix the record.")
    return messages_of(messages)


def _history(value: Any) -> list[Message]:
    """Pairs of a question and its answer, or messages."""
    items = [] if is_blank(value) else parsed(value)
    if not isinstance(items, list) or not all(isinstance(item, list) for item in items):
        return _listed(value, "history")
    for pair in (pair for pair in items if len(pair) != 2):
        raise BadChat(f"history has {shown(pair)}, which is not a pair of a question and its answer. Fix the record.")
    return [message for question, answer in items for message in _side(question, "user") + _side(answer, "assistant")]


def _after_system(system: Message, messages: list[Message]) -> list[Message]:
    if not messages or messages[0].role != "system":
        return [system, *messages]
    if messages[0].content.strip() not in ("", system.content.strip()):
        raise BadChat("the column 'system' and the first message are different system prompts. Remove one.")
    return [system, *messages[1:]]


def _without_answer(messages: list[Message]) -> list[Message]:
    while messages and messages[-1].role == "assistant":
        messages.pop()
    if not messages:
        raise BadChat("the conversation has no prompt. Add a user's turn, or remove the record.")
    for message in messages:
        message.taught = False
    return messages


def _without(chat: Conversation, omit: Collection[str], omitted: set[str]) -> Conversation:
    """The chat without the parts in `omit`. Those that it had are added to `omitted`."""
    messages = []
    for message in chat.messages:
        if "reasoning" in omit and message.reasoning is not None:
            omitted.add("reasoning")
            message.reasoning, message.content = None, message.apart()[1]
        if (part := "tool_calls" if message.calls else PART_OF_ROLE.get(message.role, "")) in omit:
            omitted.add(part)
        else:
            messages.append(message)
    if "tools" in omit and chat.tools:
        omitted.add("tools")
    return Conversation(messages, None if "tools" in omit else chat.tools, chat.arguments)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
