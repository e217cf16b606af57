"""Which collator goes with which rows."""

from collections.abc import Collection
from typing import Any

from loading_scripts.core.report import Report
from loading_scripts.text.tokenizers import TokenizerSpec
from padloom.builds import find_build, tokenizer_of


def collator_plan(columns: Collection[str], report: Report | None) -> tuple[str, dict[str, Any]] | None:
    """The name and the options of the collator for rows with these columns, or `None` if they hold no ids."""
    format_name, options = (report.format, report.options) if report else (None, {})
    if "token_input_ids" in columns:
        return "HBertCollator", {
            "max_length": options.get("max_seq_len", 256),
            "max_node_len": options.get("max_node_len", 10),
        }
    if "encoder_input_ids" in columns:
        return "VectorCollator", {}
    if "input_ids" not in columns:
        return None
    if "position_ids" in columns:
        return "ArticleCollator", {"packed": True}
    if format_name == "articles" or (not format_name and "topic" in columns and "sentence" not in columns):
        return "ArticleCollator", {}
    return ("SentimentCollator" if format_name == "sentiment" else "SentenceCollator"), {}


def collator_for(
    dataset: Any, tokenizer: TokenizerSpec | None = None, *, repeatable: bool = False, model: Any = None
) -> Any:
    """The collator of a split, a stream or `Lanes`. A `repeatable` one draws the same masks on every pass."""
    import collators  # It imports torch, which an export does not need.
    from padloom.lanes import Lanes

    plan: tuple[str, dict[str, Any]] | None
    if isinstance(dataset, Lanes):
        plan, dataset = ("LeftToRightCollator", {}), dataset.dataset
    else:
        build = find_build(dataset)
        plan = collator_plan(dataset.column_names or next(iter(dataset)), build.report if build else None)
    if plan is None:
        raise ValueError("The rows hold no token ids. Load them with tokenizer=.")
    name, options = plan
    if tokenizer is None and name != "VectorCollator":
        try:
            tokenizer = tokenizer_of(dataset)
        except ValueError:
            raise ValueError("These rows have no record of their tokenizer. Pass it as tokenizer=.") from None
    if repeatable and name == "HBertCollator":
        options["seed"] = 0
    if options.get("packed"):
        options["model"] = model
    return getattr(collators, name)(tokenizer, **options)
