"""`chat`: conversations, or prompts with their completions, with the answers as targets. See docs/chat.md."""

from dataclasses import dataclass, replace

from loading_scripts.conversations.field import ChatField
from loading_scripts.core.config import check_choice, option, whole_number
from loading_scripts.fields.field import Field
from loading_scripts.fields.records import RecordBuilder, RecordConfig
from loading_scripts.fields.tokens.encoder import AUTO, row_limit
from loading_scripts.fields.tokens.tokenizers import template_text
from loading_scripts.files.readers import ReaderOptions


@dataclass
class ChatConfig(RecordConfig):
    """Options of the `chat` format."""

    KEY_OPTION = "prompt_key"

    max_length: int | str | None = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 4,096 at most."
    )
    overflow: str = option("error", 'What to do with a longer conversation: `"error"`, `"drop"` or `"truncate"`.')
    prompt_key: str = option("prompt", "For records of two texts, the column of the user's.")
    completion_key: str = option("completion", "The column of the assistant's.")
    chat_template: str | None = option(None, "A template, or the path of a `.jinja` file, in place of the tokenizer's.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("overflow", self.overflow, ("error", "drop", "truncate"))
        self.chat_template = None if self.chat_template is None else template_text(self.chat_template)

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=("messages", "conversations"))


class Chat(RecordBuilder):
    """Records with `messages` or `conversations`, or with a `prompt` and a `completion`."""

    BUILDER_CONFIG_CLASS = ChatConfig

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        encoder.tokenizer.chat_template = config.chat_template or encoder.tokenizer.chat_template
        if (limit := row_limit(config.max_length, encoder, 4096)) is not None:
            config.max_length = whole_number("max_length", limit, minimum=2)
        return [ChatField(config, encoder)]
