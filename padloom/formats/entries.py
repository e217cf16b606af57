"""The formats that come with padloom. Their parts are named, so that listing them imports no heavy library."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from padloom.formats.format import Format


class Pages(Format):
    def takes_tokenizer(self, config_name: str | None) -> bool:
        return config_name == "html"

    def config_for(self, paths: Sequence[str]) -> str | None:
        places = (Path(path).expanduser() for path in paths)
        return "html" if any(".htm" in p.name.lower() or any(p.rglob("*.[hH][tT][mM]*")) for p in places) else None

    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        sizes = {"max_length": self.item_width(options), "max_node_len": options.get("max_node_len", 10)}
        return sizes | ({"seed": 0} if repeatable else {})

    def item_width(self, options: Mapping[str, Any]) -> int:
        return options.get("max_seq_len", 256)


HBERT = Pages(
    "hbert",
    "loading_scripts.hbert:HBert",
    "collators:HBertCollator",
    ids="token_input_ids",
    source="source",
    lengths={"token_input_ids": "leaves"},
    show="padloom.formats.showing:tree",
    demo="padloom.demo.recipes:HBERT",
)
SENTENCE = Format(
    "sentence",
    "loading_scripts.sentence:Sentence",
    "collators:SentenceCollator",
    text=("sentence", "sentence_pair"),
    demo="padloom.demo.recipes:SENTENCE",
)
SENTIMENT = Format(
    "sentiment",
    "loading_scripts.sentiment:Sentiment",
    "collators:SentimentCollator",
    text=("sentence", "sentence_pair"),
    demo="padloom.demo.recipes:SENTIMENT",
)
VECTORS = Format(
    "vectors",
    "loading_scripts.vectors:Vectors",
    "collators:VectorCollator",
    ids=None,
    lengths={"encoder_input_ids": "steps"},
    show="padloom.formats.showing:vectors",
    demo="padloom.demo.recipes:VECTORS",
)
ARTICLES = Format(
    "articles",
    "loading_scripts.articles:Articles",
    "collators:ArticleCollator",
    text=("paragraph",),
    labels="topic",
    lengths={"input_ids": "tokens", "paragraph": "sentences"},
    demo="padloom.demo.recipes:ARTICLES",
)
OWN = (HBERT, SENTENCE, SENTIMENT, VECTORS, ARTICLES)


class Packed(Format):
    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        return {"packed": True}


PACKED = Packed("packed", None, "collators:ArticleCollator")
"""The rows of `padloom.pack`, whatever format they had. No file is loaded as this."""
