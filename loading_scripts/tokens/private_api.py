"""All that the tokenizing code uses of the private API of `transformers`."""

import copy
from typing import Any

from tokenizers import Tokenizer as Backend
from tokenizers.models import Unigram, WordLevel


def private_copy(tokenizer: Any, *, shares_model: bool = False) -> Any:
    """A deep copy. That of a vocabulary would take it entry by entry, which is most of the time."""
    tables = [getattr(tokenizer, name, None) for name in ("_vocab", "_merges")]
    made = {id(table): copy.copy(table) for table in tables}
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend and (shares_model or isinstance(backend.model, Unigram)):  # A unigram model cannot be changed.
        made[id(backend)] = light_copy(backend)
    return copy.deepcopy(tokenizer, made)


def light_copy(whole: Any) -> Any:
    """A Rust tokenizer that shares its model, as a copy of that can take half a second."""
    backend: Any = Backend(WordLevel())
    for name in ("normalizer", "pre_tokenizer", "post_processor", "decoder"):
        setattr(backend, name, getattr(whole, name))
    backend = copy.deepcopy(backend)  # The parts cannot be copied by themselves.
    backend.model, backend.encode_special_tokens = whole.model, whole.encode_special_tokens
    added = sorted(whole.get_added_tokens_decoder().items())
    backend.add_tokens([token for _, token in added])
    has_same_ids = all(backend.token_to_id(token.content) == index for index, token in added)
    return backend if has_same_ids else Backend.from_str(whole.to_str())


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
