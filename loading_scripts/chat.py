"""`chat`: conversations, or prompts with their completions, with the answers as targets. See docs/chat.md."""

from dataclasses import dataclass, replace
from typing import Any

from loading_scripts.conversations.field import ChatField
from loading_scripts.conversations.layouts import OMITTABLE, WHOLE
from loading_scripts.conversations.messages import parsed
from loading_scripts.core.config import check_choice, name_list, option, text_key
from loading_scripts.core.options import AUTO, RecordConfig
from loading_scripts.fields.field import Field
from loading_scripts.fields.sources import SourceField
from loading_scripts.files.errors import shown
from loading_scripts.files.readers import ReaderOptions
from loading_scripts.pipeline.builder import RecordBuilder
from loading_scripts.tokens.tokenizers import template_text


@dataclass
class ChatConfig(RecordConfig):
    """Options of the `chat` format."""

    KEY_OPTION, AUTO_LENGTH = "prompt_key", 4096

    max_length: int | str | None = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 4,096 at most."
    )
    overflow: str = option("error", 'What to do with a longer conversation: `"error"`, `"drop"` or `"truncate"`.')
    prompt_key: list[str] | str = option(
        "prompt", "For records of two texts, the column of the user's. Several are joined by a blank line."
    )
    completion_key: list[str] | str | None = option(
        "completion",
        "The column of the assistant's, several to join, or `None` to load only prompts, ready for generation.",
    )
    turns: str = option("all", 'The answers to learn: `"all"`, or only the `"last"`.')
    omit: list[str] | None = option(None, f"What to leave out on purpose: any of `{'`, `'.join(OMITTABLE)}`.")
    special_tokens: list[str] | None = option(
        None, "The special tokens that a message means as tokens where it spells them. With `[]`, all stay text."
    )
    chat_template: str | None = option(None, "A template, or the path of a `.jinja` file, in place of the tokenizer's.")
    chat_template_kwargs: dict[str, Any] | str | None = option(
        None, "Arguments of the template, as a dict or in JSON. A record's own come first."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.completion_key = text_key("completion_key", self.completion_key)
        check_choice("overflow", self.overflow, ("error", "drop", "truncate"))
        check_choice("turns", self.turns, ("all", "last"))
        keys = name_list("prompt_key", self.prompt_key) or ["prompt"]
        self.prompt_key = keys if keys[1:] else keys[0]
        self.omit = name_list("omit", self.omit) or None
        for name in self.omit or ():
            check_choice("omit", name, OMITTABLE)
        if self.special_tokens is not None:  # The command line says `[]` with an empty value.
            self.special_tokens = list(filter(None, name_list("special_tokens", self.special_tokens)))
        if self.completion_key is None and self.overflow == "truncate":
            raise ValueError('A prompt that is cut loses the header of its answer. Pass overflow="drop".')
        self.chat_template = None if self.chat_template is None else template_text(self.chat_template)
        self.chat_template_kwargs = parsed(self.chat_template_kwargs)
        if not isinstance(self.chat_template_kwargs, dict | None):
            raise ValueError(f"chat_template_kwargs must be a dict, not {shown(self.chat_template_kwargs)}.")

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=(*WHOLE, "instruction"))


class Chat(RecordBuilder):
    """Conversations, or prompts with their completions, in the layouts of OpenAI, ShareGPT, Alpaca and TRL."""

    BUILDER_CONFIG_CLASS = ChatConfig
    BATCH_KEYS = ("input_ids", "token_type_ids", "attention_mask", "labels")

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        encoder.tokenizer.chat_template = config.chat_template or encoder.tokenizer.chat_template
        chats = ChatField(config, encoder)
        return [chats, SourceField(self.source)] if chats.has_parts and "source" not in chats.layout.kept else [chats]
