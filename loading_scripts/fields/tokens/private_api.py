"""All that the tokenizing code uses of the private API of `transformers`."""

import copy
from typing import Any


def private_copy(tokenizer: Any) -> Any:
    """A deep copy. That of a vocabulary would take it entry by entry, which is most of the time."""
    tables = [getattr(tokenizer, name, None) for name in ("_vocab", "_merges")]
    return copy.deepcopy(tokenizer, {id(table): copy.copy(table) for table in tables})


def is_only_its_backend(tokenizer: Any) -> bool:
    """Whether the tokenizer has a Rust one, to whose encoding its class adds nothing."""
    from transformers import TokenizersBackend

    return isinstance(tokenizer, TokenizersBackend) and all(
        getattr(type(tokenizer), name) is getattr(TokenizersBackend, name) for name in ("__call__", "_encode_plus")
    )


def set_backend(tokenizer: Any, backend: Any) -> None:
    tokenizer._tokenizer = backend


def has_target_mode(tokenizer: Any) -> bool:
    """Whether `text_target` can give other ids, as a translator's tokenizer adds the code of the target language."""
    return hasattr(tokenizer, "_switch_to_target_mode")


def switch_to_targets(tokenizer: Any) -> None:
    tokenizer._switch_to_target_mode()
