"""Words with a tag each. A word's first token carries its tag."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.arrays import IGNORE, lists, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.labels.tag_set import TagSet
from loading_scripts.fields.labels.values import LabelRules
from loading_scripts.files.readers import Records
from loading_scripts.tokens.checkpoints import saved_labels
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.engines import Flat
from loading_scripts.tokens.frames import Frame


def word_tokens(encoder: Encoder, words: pa.StringArray) -> Flat:
    """Each word's ids, as after a space. One that gives none gets the unknown token."""
    distinct, tokenizer = words.dictionary_encode(), encoder.tokenizer
    # A byte-level tokenizer has the space as a part of the word. Others add their own mark.
    spelled = pc.binary_join_element_wise(" " * encoder.needs_space, distinct.dictionary, "")
    ids, lengths = encoder.bare(spelled)
    if (empty := np.flatnonzero(lengths == 0)).size:
        stand_in = tokenizer.pad_token_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        ids, lengths = np.insert(ids, starts(lengths)[empty], stand_in), np.maximum(lengths, 1)
    numbers = distinct.indices.to_numpy()
    return ids[runs(starts(lengths)[numbers], lengths[numbers])], lengths[numbers]


@dataclass
class TaggedWords(Field):
    config: Any
    encoder: Encoder
    tags: TagSet = field(init=False)

    def __post_init__(self) -> None:
        config = self.config
        rules = LabelRules(config.label_names, missing=config.missing_label, saved_names=saved_labels(config.tokenizer))
        self.tags = TagSet(config.tags_key, rules)

    def key_contents(self) -> object:
        return self.tags.scan.rules.saved_names

    def keys(self, split: str) -> list[str]:
        return [self.config.tokens_key, *filter(None, [self.config.tags_key])]

    @property
    def features(self) -> Mapping[str, Any]:
        labels = {"labels": Sequence(Value("int32"))} if self.config.tags_key else {}
        return {
            "words": Sequence(Value("string")),
            "input_ids": Sequence(Value("int32")),
            **labels,
            "part": Value("int32"),
        }

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        """If the tags are named, a stream needs to see only whether the files have their names or their ids."""
        return bool(self.config.tags_key) and not (
            streaming and self.config.label_names and self.tags.scan.has_label(split)
        )

    def survey(self, records: Records) -> None:
        self.tags.add(records)

    def settle(self) -> list[str]:
        self.label_names, notes = self.tags.decide()
        return notes

    def prepared(self, records: Records) -> Records:
        return replace(records, columns={**records.columns, self.config.tokens_key: self._words(records)})

    def identities(self, records: Records) -> list[str]:
        return pc.binary_join(self._words(records), " ").to_pylist()

    def strata(self, records: Records) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.config.tags_key:
            return None
        sizes = self._words(records).value_lengths().to_numpy()
        ids = self.tags.encode(records, sizes, Counts())
        return np.arange(len(sizes)).repeat(sizes)[ids != IGNORE], ids[ids != IGNORE]

    def encode(self, records: Records, counts: Counts) -> Rows:
        sentences, frame = self._words(records), self.encoder.frame
        words, sizes = sentences.flatten(), sentences.value_lengths().to_numpy()
        ids, lengths = word_tokens(self.encoder, words)
        counts.add_tokens(self.encoder.tokenizer, ids)
        room = self.config.max_length - frame.added
        if cut := int((lengths > room).sum()):
            ids, lengths = ids[runs(starts(lengths), np.minimum(lengths, room))], np.minimum(lengths, room)
        counts.losses["words longer than a row, and cut"] += cut
        counts.losses["left out as empty"] += int((sizes == 0).sum())

        firsts = _first_words(lengths, sizes, room)
        row_sizes, owners = np.diff(firsts, append=len(words)), sizes.cumsum().searchsorted(firsts, "right")
        row_lengths = np.diff(starts(lengths)[firsts], append=len(ids))
        parts = np.arange(len(owners)) - owners.searchsorted(owners)
        columns = {"words": lists(words, row_sizes), "part": pa.array(parts, pa.int32())}
        columns["input_ids"] = frame.rows([(ids, row_lengths)]).input_ids
        if self.config.tags_key:
            labels = np.full(len(ids), IGNORE, np.int32)
            labels[starts(lengths)] = self.tags.encode(records, sizes, counts)
            untagged = Frame.around(*([IGNORE] * len(side) for side in frame.sides))
            columns["labels"] = untagged.rows([(labels, row_lengths)]).input_ids
        return Rows(columns, owners)

    def _words(self, records: Records) -> pa.ListArray:
        return records.lists(self.config.tokens_key, "tokens_key", pa.string())


def _first_words(lengths: np.ndarray, sizes: np.ndarray, room: int) -> np.ndarray:
    """The word that begins each row: a sentence's first, and any that the row before has no room for."""
    before, firsts = np.append(0, lengths.cumsum()), starts(sizes)[sizes > 0]
    ends, further = np.append(firsts[1:], len(lengths))[: len(firsts)], []
    for at in np.flatnonzero(before[ends] - before[firsts] > room).tolist():
        word = firsts[at]
        while (word := before.searchsorted(before[word] + room, "right") - 1) < ends[at]:
            further.append(word)
    return np.sort(np.append(firsts, further)).astype(np.int64)
