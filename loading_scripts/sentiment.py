"""`sentiment`: one corpus for classification and for left-to-right modelling. See docs/sentiment.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from loading_scripts.core.config import check_choice, name_list, whole_number
from loading_scripts.core.discovery import SPLITS
from loading_scripts.core.errors import shown
from loading_scripts.core.files import DataFile
from loading_scripts.core.label_columns import LabelColumns
from loading_scripts.core.readers import Records
from loading_scripts.core.splits import Shares, parse_ratios
from loading_scripts.sentence import Keys, Sentence, SentenceConfig
from loading_scripts.text import cleanup
from loading_scripts.text.encoder import Encoder
from loading_scripts.text.sentencepiece_training import MODEL_TYPES, ensure_model
from loading_scripts.text.tokenizers import TokenizerSpec, is_sentencepiece_path


@dataclass
class SentimentConfig(SentenceConfig):
    """Options of the `sentiment` format: those of `sentence`, and these."""

    tokenizer: TokenizerSpec | None = "bytes"
    max_length: int | None = None

    split_ratios: str | float | list[float] | None = None
    """Shares of the training files for train, validation and test, such as `"0.8,0.1,0.1"` or `"8/1/1"`."""

    seed: int = 0
    """With a row's text, it decides the row's split."""

    non_binary_cols: list[str] | None = None
    """Several label columns, stored as one float32 vector."""

    eval_text_key: str | None = None
    """`text_key` for the validation and test files."""

    eval_label_key: str | None = None
    """`label_key` for the validation and test files."""

    process_fn: str | Callable[[str], str] | None = None
    """Cleans each text for the tokenizer: `"process_str"`, `"process_tweet"` or a function."""

    vocab_size: int | None = None
    """The number of pieces of a SentencePiece model that is trained because its path does not exist."""

    model_type: str | None = None
    """That model's type: `"bpe"` (the default), `"unigram"`, `"char"` or `"word"`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.split_ratios = None if self.split_ratios is None else parse_ratios(self.split_ratios)
        self.seed = whole_number("seed", self.seed, minimum=0)
        self.non_binary_cols = name_list("non_binary_cols", self.non_binary_cols) or None
        if self.non_binary_cols and (self.label_names or self.label_type == "class" or self.eval_label_key):
            raise ValueError("non_binary_cols are floats, so label_names, label_type and eval_label_key don't apply.")
        if not callable(self.process_fn):
            check_choice("process_fn", self.process_fn, (None, *cleanup.BY_NAME))
        check_choice("model_type", self.model_type, (None, *MODEL_TYPES))
        if self.vocab_size is not None:
            self.vocab_size = whole_number("vocab_size", self.vocab_size)
        if (self.vocab_size or self.model_type) and not is_sentencepiece_path(self.tokenizer):
            raise ValueError('vocab_size and model_type are for SentencePiece. Pass tokenizer="name.model" too.')


class Sentiment(Sentence):
    """Texts with or without labels, in the files of `sentence`."""

    BUILDER_CONFIG_CLASS = SentimentConfig

    def find_files(self) -> dict[str, list[DataFile]]:
        own = {split: files for split, files in self._given_files.items() if not (self._shares and split == "train")}
        shared = dict.fromkeys(self._shares.ranges, self._given_files["train"]) if self._shares else {}
        files = own | shared
        return {split: files[split] for split in (*SPLITS, *files) if split in files}

    @cached_property
    def _given_files(self) -> dict[str, list[DataFile]]:
        return self.finder.find(self.data_files, self.data_dir)

    @cached_property
    def _shares(self) -> Shares | None:
        if self.config.split_ratios is None:
            return None
        if "train" not in self._given_files:
            raise ValueError("split_ratios divides the training files, but there are none. Pass data_files=.")
        return Shares.of(self.config.split_ratios, self._given_files.keys() - {"train"}, self.config.seed)

    def is_shared(self, split: str) -> bool:
        return self._shares is not None and split in self._shares.ranges

    def keys(self, split: str) -> Keys:
        config, keys = self.config, super().keys(split)
        labels = config.non_binary_cols or keys.labels
        if split == "train" or self.is_shared(split):
            return keys._replace(labels=labels)
        labels = [config.eval_label_key] if config.eval_label_key else labels
        return Keys(config.eval_text_key or keys.text, keys.pair, labels)

    def label_columns(self) -> LabelColumns | None:
        config = self.config
        if config.non_binary_cols:
            return LabelColumns(replace(config.label_rules, kind="float"), len(config.non_binary_cols))
        if config.eval_label_key and not config.label_key:
            raise ValueError("eval_label_key needs label_key, as all splits share their columns.")
        return super().label_columns()

    def processed(self, texts: pa.StringArray) -> pa.StringArray:
        if (process := self.config.process_fn) is None:
            return texts
        results = list(map(process if callable(process) else cleanup.BY_NAME[process], texts.to_pylist()))
        for index, result in enumerate(results):
            if not isinstance(result, str):
                text = texts[index].as_py()
                raise TypeError(f"process_fn must return a string, but gave {shown(result)} for {shown(text)}.")
        return pa.array(results, pa.string())

    def share(self, records: Records) -> list[bool] | None:
        split = records.shard.split
        return self._shares.belong(self._texts(records), split) if self._shares and self.is_shared(split) else None

    def make_encoder(self) -> Encoder | None:
        config = self.config
        if is_sentencepiece_path(config.tokenizer):
            ensure_model(config.tokenizer, config.vocab_size, config.model_type, self._training_texts())
        return super().make_encoder()

    def _training_texts(self) -> Iterator[str]:
        for shard in self.shards("train") if "train" in self.files else []:
            for records in self.records(shard):
                yield from self._texts(records)
                if pair := self.config.text_pair_key:
                    yield from self.processed(records.texts(pair, "text_pair_key")).to_pylist()

    def _texts(self, records: Records) -> list[str]:
        return self.processed(records.texts(self.config.text_key, "text_key")).to_pylist()

    def key_contents(self) -> dict[str, object]:
        # Whether a split is a share of its file or has it to itself does not show in the list of files.
        shares = {"shares": self._shares and self._shares.ranges}
        # The tokenizer's digest covers what these two did.
        return super().key_contents() | shares | {"vocab_size": None, "model_type": None}
