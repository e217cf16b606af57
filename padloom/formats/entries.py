"""The formats that come with padloom. Their parts are named, so that listing them imports no heavy library."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from padloom.demo import SAMPLES
from padloom.formats.format import Format

PAGE_NAME = re.compile(r"\.(htm|warc)", re.IGNORECASE)


def _sample(folder: str, **options: Any) -> dict[str, Any]:
    return {"data_dir": SAMPLES / folder, "tokenizer": SAMPLES / "tokenizer"} | options


class PageFormat(Format):
    def takes_tokenizer(self, config_name: str | None) -> bool:
        return config_name == "html"

    def config_for(self, paths: Sequence[str]) -> str | None:
        places = (Path(path).expanduser() for path in paths)
        return (
            "html"
            if any(PAGE_NAME.search(file.name) for place in places for file in chain([place], place.rglob("*")))
            else None
        )

    def for_training(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """With labels, a row is to be a whole page with its layout."""
        has_leaf_labels = bool(arguments.get("content_key") or arguments.get("selectors"))
        if not (has_leaf_labels or arguments.get("label_key")):
            return dict(arguments)
        whole = {"layout": True, "max_layers": 32, "max_leaves": 1024, "max_seq_len": 128}
        defaults = (whole if arguments.get("layout", True) else {}) | {"keep_text": has_leaf_labels}
        return defaults | dict(arguments) | {"name": arguments.get("name") or "html"}

    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        sizes = {"max_length": self.item_width(options), "max_node_len": options.get("max_node_len", 10)}
        return sizes | ({"seed": 0} if repeatable else {})

    def item_width(self, options: Mapping[str, Any]) -> int:
        return options.get("max_seq_len", 256)


HBERT = PageFormat(
    "hbert",
    "loading_scripts.hbert:HBert",
    "collators:HBertCollator",
    ids="token_input_ids",
    source="source",
    lengths={"token_input_ids": "leaves"},
    show="padloom.formats.showing:tree",
    tasks="padloom.tasks.pages:HBERT",
    demo=_sample("hbert", max_seq_len=32, max_leaves=8),
)


class SentenceFormat(Format):
    def for_options(self, options: Mapping[str, Any]) -> Format:
        return replace(self, source="source") if options.get("overflow") == "windows" else self


SENTENCE = SentenceFormat(
    "sentence",
    "loading_scripts.sentence:Sentence",
    "collators:SentenceCollator",
    text=("sentence", "sentence_pair"),
    demo=_sample("sentence"),
)
SENTIMENT = SentenceFormat(
    "sentiment",
    "loading_scripts.sentiment:Sentiment",
    "collators:SentimentCollator",
    text=("sentence", "sentence_pair"),
    tasks="padloom.tasks.language:SENTIMENT",
    demo=_sample("sentiment", process_fn="process_tweet", tokenizer="bytes", label_key=None),
)
VECTORS = Format(
    "vectors",
    "loading_scripts.vectors:Vectors",
    "collators:VectorCollator",
    ids=None,
    lengths={"encoder_input_ids": "steps"},
    show="padloom.formats.showing:vectors",
    tasks="padloom.tasks.vectors:VECTORS",
    demo=_sample("vectors", tokenizer=None),
)
ARTICLES = Format(
    "articles",
    "loading_scripts.articles:Articles",
    "collators:ArticleCollator",
    text=("paragraph",),
    labels="topic",
    lengths={"input_ids": "tokens", "paragraph": "sentences"},
    tasks="padloom.tasks.language:ARTICLES",
    demo=_sample("articles", max_length=64),
)


class CorpusFormat(Format):
    def for_options(self, options: Mapping[str, Any]) -> Format:
        return replace(self, collator="collators:MaskedCollator") if options.get("objective") == "masked" else self

    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        return {"seed": 0} if repeatable and options.get("objective") == "masked" else {}


CORPUS = CorpusFormat(
    "corpus",
    "loading_scripts.corpus:Corpus",
    "collators:CausalCollator",
    source="source",
    tasks="padloom.tasks.language:CORPUS",
    demo=_sample("corpus", document="paragraph"),
)
CHAT = Format(
    "chat",
    "loading_scripts.chat:Chat",
    "collators:CausalCollator",
    source="source",
    group="loading_scripts.conversations.questions:first_question",
    tasks="padloom.tasks.language:CHAT",
    demo=_sample("chat", chat_template=SAMPLES / "template.jinja"),
)
TAGS = Format(
    "tags",
    "loading_scripts.tags:Tags",
    "collators:TagCollator",
    text=("words",),
    labels="labels",
    source="source",
    show="padloom.formats.showing:tagged",
    tasks="padloom.tasks.classes:TAGS",
    demo=_sample("tags"),
)
SEQ2SEQ = Format(
    "seq2seq",
    "loading_scripts.seq2seq:Seq2Seq",
    "collators:Seq2SeqCollator",
    show="padloom.formats.showing:text_and_target",
    tasks="padloom.tasks.language:SEQ2SEQ",
    demo=_sample("seq2seq"),
)
SPANS = Format(
    "spans",
    "loading_scripts.spans:Spans",
    "collators:TagCollator",
    text=("text",),
    labels="labels",
    source="source",
    show="padloom.formats.showing:spans",
    tasks="padloom.tasks.spans:SPANS",
    demo=_sample("spans"),
)
QA = Format(
    "qa",
    "loading_scripts.qa:QA",
    "collators:QACollator",
    text=("context", "question"),
    labels=None,
    source="source",
    group="loading_scripts.annotations.questions:context_start",
    show="padloom.formats.showing:answer",
    tasks="padloom.tasks.spans:QA",
    demo=_sample("qa"),
)
PREFERENCE = Format(
    "preference",
    "loading_scripts.preference:Preference",
    "collators:PreferenceCollator",
    ids=("chosen_ids", "rejected_ids"),
    labels=None,
    group=CHAT.group,
    show="padloom.formats.showing:pair",
    tasks="padloom.tasks.pairs:PREFERENCE",
    demo=_sample("preference", chat_template=SAMPLES / "template.jinja"),
)
OWN = (SENTENCE, CORPUS, CHAT, SPANS, TAGS, QA, SEQ2SEQ, HBERT, SENTIMENT, VECTORS, ARTICLES, PREFERENCE)


class PackedFormat(Format):
    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        return {"packed": True}


PACKED = PackedFormat("packed", None, "collators:CausalCollator", tasks="padloom.tasks.language:ARTICLES", answers=None)
"""The rows of `padloom.pack`, whatever format they had. No file is loaded as this."""
