"""The formats' names, and where their builders are."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

BUILDERS = {
    "hbert": "HBert",
    "sentence": "Sentence",
    "sentiment": "Sentiment",
    "vectors": "Vectors",
    "articles": "Articles",
}


def builder_class(format_name: str) -> Any:
    return getattr(import_module(f"loading_scripts.{format_name}"), BUILDERS[format_name])


def takes_tokenizer(path: str, name: str | None) -> bool:
    """Whether a load makes token ids. Rows of `hbert` and exports have theirs already."""
    format_name = PurePath(path).stem if path.endswith(".py") else path
    return format_name in ("sentence", "sentiment", "articles") or (format_name, name) == ("hbert", "html")


def config_name(format_name: str, paths: Iterable[str]) -> str | None:
    """`"html"` if `hbert` is given page files, or a folder with some."""
    folders = (Path(path).expanduser() for path in paths)
    has_pages = (".htm" in path.name.lower() or any(path.rglob("*.[hH][tT][mM]*")) for path in folders)
    return "html" if format_name == "hbert" and any(has_pages) else None
