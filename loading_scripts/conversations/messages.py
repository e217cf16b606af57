"""Messages, tool calls and tools in one form, from the many that files have."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loading_scripts.files.errors import listed, shown
from loading_scripts.files.limits import DEEPEST_JSON
from loading_scripts.files.readers.json_values import parse_value
from loading_scripts.files.readers.records import folded

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")},
    "human": "user",
    **dict.fromkeys(("gpt", "model", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response", "tool_response"), "tool"),
}
CALLING_ROLES, RESULT_ROLES = ("function_call", "tool_call"), ("tool", "ipython")
PART_OF_ROLE = {"system": "system", "developer": "system", "tool": "tool_calls", "ipython": "tool_calls"}
"""The name under which `omit=` leaves such messages out."""
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
WEIGHT_KEYS = ("weight", "loss_weight", "loss", "train", "training")
TRUTHS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
THINK_TAGS = ("<think>", "</think>")
THINK_BLOCK = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


class BadChat(Exception):
    """What is wrong with a conversation, and what to do. The field adds where it is."""


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]
    written: str | None = None
    """The arguments' JSON, if the record has them as a string."""
    id: Any = None


@dataclass(slots=True)
class Message:
    role: str
    content: str
    taught: bool = False
    """Whether it is an assistant's that is to be learned."""
    reasoning: str | None = None
    in_tags: bool = False
    """The reasoning came in a `<think>` block, and it and the content still have the white space around the tags."""
    calls: tuple[ToolCall, ...] = ()
    extra: dict[str, Any] = field(default_factory=dict)
    """Further keys, such as `name`. They go to the template as they are."""

    @property
    def is_plain(self) -> bool:
        return self.reasoning is None and not self.calls

    @property
    def is_empty(self) -> bool:
        return not (self.content.strip() or self.calls or (self.reasoning or "").strip())

    def inline(self, tags: tuple[str, ...] = THINK_TAGS) -> str:
        """The content, after any reasoning in a `<think>` block."""
        if self.reasoning is None:
            return self.content
        gap = "" if self.in_tags else "\n"
        return f"{tags[0]}{gap}{self.reasoning}{gap}{tags[1]}{gap}{gap}{self.content}"

    def apart(self) -> tuple[str, str]:
        """The reasoning and the content, without the line breaks around any tags."""
        reasoning = self.reasoning or ""
        return (reasoning.strip("\n"), self.content.lstrip("\n")) if self.in_tags else (reasoning, self.content)


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    arguments: dict[str, Any] | None = None
    """For the template."""


def messages_of(given: list[Any]) -> list[Message]:
    """A message that is only a call belongs to the assistant's turn before it."""
    messages: list[Message] = []
    for item, message in zip(given, map(message_of, given), strict=True):
        is_call = message.calls and folded(item.get("from") or item["role"]) in CALLING_ROLES
        last = messages[-1] if is_call and messages and message.reasoning is None else None
        if last and (last.role, last.taught) == ("assistant", message.taught):
            last.calls += message.calls
        else:
            messages.append(message)
    return messages


def message_of(given: Any) -> Message:
    if not isinstance(given, dict):
        raise BadChat(f"the message {shown(given)} is not an object with a role and a content. Fix it.")
    rest = {key: value for key, value in given.items() if value is not None}
    written, content = rest.pop("from", rest.pop("role", None)), rest.pop("value", rest.pop("content", None))
    if (name := folded(written) if isinstance(written, str) else "") not in ROLES:
        raise BadChat(f"the role {shown(written)} is unknown. Use one of {listed(ROLES)}.")
    message = Message(ROLES[name], "", ROLES[name] == "assistant", extra=rest)
    if message.role in RESULT_ROLES and not (content is None or isinstance(content, str) or _are_parts(content)):
        content = as_json(content)
    if name in CALLING_ROLES and not (isinstance(content, str) or _are_parts(content)):
        message.calls, content = _calls(content), ""
    if rest:
        _read_keys(message)
    if isinstance(content, list):
        content = "".join(_read_part(message, part) for part in content)
    if not isinstance(content, str) and (content is not None or message.is_plain):
        found = "null or missing" if content is None else shown(content)
        raise BadChat(f"the {message.role}'s text is {found}. Write a string.")
    message.content = content or ""
    if message.role != "assistant":
        if not message.is_plain:
            raise BadChat(f"a message of the role {message.role!r} has reasoning or tool calls. Check its role.")
    elif message.reasoning is None and (block := THINK_BLOCK.match(message.content)):
        message.reasoning, message.content, message.in_tags = block[1], message.content[block.end() :], True
    if name in CALLING_ROLES and not message.calls:
        message.calls, message.content = _calls(message.content), ""
    return message


