"""Tokenizes a template's text so that only the template's own special tokens are special."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken

from loading_scripts.conversations.messages import BadChat
from loading_scripts.conversations.turns import Turn
from loading_scripts.core.arrays import starts
from loading_scripts.files.errors import listed
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.engines import Flat

ESCAPE, OPENS, CLOSES = "\ufdd1", "\ufdd2", "\ufdd3"
RESERVED = re.compile("[\ufdd0-\ufdd3\ud800-\udfff]")
Tokens = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The ids of all rows, how many each has, and which of them are targets."""


class SpecialTokens:
    """One that a message spells is broken by an `ESCAPE` before the template sees it, unless it is `meant`."""

    def __init__(self, tokenizer: Any, stops: Collection[str], meant: Collection[str]) -> None:
        added = tokenizer.added_tokens_decoder
        if unknown := sorted(set(meant) - {token.content for token in added.values()}):
            raise ValueError(
                f"special_tokens has {listed(unknown)}, which the tokenizer lacks. Call add_special_tokens."
            )
        self.by_id = {index: token for index, token in added.items() if token.special or token.content in stops}
        spellings = sorted((token.content for token in self.by_id.values()), key=len, reverse=True)
        self.pattern, self._meant = re.compile("|".join(map(re.escape, spellings)) or "(?!)"), meant

    def escaped(self, value: Any, typed: list[str]) -> Any:
        """The tokens that were broken are added to `typed`."""
        if isinstance(value, dict):
            return {self.escaped(key, typed): self.escaped(item, typed) for key, item in value.items()}
        if not isinstance(value, str):
            return [self.escaped(item, typed) for item in value] if isinstance(value, list) else value
        if not value.isascii() and (found := RESERVED.search(value)):
            raise BadChat(f"it holds U+{ord(found[0]):X}, which is not a valid character. Remove it.")
        if not (tokens := self.pattern.findall(value)):
            return value
        typed += (token for token in tokens if token not in self._meant)
        return self.pattern.sub(lambda m: m[0] if m[0] in self._meant else f"{m[0][0]}{ESCAPE}{m[0][1:]}", value)

    def unescaped(self, texts: Sequence[str]) -> pa.StringArray:
        return pa.array([text.replace(ESCAPE, "") for text in texts], pa.string())


class ChatIds:
    """Each special token that is whole is replaced by an alias, the only spelling that the engine takes for a token."""

    def __init__(self, encoder: Encoder, special: SpecialTokens) -> None:
        tokens, self._special = special.by_id, special.pattern
        self._aliases = {token.content: f"{OPENS}{index}{CLOSES}" for index, token in tokens.items()}
        aliases = [
            AddedToken(self._aliases[t.content], lstrip=t.lstrip, rstrip=t.rstrip, normalized=False)
            for t in tokens.values()
        ]
        if (engine := encoder.engine_with(aliases)) is None:
            raise ValueError("A chat template needs a tokenizer with a tokenizer.json, which this one lacks.")
        self._engine, own = engine, [engine.backend.token_to_id(alias.content) for alias in aliases]
        largest = max(*own, *encoder.tokenizer.added_tokens_decoder, engine.backend.get_vocab_size())
        self._real = np.arange(largest + 1, dtype=np.int32)
        self._real[own] = list(tokens)
        self._is_alias = np.zeros(len(self._real), bool)
        self._is_alias[own] = True

    def bare(self, texts: Sequence[str]) -> Flat:
        ids, lengths = self._engine(pa.array(map(self._aliased, texts), pa.string()))
        return self._real[ids], lengths

    def encode(self, chats: Sequence[tuple[str, list[Turn]]]) -> Tokens:
        """Nothing gives the tokens' places in the text. But the nth alias of the text is the nth of the ids, and a turn
        begins where the ids part from those of just its opening, which is the text since the last alias.
        """
        texts, openings, turns, aliases = [], [], [], 0
        for number, (text, own_turns) in enumerate(chats):
            parts, done = [], 0
            for start, stop, _ in own_turns:
                before, turn = self._aliased(text[done:start]), self._aliased(text[start:stop])
                aliases += before.count(OPENS)
                openings.append(before[max(before.rfind(OPENS), 0) :])
                turns.append((number, aliases - 1 if OPENS in before else -1, aliases := aliases + turn.count(OPENS)))
                parts += [before, turn]
                done = stop
            rest = self._aliased(text[done:])
            aliases += rest.count(OPENS)
            texts.append("".join([*parts, rest]))
        ids, lengths = self._engine(pa.array(texts, pa.string()))
        distinct = pa.array(openings, pa.string()).dictionary_encode()
        opening_ids, sizes = self._engine(distinct.dictionary)
        opened = [part.tolist() for part in np.split(opening_ids, sizes.cumsum())]
        places, firsts, is_target = (
            np.flatnonzero(self._is_alias[ids]).tolist(),
            starts(lengths),
            np.zeros(len(ids), bool),
        )
        assert len(places) == aliases
        for (number, alias, stop), code in zip(turns, distinct.indices.to_pylist(), strict=True):
            first = places[alias] if alias >= 0 else firsts[number]
            first += shared_start(opened[code], ids[first : places[stop]], self._engine.backend.id_to_token)
            is_target[first : places[stop] + 1] = True
        return self._real[ids], lengths, is_target

    def _aliased(self, text: str) -> str:
        return self._special.sub(lambda match: self._aliases[match[0]], text).replace(ESCAPE, "")


def shared_start(opening: list[int], ids: np.ndarray, spelling: Callable[[int], str]) -> int:
    """How many of the first ids lie within the opening. A token that also holds some of the answer does not."""
    start = ids[: len(opening)].tolist()
    if start == opening:
        return len(start)
    count = next((at for at, token in enumerate(start) if token != opening[at]), len(start))
    # The same characters may be other tokens before a word, as two line breaks are in GPT-2.
    rest = "".join(map(spelling, opening[count:]))
    while count < len(ids) and rest.startswith(token := spelling(int(ids[count]))) and token:
        rest, count = rest[len(token) :], count + 1
    return count
