"""The one place where a format is guessed from columns: for datasets that padloom did not build."""

from collections.abc import Mapping
from typing import Any

from datasets import ClassLabel

from padloom.formats.entries import ARTICLES, HBERT, PACKED, SENTENCE, VECTORS
from padloom.formats.format import Format

TEXT_NAMES = ("text", "sentence", "sentence_pair")


def guess_format(features: Mapping[str, Any]) -> Format:
    """One of ours if the columns are plainly its own, as after `load_from_disk`. Otherwise one with no name."""
    if HBERT.ids in features:
        return HBERT
    if "encoder_input_ids" in features:
        return VECTORS
    if "input_ids" in features and "position_ids" in features:
        return PACKED
    if set(features) in ({"topic", "input_ids"}, {"topic", "paragraph"}):
        return ARTICLES
    texts = [name for name, feature in features.items() if _is_text(feature) and not _is_id(name)]
    classes = [
        name for name, feature in features.items() if isinstance(getattr(feature, "feature", feature), ClassLabel)
    ]
    labels = next((name for name in ("label", *classes) if name in features), None)
    texts = [name for name in texts if name in TEXT_NAMES] or [name for name in texts if name != labels]
    lists = {name: "items" for name in texts[:1] if hasattr(features[name], "feature")}
    return Format("", None, SENTENCE.collator, text=texts, labels=labels, lengths={"input_ids": "tokens"} | lists)


def _is_text(feature: Any) -> bool:
    return getattr(getattr(feature, "feature", feature), "dtype", None) in ("string", "large_string")


def _is_id(name: str) -> bool:
    return name.lower().rpartition("_")[2] in ("id", "idx", "index", "guid", "uid", "uuid")
