"""`sentiment`: one corpus for classification and for left-to-right modelling. See docs/sentiment.md."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from loading_scripts.core.config import check_choice, name_list, option, text_key, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field
from loading_scripts.fields.labels.field import LabelField
from loading_scripts.sentence import Sentence, SentenceConfig
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.sentencepiece_training import MODEL_TYPES, ensure_model
from loading_scripts.tokens.tokenizers import TokenizerSpec, is_sentencepiece_path


@dataclass
class SentimentConfig(SentenceConfig):
    """Options of the `sentiment` format: those of `sentence`, and these."""

    tokenizer: TokenizerSpec | None = "bytes"
    max_length: int | None = option(None, "Longest row, in tokens. Longer rows are cut and counted.")
    non_binary_cols: list[str] | None = option(None, "Several label columns, stored as one float32 vector.")
    eval_text_key: list[str] | str | None = option(None, "`text_key` for the validation and test files.")
    eval_label_key: str | None = option(None, "`label_key` for the validation and test files.")
    vocab_size: int | None = option(
        None, "The number of pieces of a SentencePiece model that is trained because its path does not exist."
    )
    model_type: str | None = option(
        None, 'That model\'s type: `"bpe"` (the default), `"unigram"`, `"char"` or `"word"`.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.eval_text_key = text_key("eval_text_key", self.eval_text_key)
        self.non_binary_cols = name_list("non_binary_cols", self.non_binary_cols) or None
        if self.non_binary_cols and (self.label_names or self.label_type == "class" or self.eval_label_key):
            raise ValueError("non_binary_cols are floats, so label_names, label_type and eval_label_key don't apply.")
        if self.eval_label_key and not isinstance(self.label_key, str):
            raise ValueError("eval_label_key needs one label_key, as all splits share their columns.")
        check_choice("model_type", self.model_type, (None, *MODEL_TYPES))
        if self.vocab_size is not None:
            self.vocab_size = whole_number("vocab_size", self.vocab_size)
        if (self.vocab_size or self.model_type) and not is_sentencepiece_path(self.tokenizer):
            raise ValueError('vocab_size and model_type are for SentencePiece. Pass tokenizer="name.model" too.')

    def key_options(self) -> dict[str, object]:
        return super().key_options() | {"vocab_size": None, "model_type": None}  # The tokenizer shows what they did.

    def label_fields(self) -> list[Field]:
        if self.non_binary_cols:
            return [LabelField(self.label_rules, self.non_binary_cols, option="non_binary_cols")]
        return [LabelField(self.label_rules, self.label_key, self.eval_label_key)] if self.label_key else []


class Sentiment(Sentence):
    """Texts with or without labels, in the files of `sentence`."""

    BUILDER_CONFIG_CLASS = SentimentConfig

    def make_encoder(self) -> Encoder | None:
        config = self.config
        if is_sentencepiece_path(config.tokenizer):
            ensure_model(config.tokenizer, config.vocab_size, config.model_type, self._training_texts())
        return super().make_encoder()

    def _training_texts(self) -> Iterator[str]:
        text = self.text_field(None)
        fields = [
            text,
            *(self.config.label_fields() if self.config.stratify or self.config.bad_records == "skip" else ()),
        ]
        plain = self.pipeline_of(fields, None)
        plain.survey()
        for split, records in plain.records(plain.splits.get("train", []), defaultdict(Counts)):
            for texts in text.inputs(records) if split == "train" else ():
                yield from texts.to_pylist()
