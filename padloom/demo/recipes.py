"""For each format: the options of its sample, and a small model with its collator."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset
from torch import nn
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertForSequenceClassification,
    BertForTokenClassification,
    GPT2Config,
    GPT2LMHeadModel,
    T5Config,
    T5ForConditionalGeneration,
)

import padloom
from collators import HBertCollator, LeftToRightCollator, VectorCollator
from loading_scripts.tokens.tokenizers import TokenizerSpec
from padloom.batching.collating import collator_for
from padloom.demo import SAMPLES
from padloom.demo.recurrent_models import StatefulModel, VectorModel
from padloom.formats.provenance import known_tokenizer
from padloom.models import HBertConfig, HBertForPreTraining

SMALL: dict[str, Any] = {
    "hidden_size": 384,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.05,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}


class Setup(NamedTuple):
    model: nn.Module
    collator: Any
    eval_collator: Any = None
    """For the loss before and after, where the training collator is random."""
    rows: Any = None
    """What to train on, where it is not the dataset as loaded."""


class Recipe(NamedTuple):
    set_up: Callable[[Dataset, TokenizerSpec], Setup]
    sample: Path
    sample_options: dict[str, Any]
    tokenizer: TokenizerSpec | None = SAMPLES / "tokenizer"


def pages(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    tokenizer = known_tokenizer(dataset) or padloom.load_tokenizer(spec)
    length = padloom.report(dataset).options["max_seq_len"]
    collator = HBertCollator(tokenizer, max_length=length)
    encoder = BertConfig(vocab_size=len(tokenizer), max_position_embeddings=max(length, 512), **SMALL)
    config = HBertConfig(encoder, max_node_len=padloom.report(dataset).options["max_node_len"], node_dropout=0)
    return Setup(HBertForPreTraining(config), collator, replace(collator, seed=0))


def small_bert(dataset: Dataset, **options: Any) -> BertConfig:
    tokenizer = padloom.tokenizer_of(dataset)
    return BertConfig(
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=max(map(len, dataset["input_ids"])) + 16,
        **SMALL,
        **options,
    )


def small_gpt(dataset: Dataset) -> GPT2LMHeadModel:
    sizes: dict[str, Any] = {"n_embd": 128, "n_layer": 1, "n_head": 4, "bos_token_id": None, "eos_token_id": None}
    positions = max(padloom.report(dataset).options["max_length"] or 4096, 16)
    return GPT2LMHeadModel(GPT2Config(vocab_size=len(padloom.tokenizer_of(dataset)), n_positions=positions, **sizes))


def sentences(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    if "label" not in dataset.features:
        raise ValueError("The demo needs labels to train on. Name their column with --option label_key=NAME.")
    model = BertForSequenceClassification(small_bert(dataset, **padloom.label_options(dataset)))
    return Setup(padloom.unpad(model), collator_for(dataset))


def language(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    is_masked = padloom.report(dataset).options.get("objective") == "masked"
    model = BertForMaskedLM(small_bert(dataset)) if is_masked else small_gpt(dataset)
    return Setup(padloom.unpad(model), collator_for(dataset), collator_for(dataset, repeatable=True))


def tags(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    model = BertForTokenClassification(small_bert(dataset, **padloom.label_options(dataset)))
    return Setup(padloom.unpad(model), collator_for(dataset))


def pairs(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    collator = collator_for(dataset)
    sizes: dict[str, Any] = {
        "d_model": 128,
        "d_kv": 32,
        "d_ff": 256,
        "num_layers": 1,
        "num_heads": 4,
        "dropout_rate": 0.0,
    }
    ids: dict[str, Any] = {"pad_token_id": collator.pad_id, "decoder_start_token_id": collator.pad_id}
    return Setup(
        padloom.unpad(T5ForConditionalGeneration(T5Config(vocab_size=len(collator.tokenizer), **sizes, **ids))),
        collator,
    )


def lanes(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    tokenizer = padloom.tokenizer_of(dataset)
    rows = padloom.Lanes(dataset, batch_size=8, seq_length=32)  # 8 is Trainer's default batch size.
    return Setup(StatefulModel(len(tokenizer)), LeftToRightCollator(tokenizer), rows=rows)


def vectors(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    collator = VectorCollator()
    batch = collator([dataset[0]])
    widths = batch["encoder_input_ids"].shape[2], batch["decoder_outputs"].shape[2]
    return Setup(VectorModel(*widths, padloom.report(dataset).options["num_classes"]), collator)


def articles(dataset: Dataset, spec: TokenizerSpec) -> Setup:
    rows, model = padloom.pack(dataset, padloom.report(dataset).options["max_length"]), small_gpt(dataset)
    return Setup(model, collator_for(rows, model=model), rows=rows)


HBERT = Recipe(pages, SAMPLES / "hbert", {"max_seq_len": 32, "max_leaves": 8})
SENTENCE = Recipe(sentences, SAMPLES / "sentence", {})
SENTIMENT = Recipe(lanes, SAMPLES / "sentiment", {"split_ratios": "0.9", "process_fn": "process_tweet"}, "bytes")
VECTORS = Recipe(vectors, SAMPLES / "vectors", {}, tokenizer=None)
ARTICLES = Recipe(articles, SAMPLES / "articles", {"max_length": 64})
CORPUS = Recipe(language, SAMPLES / "corpus", {"document": "paragraph"})
CHAT = Recipe(language, SAMPLES / "chat", {"chat_template": SAMPLES / "template.jinja"})
TAGS = Recipe(tags, SAMPLES / "tags", {})
SEQ2SEQ = Recipe(pairs, SAMPLES / "seq2seq", {})
