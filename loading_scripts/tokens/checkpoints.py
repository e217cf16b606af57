"""What a saved model says of itself. Only files that are on this machine already are read."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from loading_scripts.tokens.tokenizers import Tokenizer, load_tokenizer


def saved_file(source: Any, name: str) -> Path | None:
    """`source` is a folder, a name on the Hub, or a model or tokenizer that was loaded from one."""
    place = getattr(source, "name_or_path", source)
    if not isinstance(place, str | os.PathLike) or not os.fspath(place):
        return None
    if (folder := Path(place).expanduser()).is_dir():
        return folder / name if (folder / name).is_file() else None
    with suppress(ValueError):  # It is no name either.
        if isinstance(found := try_to_load_from_cache(os.fspath(place), name), str):
            return Path(found)
    return None


def saved_config(source: Any) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if (path := saved_file(source, "config.json")) else {}


def output_names(config: Any) -> list[str]:
    """The names of a head's outputs, in their order. The config may be a dict."""
    names = (config.get("id2label") if isinstance(config, dict) else getattr(config, "id2label", None)) or {}
    return [str(names[rank]) for rank in sorted(names, key=int)]


def saved_labels(source: Any) -> list[str]:
    return output_names(saved_config(source))


def saved_tokenizer(source: Any) -> Tokenizer | None:
    """There is none if the files are not here, or if their class needs code of its own."""
    if (settings := saved_file(source, "tokenizer_config.json")) and saved_file(source, "tokenizer.json"):
        with suppress(OSError, ValueError):
            return load_tokenizer(settings.parent)
    return None
