"""`sentence`: texts or text pairs with their labels, for classification and regression. See docs/sentence.md."""

from dataclasses import dataclass
from typing import ClassVar

from loading_scripts.core.config import FileConfig, check_choice, option, whole_number
from loading_scripts.fields.field import Field
from loading_scripts.fields.labelled_texts import LabelledTexts
from loading_scripts.fields.labels.field import LabelConfig
from loading_scripts.fields.text import TextConfig, TextField
from loading_scripts.tokens.encoder import Encoder, row_limit


@dataclass
class SentenceConfig(LabelConfig, TextConfig):
    """Options of the `sentence` format."""

    text_key: str | None = option(
        None, "The column of the text: by default `sentence`, or else `text`. A dotted key reaches into nested records."
    )
    text_pair_key: str | None = option(None, "The column that holds the second text of a pair.")
    label_from: str | None = option(None, 'With `"folder"`, each `.txt` file is one text, and its folder is its class.')

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("label_from", self.label_from, (None, "folder"))
        if self.extra_cells == "join" and self.text_pair_key:
            raise ValueError('extra_cells="join" cannot tell to which text of a pair a cell belongs. Quote the texts.')


class Sentence(LabelledTexts):
    """Labelled texts in tables, JSON or text files, one row per record."""

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = SentenceConfig

    def make_fields(self) -> list[Field]:
        config = self.config
        return [TextField(config, self.encoder, "sentence", config.text_pair_key), *config.label_fields()]

    def make_encoder(self) -> Encoder | None:
        encoder = super().make_encoder()
        self.config.max_length = row_limit(self.config.max_length, encoder)
        if encoder and self.config.max_length:
            specials = encoder.tokenizer.num_special_tokens_to_add(pair=bool(self.config.text_pair_key))
            whole_number("max_length", self.config.max_length, minimum=specials + 1)
        return encoder
