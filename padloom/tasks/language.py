"""Language models: causal, masked, on lanes, and from one text to another."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from transformers import (
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

from collators import CausalCollator, LeftToRightCollator, MaskedCollator
from loading_scripts.core.arrays import IGNORE
from padloom.batching.lanes import Lanes
from padloom.fetch.tables import lengths_of, tables_of
from padloom.formats.provenance import format_of, known_tokenizer
from padloom.models import StatefulConfig, StatefulModel
from padloom.predicting.language import GeneratedAnswers, MaskedAnswers, PerplexityAnswers, stop_ids, token_losses
from padloom.tasks.classes import RECURRENT
from padloom.tasks.metrics import corpus_chrf
from padloom.tasks.task import Task


def perplexity(sums: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    """Each target weighs the same, whichever batch it was in."""
    loss, count = sums.sum(0, dtype=np.float64)
    return {"perplexity": math.exp(min(loss / max(count, 1), 700))}


def chrf(generated: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    if (tokenizer := known_tokenizer(rows)) is None:
        return {}
    guess, truth = (
        [tokenizer.decode(row[row != IGNORE], skip_special_tokens=True) for row in ids] for ids in (generated, labels)
    )
    return {"chrf": corpus_chrf(guess, [truth]).score}


class Causal(Task):
    PEFT_TYPE = "CAUSAL_LM"

    def fits(self, rows: Any) -> bool:
        return issubclass(format_of(rows).part("collator"), CausalCollator)

    def options(self, config: Any) -> dict[str, Any]:
        return {"objective": "causal"}

    def reduced(self, logits: Any, labels: Any) -> Any:
        return token_losses(super().reduced(logits, labels), labels, predicts_next=True)


class OnArticles(Causal):
    WITHOUT_LABELS: ClassVar = {"overflow": "continue"}


class Chatting(Causal):
    WITHOUT_LABELS: ClassVar = {"completion_key": None, "max_length": "auto", "overflow": "error"}

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        model.generation_config.eos_token_id = stop_ids(model, tokenizer)
        return {}


class Masked(Task):
    def options(self, config: Any) -> dict[str, Any]:
        return {"objective": "masked"}

    def fits(self, rows: Any) -> bool:
        return issubclass(format_of(rows).part("collator"), MaskedCollator)

    def reduced(self, logits: Any, labels: Any) -> Any:
        return token_losses(super().reduced(logits, labels), labels, predicts_next=False)


class OnLanes(Causal):
    """It is evaluated on whole texts, each of which starts afresh."""

    def fits(self, rows: Any) -> bool:
        return True

    def new(self, rows: Any, tokenizer: Any) -> Any:
        return StatefulModel(StatefulConfig(len(tokenizer)))

    def training_rows(self, rows: Any, tokenizer: Any, arguments: Any) -> Any:
        return Lanes(rows, arguments.train_batch_size, seq_length=128, seed=arguments.seed, tokenizer=tokenizer)

    def collator(self, rows: Any, tokenizer: Any, *, repeatable: bool, model: Any = None) -> Any:
        return LeftToRightCollator(tokenizer)


class Generation(Task):
    TRAINER, ARGUMENTS = Seq2SeqTrainer, Seq2SeqTrainingArguments
    PEFT_TYPE = "SEQ_2_SEQ_LM"
    WITHOUT_LABELS: ClassVar = {"target_key": None}

    def fits(self, rows: Any) -> bool:
        return "labels" in (rows.features or ())

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        """Left alone, most models would stop after 20 tokens. T5 learns best at a higher rate."""
        settings = model.generation_config
        if not settings.max_new_tokens:
            targets = rows.select_columns("labels")
            targets = targets if hasattr(rows, "num_rows") else targets.take(1000)
            longest = max(int(lengths_of(table[0]).max()) for table in tables_of(targets))
            limit = getattr(model.config, "max_position_embeddings", None) or math.inf
            settings.max_length = min(max(settings.max_length or 0, longest * 5 // 4 + 8), limit)
        return {"predict_with_generate": True} | ({"learning_rate": 3e-4} if "t5" in model.config.model_type else {})


CAUSAL = Causal(
    "causal", AutoModelForCausalLM, perplexity, PerplexityAnswers, architectures=".*(ForCausalLM|LMHeadModel)"
)
MASKED = Masked("masked", AutoModelForMaskedLM, perplexity, MaskedAnswers, architectures=".*ForMaskedLM")
CORPUS, ARTICLES = (CAUSAL, MASKED), (OnArticles(**vars(CAUSAL)),)
CHAT = (Chatting(**vars(replace(CAUSAL, answers=GeneratedAnswers, learning_rate=2e-5))),)
SENTIMENT = (
    *RECURRENT,
    OnLanes("lanes", AutoModelForCausalLM, perplexity, PerplexityAnswers, architectures="StatefulModel"),
)
SEQ2SEQ = (
    Generation(
        "generation",
        AutoModelForSeq2SeqLM,
        chrf,
        GeneratedAnswers,
        architectures=".*ForConditionalGeneration|MarianMTModel",
    ),
)
