"""Makes the collator that goes with a dataset."""

from typing import Any

from collators import LeftToRightCollator
from loading_scripts.tokens.tokenizers import TokenizerSpec
from padloom.batching.lanes import Lanes
from padloom.formats.provenance import UnknownTokenizer, format_of, options_of, tokenizer_of


def collator_for(
    dataset: Any, tokenizer: TokenizerSpec | None = None, *, repeatable: bool = False, model: Any = None
) -> Any:
    """The collator of a split, a stream or `Lanes`. A `repeatable` one draws the same masks on every pass."""
    if isinstance(dataset, Lanes):
        return LeftToRightCollator(_tokenizer(dataset.dataset, tokenizer))
    format = format_of(dataset)
    if format.collator is None:
        raise ValueError(f"No collator is known for {format.name}. Pass collator=, or call padloom.register_format.")
    if not format.can_collate(dataset.column_names or next(iter(dataset))):
        raise ValueError("The rows hold no token ids. Load them with tokenizer=.")
    options = format.collator_options(options_of(dataset), repeatable=repeatable)
    if options.get("packed"):
        options["model"] = model
    return format.part("collator")(_tokenizer(dataset, tokenizer) if format.ids else None, **options)


def _tokenizer(dataset: Any, given: TokenizerSpec | None) -> Any:
    try:
        return tokenizer_of(dataset) if given is None else given
    except UnknownTokenizer as error:
        raise UnknownTokenizer(f"{error} Pass theirs as tokenizer=.") from None
