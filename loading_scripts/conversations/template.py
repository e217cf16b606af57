"""A chat template with its habits, which are learned by rendering a few small conversations."""

import inspect
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product, takewhile
from typing import Any

from jinja2 import TemplateError

from loading_scripts.conversations.messages import (
    PART_OF_ROLE,
    REASONING_KEYS,
    RESULT_ROLES,
    THINK_TAGS,
    BadChat,
    Conversation,
    Message,
    ToolCall,
    as_json,
)
from loading_scripts.files.errors import shown

PLACEHOLDER = "\ufdd0"
"""Unicode keeps U+FDD0 to U+FDEF for programs' own use."""
STAND_INS = {"developer": "system", "ipython": "tool"}
"""For a template that lacks the role."""
SYSTEM, QUESTION, ANSWER = Message("system", "rules"), Message("user", "question"), Message("assistant", "answer")
MARKED_QUESTION, MARKED_ANSWER = Message("user", PLACEHOLDER), Message("assistant", PLACEHOLDER)
CALLING, RESULT = Message("assistant", "", calls=(ToolCall("f", {"a": "argument"}),)), Message("tool", PLACEHOLDER)
SCHEMA = {"type": "object", "properties": {"a": {"type": "string", "description": "A text."}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "f", "description": "A tool.", "parameters": SCHEMA}}]
ARGUMENT = re.compile(r"(?<!\{'a': ')(?<!\\\")\bargument\b")
"""That of `CALLING`, unless it is written as Python prints a dict, or in quotes twice."""
SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")


