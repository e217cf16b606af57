"""`chat`: conversations, or prompts with their completions, with the answers as targets. See docs/chat.md."""

from dataclasses import dataclass, replace

from loading_scripts.conversations.config import ConversationConfig
from loading_scripts.conversations.field import ChatField
from loading_scripts.conversations.layouts import WHOLE
from loading_scripts.core.config import check_choice, option, text_key
from loading_scripts.fields.field import Field
from loading_scripts.fields.sources import SourceField
from loading_scripts.files.readers import ReaderOptions
from loading_scripts.pipeline.builder import RecordBuilder


@dataclass
class ChatConfig(ConversationConfig):
    """Options of the `chat` format."""

    completion_key: list[str] | str | None = option(
        "completion",
        "The column of the completion, several to join, or `None` to load only prompts, ready for generation.",
    )
    turns: str = option("all", 'The answers to learn: `"all"`, or only the `"last"`.')

    def __post_init__(self) -> None:
        super().__post_init__()
        self.completion_key = text_key("completion_key", self.completion_key)
        check_choice("turns", self.turns, ("all", "last"))
        if self.completion_key is None and self.overflow == "truncate":
            raise ValueError('A truncated prompt would lose the header that starts the answer. Pass overflow="drop".')

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=(*WHOLE, "instruction"))


class Chat(RecordBuilder):
    """Conversations, or prompts with their completions, in the layouts of OpenAI, ShareGPT, Alpaca and TRL."""

    BUILDER_CONFIG_CLASS = ChatConfig
    BATCH_KEYS = ("input_ids", "token_type_ids", "attention_mask", "labels")

    def make_fields(self) -> list[Field]:
        chats = ChatField(self.config, self.config.with_template(self.needed_encoder()))
        return [chats, SourceField(self.source)] if chats.has_parts and "source" not in chats.layout.kept else [chats]
