"""The answers of language models: a generated text, or a text's perplexity."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset
from torch.nn import functional

from collators import SentenceCollator
from loading_scripts.conversations.template import Template
from loading_scripts.core.arrays import IGNORE, flat, lists, runs, starts
from loading_scripts.core.config import whole_number
from padloom.predicting.answers import RECORD, Answers, padded_on
from padloom.predicting.prompts import prefilled

NEW_TOKENS = 256


def token_losses(logits: torch.Tensor, labels: torch.Tensor, *, predicts_next: bool) -> torch.Tensor:
    """For each row, the sum of its targets' losses, and their number."""
    labels = functional.pad(labels[:, 1:], (0, 1), value=IGNORE) if predicts_next else labels
    losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)
    return torch.stack([losses.sum(1), (labels != IGNORE).sum(1)], 1)


def stop_ids(model: Any, tokenizer: Any) -> list[int]:
    """The tokens that end a turn in the chat template, and any others that the model stops at."""
    is_chat = tokenizer.chat_template and not model.config.is_encoder_decoder
    ids = tokenizer.convert_tokens_to_ids(Template(tokenizer).stops) if is_chat else [tokenizer.eos_token_id]
    own = model.generation_config.eos_token_id
    return [token for token in dict.fromkeys([*ids, *(own if isinstance(own, list) else [own])]) if token is not None]


class PerplexityAnswers(Answers):
    """The `prediction` is a record's perplexity, and the `score` the mean log probability of its tokens."""

    OPTIONS = ()
    PREDICTS_NEXT: ClassVar[bool] = True

    def reduced(self, logits: Any, labels: Any) -> Any:
        return token_losses(super().reduced(logits, labels), labels, predicts_next=self.PREDICTS_NEXT)

    def table(self, outputs: np.ndarray) -> pa.Table:
        rows = self.split.with_format("arrow")[:]
        firsts = np.arange(len(rows))
        if RECORD in rows.column_names or "part" in rows.column_names:
            firsts = np.flatnonzero(
                np.diff(rows[RECORD], prepend=-1) if RECORD in rows.column_names else np.equal(rows["part"], 0)
            )
        loss, count = np.add.reduceat(outputs.astype(np.float64), firsts).T
        means = -loss / np.maximum(count, 1)
        perplexities, scores = (pa.array(v.astype(np.float32), mask=count == 0) for v in (np.exp(-means), means))
        return self.beside(self.split, firsts, perplexities, scores)


class MaskedAnswers(PerplexityAnswers):
    """That of the words which a fixed mask hides."""

    PREDICTS_NEXT = False


class GeneratedAnswers(Answers):
    """Nothing is sampled. `truncated` says that an answer had not ended within `max_new_tokens`."""

    OPTIONS = ("max_new_tokens",)
    TOKENS, LEAST_FILL = 8192, 0  # Each step has a fixed cost, so a batch should be large.
    tokenizer: Any

    @property
    def inputs(self) -> Dataset:
        """A conversation that has its answers ends before the last."""
        if self.format.name != "chat" or "labels" not in self.split.features:
            return super().inputs
        rows = self.split.with_format("arrow")[:].combine_chunks()
        (ids, lengths), (labels, _) = (flat(rows[name].chunk(0)) for name in ("input_ids", "labels"))
        answers, firsts = np.flatnonzero(np.diff((labels != IGNORE).astype(int), prepend=0) == 1), starts(lengths)
        kept = answers[answers.searchsorted(firsts + lengths) - 1] - firsts
        return Dataset(pa.table({"input_ids": lists(ids[runs(firsts, kept)], kept)}), fingerprint="prompts")

    def collator(self, usual: Any) -> Any:
        self.tokenizer = usual.tokenizer
        return padded_on(SentenceCollator(usual.tokenizer), "right" if self.format.name == "seq2seq" else "left")

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        settings, self.stops = model.generation_config, stop_ids(model, self.tokenizer)
        width = 1 if model.config.is_encoder_decoder else batch["input_ids"].shape[1]
        own = settings.max_length if model.config.is_encoder_decoder and (settings.max_length or 0) > 21 else NEW_TOKENS
        most = whole_number("max_new_tokens", self.options.get("max_new_tokens", settings.max_new_tokens or own))
        room = (getattr(model.config, "max_position_embeddings", None) or width + most) - width
        options: dict[str, Any] = {"max_new_tokens": max(min(most, room), 1), "max_length": None, "do_sample": False}
        if not model.config.is_encoder_decoder:
            options |= prefilled(model, batch["input_ids"], batch["attention_mask"])
        return model.generate(**batch, **options, eos_token_id=self.stops or None, pad_token_id=self.pad_id)[:, width:]

    @property
    def pad_id(self) -> int:
        return self.tokenizer.pad_token_id if self.tokenizer.pad_token_id is not None else self.stops[0]

    def table(self, outputs: np.ndarray) -> pa.Table:
        has_ended = np.isin(outputs, self.stops).cumsum(1) > 0
        answers = (row[~ended & (row != IGNORE)] for row, ended in zip(outputs, has_ended, strict=True))
        texts = [self.tokenizer.decode(ids, skip_special_tokens=self.format.name != "chat").strip() for ids in answers]
        table = self.beside(self.split, np.arange(len(texts)), pa.array(texts), pa.nulls(len(texts), pa.float32()))
        return table.append_column("truncated", pa.array(~has_ended[:, -1]))
