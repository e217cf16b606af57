"""A record's messages, checked, in the form that chat templates take."""

import json
from typing import Any, NamedTuple

from loading_scripts.files.errors import listed, shown
from loading_scripts.files.readers.records import folded

ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
OTHER_NAMES = {"human": "user", "gpt": "assistant", "observation": "tool"}
Message = dict[str, Any]


class BadChat(Exception):
    """What is wrong with a conversation, and what to do. The field adds where it is."""


class Chat(NamedTuple):
    messages: list[Message]
    taught: list[bool]
    """For each message, whether it is an assistant's that is to be learned."""
    tools: list[Any] | None = None


def chat_of(messages: Any, tools: Any = None, untaught: int = 0) -> Chat:
    """The first `untaught` messages are a prompt."""
    messages, tools = _parsed(messages, "the messages"), _parsed(tools, "tools") if tools else None
    checked = list(map(_message, messages))
    taught = [m["role"] == "assistant" and m.pop("weight", 1) != 0 and at >= untaught for at, m in enumerate(checked)]
    if not any(taught):
        raise BadChat("the conversation has no assistant turn to learn from. Add one, or remove the record.")
    return Chat(checked, taught, tools)


def chat_of_two(prompt: Any, completion: Any, tools: Any = None) -> Chat:
    """Each is a text, or a list of messages."""
    before, after = (
        side if isinstance(side, list) else [{"role": role, "content": side}]
        for side, role in ((prompt, "user"), (completion, "assistant"))
    )
    return chat_of(before + after, tools, len(before))


def _parsed(value: Any, name: str) -> list[Any]:
    """A table's cell holds a list as JSON."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, list):
        raise BadChat(f"{name} must be a list, not {shown(value)}. Fix the record.")
    return parsed


def _message(given: Any) -> Message:
    if not isinstance(given, dict):
        raise BadChat(f"the message {shown(given)} is no object with a role and a content. Fix it.")
    message = {key: value for key, value in given.items() if value is not None}
    role, content = message.pop("from", message.get("role")), message.pop("value", message.get("content"))
    role = OTHER_NAMES.get(folded(role), folded(role)) if isinstance(role, str) else role
    if role not in ROLES:
        raise BadChat(f"the role {shown(role)} is unknown. Use one of {listed([*ROLES, *OTHER_NAMES])}.")
    if isinstance(content, list) and all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
        content = "".join(part["text"] for part in content)
    if content is None and message.get("tool_calls"):
        content = ""
    if not isinstance(content, str):
        raise BadChat(
            f"the {role}'s text is {'null or missing' if content is None else shown(content)}. Write a string."
        )
    return message | {"role": role, "content": content}


def without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
