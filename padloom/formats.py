"""The formats' names, and where their builders are."""

from importlib import import_module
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
