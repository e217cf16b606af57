"""Loading and saving tokenizers."""

import copy
import os
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer as Backend

from loading_scripts.files.errors import shown
from loading_scripts.tokens.byte_tokenizer import byte_tokenizer
from loading_scripts.tokens.private_api import set_backend

type Tokenizer = Any
"""A `transformers` tokenizer. That package takes seconds to import, so it is imported on first use."""

type TokenizerSpec = Tokenizer | str | os.PathLike[str]


def load_tokenizer(spec: TokenizerSpec) -> Tokenizer:
    """The tokenizer for a Hub name, a folder, `"bytes"` or a SentencePiece `.model` file. An object stays as it is."""
    from transformers import AutoTokenizer, PreTrainedTokenizerBase

    from loading_scripts.tokens.sentencepiece_tokenizer import SentencePieceTokenizer

    if isinstance(spec, PreTrainedTokenizerBase):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise TypeError(f"tokenizer must be a transformers tokenizer, a name or a path, not {shown(spec)}.")
    if spec == "bytes":
        return byte_tokenizer()
    if is_sentencepiece_path(spec):
        return SentencePieceTokenizer(os.path.expanduser(spec))
    if not _may_exist(spec):
        raise FileNotFoundError(f"There is no tokenizer at {spec}. Check the path, or pass a name on the Hub.")
    return AutoTokenizer.from_pretrained(os.path.expanduser(spec), trust_remote_code=False)


def _may_exist(path: str | os.PathLike[str]) -> bool:
    """A `Path` such as `team/model` may also be a name on the Hub."""
    return os.path.exists(os.path.expanduser(path)) or bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", os.fspath(path)))


def is_sentencepiece_path(spec: TokenizerSpec) -> bool:
    return isinstance(spec, str | os.PathLike) and os.fspath(spec).endswith(".model") and not os.path.isdir(spec)


def template_text(template: str | os.PathLike[str]) -> str:
    """A chat template that is given as its text, or as the path of its file."""
    return (
        os.fspath(template) if "{" in os.fspath(template) else Path(template).expanduser().read_text(encoding="utf-8")
    )


def save_exactly(tokenizer: Tokenizer, folder: str | Path) -> None:
    """`save_pretrained`, and the settings that it forgets when they were set as attributes."""
    saved = copy.copy(tokenizer)
    settings = ("padding_side", "truncation_side", "model_input_names")
    saved.init_kwargs = tokenizer.init_kwargs | {name: getattr(tokenizer, name) for name in settings}
    saved.save_pretrained(folder)


def load_exactly(folder: Path) -> Tokenizer:
    """Undo `save_exactly`."""
    return as_saved(load_tokenizer(folder), folder / "tokenizer.json")


def as_saved(tokenizer: Tokenizer, file: Path) -> Tokenizer:
    """Give it the pipeline in its `tokenizer.json`, which `transformers` rebuilds from its class's defaults."""
    if hasattr(tokenizer, "backend_tokenizer"):
        set_backend(tokenizer, Backend.from_file(str(file)))
    return tokenizer