def _read_keys(message: Message) -> None:
    """Take the keys that have a meaning out of `extra`."""
    rest = message.extra
    for key in ("tool_calls", "function_call"):
        message.calls += _calls(rest.pop(key, None) or [])
    for key in REASONING_KEYS:
        _add_reasoning(message, rest.pop(key, ""))
    for key in (*WEIGHT_KEYS, *["label"] * (truth_of(rest.get("label")) is not None)):
        weight = rest.pop(key, 1)
        if (taught := TRUTHS.get(folded(str(weight)))) is None and message.role == "assistant":
            raise BadChat(
                f"a message has {key}={shown(weight)}, but turns cannot be weighted. Write 1 to learn the turn, or 0 "
                "to skip it."
            )
        message.taught = message.taught and bool(taught)


def truth_of(value: Any) -> bool | None:
    """What a boolean says, also in a table's cell."""
    return {"true": True, "false": False}.get(folded(str(value))) if isinstance(value, bool | str) else None


def _add_reasoning(message: Message, text: Any) -> None:
    if not isinstance(text, str):
        raise BadChat(f"the reasoning is {shown(text)}. Write a string.")
    if text.strip() and text != message.reasoning:
        message.reasoning = text if message.reasoning is None else f"{message.reasoning}\n\n{text}"


def _are_parts(content: Any) -> bool:
    kinds = [part.get("type") if isinstance(part, dict) else None for part in content] if type(content) is list else []
    return bool(kinds) and all(str(kind).startswith(("text", "image", "audio", "tool_call")) for kind in kinds)


def _read_part(message: Message, part: Any) -> str:
    """A part's text. Reasoning and calls go to the message."""
    if not isinstance(part, dict):
        raise BadChat(f"the content has the part {shown(part)}, which is not an object with a type. Fix it.")
    kind = part.get("type") or "text"
    value = next((part[key] for key in ("text", "value", str(kind)) if part.get(key) is not None), None)
    if kind == "tool_call":
        message.calls += _calls(value or part)
    elif kind in REASONING_KEYS:
        _add_reasoning(message, value)
    elif kind not in ("text", "input_text", "output_text"):
        raise BadChat(f"a message has a part of the type {shown(kind)}, but padloom reads only text. Remove it.")
    elif not isinstance(value, str):
        raise BadChat(f"the part {shown(part)} has no text. Write a string under 'text'.")
    else:
        return value
    return ""


def _calls(given: Any) -> tuple[ToolCall, ...]:
    calls = []
    for item, function in _functions(given, "tool call"):
        written = function.get("arguments", function.get("parameters")) or {}
        if not isinstance(arguments := parsed(written), dict):
            raise BadChat(f"the arguments of {shown(function['name'])} are {shown(written)}. Write one JSON object.")
        calls.append(
            ToolCall(function["name"], arguments, written if isinstance(written, str) else None, item.get("id"))
        )
    return tuple(calls)


def tools_of(given: Any) -> list[dict[str, Any]] | None:
    """As `transformers` has them: each schema under `function`."""
    return [
        item if item is not schema else {"type": "function", "function": {k: item[k] for k in item if k != "type"}}
        for item, schema in _functions(given, "tool")
    ] or None


def _functions(given: Any, kind: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each of a list of calls or tools, with the object in it that has the name, which may be itself."""
    items, pairs = parsed(given), []
    for item in map(parsed, items if isinstance(items, list) else [items]):
        function = item.get("function", item) if isinstance(item, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
            raise BadChat(f"the {kind} {shown(item)} is not a JSON object with a name. Fix the record.")
        pairs.append((item, function))
    return pairs


def parsed(value: Any) -> Any:
    """What a string of JSON stands for, as in a table's cell. Anything else stays as it is."""
    try:
        return parse_value(value) if isinstance(value, str) else value
    except ValueError:
        return value
    except RecursionError:
        raise BadChat(f"its JSON is nested too deeply; the limit is {DEEPEST_JSON} levels. Fix the record.") from None


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:
        raise BadChat(f"{shown(value)} cannot be written as JSON. Fix the record.") from None
