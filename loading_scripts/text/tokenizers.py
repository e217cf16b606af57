"""Loading and saving tokenizers."""

import copy
import os
from pathlib import Path
from typing import Any, TypeAlias

from tokenizers import Tokenizer as Backend

from loading_scripts.core.errors import shown

Tokenizer: TypeAlias = Any
"""A `transformers` tokenizer. That package takes seconds to import, so it is imported on first use."""

TokenizerSpec: TypeAlias = Tokenizer | str | os.PathLike[str]


def load_tokenizer(spec: TokenizerSpec) -> Tokenizer:
    """The tokenizer for a Hub name or a folder. A tokenizer object is returned as it is."""
    from transformers import AutoTokenizer, PreTrainedTokenizerBase

    if isinstance(spec, PreTrainedTokenizerBase):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise TypeError(f"tokenizer must be a transformers tokenizer, a name or a path, not {shown(spec)}.")
    return AutoTokenizer.from_pretrained(os.path.expanduser(spec), trust_remote_code=False)


def save_exactly(tokenizer: Tokenizer, folder: Path) -> None:
    """`save_pretrained`, and the settings that it forgets when they were set as attributes."""
    saved = copy.copy(tokenizer)
    settings = ("padding_side", "truncation_side", "model_input_names")
    saved.init_kwargs = tokenizer.init_kwargs | {name: getattr(tokenizer, name) for name in settings}
    saved.save_pretrained(folder)


def load_exactly(folder: Path) -> Tokenizer:
    """Undo `save_exactly`. Left alone, `transformers` would rebuild the pipeline from its class's defaults."""
    tokenizer = load_tokenizer(folder)
    if hasattr(tokenizer, "backend_tokenizer"):
        tokenizer._tokenizer = Backend.from_file(str(folder / "tokenizer.json"))
    return tokenizer
