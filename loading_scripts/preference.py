"""`preference`: prompts with a chosen and a rejected answer, for DPO and reward models. See docs/preference.md."""

from dataclasses import dataclass, replace

from loading_scripts.conversations.config import ConversationConfig
from loading_scripts.conversations.layouts import WHOLE
from loading_scripts.conversations.pairs import PairField
from loading_scripts.core.config import option
from loading_scripts.fields.field import Field
from loading_scripts.files.readers import ReaderOptions
from loading_scripts.pipeline.builder import RecordBuilder


@dataclass
class PreferenceConfig(ConversationConfig):
    """Options of the `preference` format."""

    KEY_OPTION = "chosen_key"

    chosen_key: str = option("chosen", "The column of the better answer: a text, messages, or a whole conversation.")
    rejected_key: str = option("rejected", "The column of the worse one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(isinstance(key, str) for key in (self.chosen_key, self.rejected_key)):
            raise ValueError("chosen_key and rejected_key must each name one column.")
        if self.chosen_key == self.rejected_key:
            raise ValueError("chosen_key and rejected_key must name different columns.")

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=WHOLE)


class Preference(RecordBuilder):
    """Pairs of a chosen and a rejected answer, with any prompt layout of `chat` or with none."""

    BUILDER_CONFIG_CLASS = PreferenceConfig
    BATCH_KEYS = ("input_ids", "attention_mask", "completion_mask")

    def make_fields(self) -> list[Field]:
        return [PairField(self.config, self.config.with_template(self.needed_encoder()))]