class Template:
    """`arguments` are for every conversation. A `Conversation` may have further ones."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        self.tokenizer, self.arguments = tokenizer, dict(arguments or {})
        self.think_tags: tuple[str, ...] = THINK_TAGS
        named = tokenizer.chat_template
        self.source = "\n".join(named.values()) if isinstance(named, dict) else named
        added = sorted((token.content for token in tokenizer.added_tokens_decoder.values()), key=len, reverse=True)
        self.added = re.compile("|".join(re.escape(token) for token in added if token.strip()) or "(?!)")
        self._pieces = re.compile(rf"{self.added.pattern}|<[^<>\s]*>|\w+|.", re.DOTALL)
        self._roles = {
            role: other for role, other in STAND_INS.items() if not re.search(f"['\"]{role}['\"]", self.source)
        }
        self._reserved = set(inspect.signature(tokenizer.apply_chat_template).parameters) - {"documents"}
        self._written: list[str] = []
        self._closings, self._used_keys = ["", ""], dict[tuple[str, str], bool]()
        self.reasoning_key: str | None = None
        self._needs_ids = self._needs_strings = self.writes_arguments = False
        self._refused: list[str] = []
        self._learn()

    def render(self, chat: Conversation, *, prompted: bool = False) -> str:
        """A `prompted` text ends in the header of the next answer."""
        arguments = self.arguments | (chat.arguments or {})
        for name in self._reserved.intersection(arguments):
            raise BadChat(f"chat_template_kwargs has {name!r}, which cannot be passed to a template. Remove it.")
        messages = list(map(self._fitted, _with_ids(chat.messages, short=self._needs_ids)))
        try:
            text = self.tokenizer.apply_chat_template(
                messages, tools=chat.tools, tokenize=False, add_generation_prompt=prompted, **arguments
            )
        except (TemplateError, TypeError, ValueError, AttributeError, LookupError, RecursionError) as error:
            parts = {PART_OF_ROLE.get(m.role, "tool_calls" if m.calls else "") for m in chat.messages}
            fix = "Fix the record, or pass another chat_template=."
            if refused := [part for part in self._refused if part in parts]:
                what = " and no ".join(part.replace("_", " ").replace("system", "system message") for part in refused)
                fix = f"It takes no {what}. Pass another chat_template=, or omit={refused} to train without."
            raise BadChat(f"the chat template refuses it ({shown(str(error), 200)}). {fix}") from None
        last = chat.messages[-1]
        return text + self._closings[bool(last.calls)] if last.role == "assistant" else text

    def tried(self, *messages: Message, prompted: bool = False) -> str:
        """The text of a trial, with tools if it has a call. It is empty if the template refuses it."""
        with suppress(BadChat):
            return self.render(
                Conversation(list(messages), TOOLS if any(m.calls for m in messages) else None), prompted=prompted
            )
        return ""

    def takes(self, argument: str) -> bool:
        return bool(re.search(rf"\b{re.escape(argument)}\b", self.source))

    def uses(self, role: str, key: str) -> bool:
        """Whether a further key of a message, such as `name`, changes the text."""
        if (role, key) not in self._used_keys:
            plain = [SYSTEM] * (role not in ("user", "assistant")) + [QUESTION, ANSWER]
            keyed = [replace(m, extra={key: "value"}) if m.role == STAND_INS.get(role, role) else m for m in plain]
            self._used_keys[role, key] = self.tried(*keyed) != self.tried(*plain)
        return self._used_keys[role, key]

    @cached_property
    def tokens(self) -> set[str]:
        """The added tokens that the template itself writes."""
        named = [str(token) for name, token in self.tokenizer.special_tokens_map.items() if self.takes(name)]
        return set(self.added.findall(" ".join([self.source, *named, *self._written])))

    def shared(self, first: str, second: str) -> str:
        """The start that two texts share, in whole words and tokens."""
        pairs = zip(self._pieces.finditer(first), self._pieces.finditer(second), strict=False)
        return "".join(one[0] for one, _ in takewhile(lambda pair: pair[0][0] == pair[1][0], pairs))

    def _fitted(self, message: Message) -> dict[str, Any]:
        """A message in the form that this template takes."""
        fitted = {"role": self._roles.get(message.role, message.role), "content": message.content, **message.extra}
        if message.reasoning is not None and self.reasoning_key is None:
            fitted["content"] = message.inline(self.think_tags)
        elif message.reasoning is not None and self.reasoning_key:
            reasoning, fitted["content"] = message.apart()
            fitted |= {self.reasoning_key: reasoning} if reasoning.strip() else {}
        if message.calls:
            fitted["tool_calls"] = list(map(self._fitted_call, message.calls))
        return fitted

    def _fitted_call(self, call: ToolCall) -> dict[str, Any]:
        arguments = (call.written or as_json(call.arguments)) if self._needs_strings else call.arguments
        named = {} if call.id is None else {"id": call.id}
        return named | {"type": "function", "function": {"name": call.name, "arguments": arguments}}

    def _learn(self) -> None:
        """1. Find the forms that calls and reasoning must have.
        2. Find the tokens that end a turn.
        3. Find the header of an answer, after a user's turn and after a tool's.
        """
        self._learn_calls()
        taken = {"system": self.tried(SYSTEM, QUESTION, ANSWER), "tool_calls": self.writes_arguments}
        self._refused = [part for part, is_taken in taken.items() if not is_taken]
        keyed = ((key, replace(turn, extra={key: PLACEHOLDER})) for turn in (ANSWER, CALLING) for key in REASONING_KEYS)
        self.reasoning_key = next((key for key, turn in keyed if PLACEHOLDER in self.tried(QUESTION, turn)), None)
        thinking = replace(ANSWER, reasoning=PLACEHOLDER)
        last, earlier = self.tried(QUESTION, thinking), self.tried(QUESTION, thinking, QUESTION, ANSWER)
        self.drops_earlier_reasoning = PLACEHOLDER in last and PLACEHOLDER not in earlier
        self._written += [last if self.reasoning_key else "", self.tried(SYSTEM, QUESTION, prompted=True)]
        self.stops = self._stops()
        self.stop = re.compile("|".join(map(re.escape, self.stops)))
        self.headers = self._header(MARKED_QUESTION), self._header(QUESTION, CALLING, RESULT)

    def _learn_calls(self) -> None:
        """Arguments go as an object, and ids as they are, unless the template needs them otherwise."""
        for self._needs_ids, self._needs_strings in product((False, True), repeat=2):
            if ARGUMENT.search(text := self.tried(QUESTION, CALLING, RESULT, ANSWER)):
                self.writes_arguments = True
                self._written.append(text)
                return
        self._needs_ids = self._needs_strings = False

    def _stops(self) -> list[str]:
        try:
            text = self.render(Conversation([QUESTION, MARKED_ANSWER] * 2))
        except BadChat as problem:
            raise ValueError(f"The chat template fails on a plain conversation: {problem}") from None
        if len(parts := text.split(PLACEHOLDER)) != 3:
            raise ValueError("The chat template does not write each answer once. Pass another chat_template=.")
        before, between, after = parts
        ending, going_on = list(self._leading_tokens(after)), list(self._leading_tokens(between))
        if not going_on or (after.strip() and not ending):
            raise ValueError(
                f"The chat template ends the assistant's turns with {shown(between)} and {shown(after)}, which do not "
                "both begin with an added token of the tokenizer, so a model could not learn to stop. Add its markers "
                "with add_special_tokens, or pass another chat_template=."
            )
        self._written.append(text)
        call = self.tried(QUESTION, CALLING).rpartition("argument")[2] if self.writes_arguments else ""
        if not ending:  # As in GLM, a turn ends in the next role's marker. A last turn needs that too.
            answered = self.tried(QUESTION, CALLING, RESULT).rpartition("argument")[2].removeprefix(call)
            self._closings = [going_on[0], next(self._leading_tokens(answered), going_on[0])]
            return list(dict.fromkeys(self._closings))
        stops = [ending[0], going_on[0]]
        # The end of the text may be followed by that of the turn, but not by the start of the next header.
        if (
            ending[:2] == going_on[:2]
            and ending[1:]
            and (ending[1] == self.tokenizer.eos_token or ending[1] not in before)
        ):
            stops = [ending[1]]
        tokens = self.added.findall(call)  # Some templates end a call with a token of its own.
        return list(dict.fromkeys(stops + ([] if set(tokens) & set(stops) else tokens[-1:])))

    def _leading_tokens(self, text: str) -> Iterator[str]:
        while match := self.added.match(text := text.lstrip()):
            yield match[0]
            text = text[match.end() :]

    def _header(self, *before: Message) -> str:
        """What follows the placeholder both in a prompt and in a finished conversation."""
        texts = self.tried(*before, prompted=True), self.tried(*before, ANSWER, QUESTION, ANSWER)
        return self.shared(*(text.partition(PLACEHOLDER)[2] for text in texts))


def _with_ids(messages: Sequence[Message], *, short: bool) -> Iterator[Message]:
    """A result that names no call answers the next one. Mistral's templates demand `short` ids, of nine characters."""
    new_ids: dict[str, str] = {}
    unanswered, count = deque[Any](), 0
    for message in messages:
        if message.calls and short:
            calls = []
            for call in message.calls:
                count += 1
                new_ids[str(call.id)] = str(call.id) if SHORT_ID.fullmatch(str(call.id)) else f"call{count:05}"
                calls.append(call._replace(id=new_ids[str(call.id)]))
            message = replace(message, calls=tuple(calls))
        if message.calls:
            unanswered = deque(call.id for call in message.calls if call.id is not None)
        elif unanswered and message.role in RESULT_ROLES:
            given = message.extra.get("tool_call_id")
            own = unanswered[0] if given is None else new_ids.get(str(given), given)
            message = replace(message, extra=message.extra | {"tool_call_id": own})
            unanswered.rotate(-1)
        yield message
