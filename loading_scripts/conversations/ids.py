"""Tokenizes a template's text so that only the template's own special tokens are special."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken

from loading_scripts.conversations.messages import BadChat
from loading_scripts.conversations.turns import Turn
from loading_scripts.core.arrays import starts
from loading_scripts.fields.tokens.encoder import Encoder

ESCAPE, OPENS, CLOSES = "\ufdd1", "\ufdd2", "\ufdd3"
RESERVED = re.compile("[\ufdd0-\ufdd3\ud800-\udfff]")


class ChatIds:
    """A special token that a message spells is broken by an `ESCAPE` before the template sees it.

    Those that are whole afterwards are the template's. Each is replaced by an alias, which is the only spelling of it
    that the engine takes for a token.
    """

    def __init__(self, encoder: Encoder, stops: Sequence[str]) -> None:
        added = encoder.tokenizer.added_tokens_decoder
        tokens = {index: token for index, token in added.items() if token.special or token.content in stops}
        self._aliases = {token.content: f"{OPENS}{index}{CLOSES}" for index, token in tokens.items()}
        spellings = sorted(self._aliases, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, spellings)))
        aliases = [
            AddedToken(self._aliases[t.content], lstrip=t.lstrip, rstrip=t.rstrip, normalized=False)
            for t in tokens.values()
        ]
        if (engine := encoder.engine_with(aliases)) is None:
            raise ValueError("A chat template needs a tokenizer with a tokenizer.json, which this one lacks.")
        self._engine, own = engine, [engine.backend.token_to_id(alias.content) for alias in aliases]
        self._real = np.arange(max(*own, *added, engine.backend.get_vocab_size()) + 1, dtype=np.int32)
        self._real[own] = list(tokens)
        self._is_alias = np.zeros(len(self._real), bool)
        self._is_alias[own] = True

    def escaped(self, value: Any) -> Any:
        if isinstance(value, str):
            if not value.isascii() and (found := RESERVED.search(value)):
                raise BadChat(f"it holds U+{ord(found[0]):X}, which is no character. Remove that.")
            return self._special.sub(lambda match: f"{match[0][0]}{ESCAPE}{match[0][1:]}", value)
        if isinstance(value, dict):
            return {self.escaped(key): self.escaped(item) for key, item in value.items()}
        return list(map(self.escaped, value)) if isinstance(value, list) else value

    def encode(self, chats: Sequence[tuple[str, list[Turn]]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of all texts, how many each has, and which of them are targets.

        Nothing gives the tokens' places in the text. But the nth alias of the text is the nth of the ids, and a turn
        begins where the ids part from those of just its opening, which is the text since the last alias.
        """
        texts, openings, turns, aliases = [], [], [], 0
        for number, (text, own_turns) in enumerate(chats):
            parts, done = [], 0
            for start, stop in own_turns:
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
            is_target[
                first
                + shared_start(opened[code], ids[first : places[stop]], self._engine.backend.id_to_token) : places[stop]
                + 1
            ] = True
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
