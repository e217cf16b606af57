"""padloom gets raw files into Hugging Face `Trainer`, fast and never silently wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loading_scripts.core.errors import FormatError
    from loading_scripts.pages.tags import add_html_tags
    from loading_scripts.text.tokenizers import load_tokenizer
    from padloom.builds import report, tokenizer_of
    from padloom.checks import check
    from padloom.fast_dataset import with_fast_fetch
    from padloom.hbert_jsonl import write_hbert_jsonl
    from padloom.inspection import inspect
    from padloom.lanes import Lanes
    from padloom.loaders import make_loaders
    from padloom.loading import load_dataset
    from padloom.packing import pack
    from padloom.sharing.folder import export
    from padloom.sharing.hub import publish
    from padloom.streams import as_stream
    from padloom.unpadding import unpad

__all__ = [
    "FormatError",
    "Lanes",
    "add_html_tags",
    "as_stream",
    "check",
    "export",
    "inspect",
    "load_dataset",
    "load_tokenizer",
    "make_loaders",
    "pack",
    "publish",
    "report",
    "tokenizer_of",
    "unpad",
    "with_fast_fetch",
    "write_hbert_jsonl",
]

# torch and transformers take seconds to import, which `padloom --help` should not wait for.
_HOMES = {
    "FormatError": "loading_scripts.core.errors",
    "Lanes": "padloom.lanes",
    "add_html_tags": "loading_scripts.pages.tags",
    "write_hbert_jsonl": "padloom.hbert_jsonl",
    "check": "padloom.checks",
    "export": "padloom.sharing.folder",
    "publish": "padloom.sharing.hub",
    "inspect": "padloom.inspection",
    "make_loaders": "padloom.loaders",
    "as_stream": "padloom.streams",
    "pack": "padloom.packing",
    "load_dataset": "padloom.loading",
    "load_tokenizer": "loading_scripts.text.tokenizers",
    "report": "padloom.builds",
    "tokenizer_of": "padloom.builds",
    "unpad": "padloom.unpadding",
    "with_fast_fetch": "padloom.fast_dataset",
}


def __getattr__(name: str) -> Any:
    if name == "lightning":
        return import_module("padloom.lightning")
    if name not in _HOMES:
        raise AttributeError(f"module 'padloom' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
