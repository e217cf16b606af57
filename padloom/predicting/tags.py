"""One tag for each word, with the rows of a long sentence joined again."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch

from loading_scripts.core.arrays import IGNORE, lists, starts
from loading_scripts.fields.tagged_words import word_tokens
from loading_scripts.tokens.encoder import Encoder
from padloom.formats.provenance import label_names_of, tokenizer_of
from padloom.predicting.answers import Answers, padded_on
from padloom.predicting.windows import record_starts


class TagAnswers(Answers):
    """If the split has its own tags, they come by name in `tags`. Both columns are what seqeval takes."""

    OPTIONS = ()

    def collator(self, usual: Any) -> Any:
        return padded_on(usual, "right")

    def reduced(self, logits: Any, labels: Any) -> Any:
        chance, best = super().reduced(logits, labels).softmax(-1).max(-1)
        return torch.stack([best.float(), chance], -1)

    def table(self, outputs: np.ndarray) -> pa.Table:
        rows, encoder = self.split.with_format("arrow")[:].combine_chunks(), Encoder(tokenizer_of(self.split))
        words = rows["words"].chunk(0)
        sizes, (_, lengths) = words.value_lengths().to_numpy(), word_tokens(encoder, words.flatten())
        owners, before = np.arange(len(sizes)).repeat(sizes), starts(lengths)
        places = before - before[starts(sizes)][owners] + len(encoder.frame.sides[0])
        best, chance = outputs[owners, places].T

        firsts = record_starts(rows)
        counts = np.add.reduceat(sizes, firsts)
        names = pa.array(self.names).take(best.astype(np.int64))
        table = self.beside(self.split, firsts, lists(names, counts), lists(chance.copy(), counts))
        table = table.set_column(table.column_names.index("words"), "words", lists(words.flatten(), counts))
        tags = rows["labels"].chunk(0).flatten().to_numpy() if "labels" in rows.column_names else np.zeros(0)
        if len(tags := tags[tags != IGNORE]) == len(owners):
            table = table.add_column(1, "tags", lists(pa.array(label_names_of(self.split)).take(tags), counts))
        return table
