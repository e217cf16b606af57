"""For each format: the options of its sample, and a small model with its collator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from datasets import ClassLabel, Dataset
from torch import nn
from transformers import BertConfig, BertForSequenceClassification

import padloom
from collators import HBertCollator, SentenceCollator
from loading_scripts.text.tokenizers import TokenizerSpec
from padloom.demo import SAMPLES
from padloom.demo.layered_model import LayeredModel


class Setup(NamedTuple):
    model: nn.Module
    collator: Any
    eval_collator: Any = None
    """For the loss before and after, where the training collator is random."""


class Recipe(NamedTuple):
    set_up: Callable[[Dataset, TokenizerSpec], Setup]
    sample_options: dict[str, Any]
    tokenizer: TokenizerSpec = SAMPLES / "tokenizer"
    loads_text: bool = True
    """Whether the loader takes the tokenizer."""


def pages(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    tokenizer = padloom.load_tokenizer(spec)
    length = padloom.report(dataset).options["max_seq_len"]
    collator = HBertCollator(tokenizer, max_length=length)
    return Setup(LayeredModel(len(tokenizer), max_length=max(length, 512)), collator, replace(collator, seed=0))


def sentences(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    if (label := dataset.features.get("label")) is None:
        raise ValueError("The demo needs labels to train on. Name their column with --option label_key=NAME.")
    collator = SentenceCollator(padloom.tokenizer_of(dataset))
    config = BertConfig(
        vocab_size=len(collator.tokenizer),
        pad_token_id=collator.pad_id,
        max_position_embeddings=max(map(len, dataset["input_ids"])),
        hidden_size=384,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.05,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    config.num_labels = max(label.num_classes, 2) if isinstance(label, ClassLabel) else 1
    return Setup(BertForSequenceClassification(config), collator)


RECIPES = {
    "hbert": Recipe(pages, {"max_seq_len": 32}, loads_text=False),
    "sentence": Recipe(sentences, {}),
}
