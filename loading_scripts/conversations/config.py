"""The options that `chat` and `preference` share."""

from dataclasses import dataclass
from typing import Any

from loading_scripts.conversations.layouts import OMITTABLE
from loading_scripts.conversations.messages import parsed
from loading_scripts.core.config import check_choice, name_list, option
from loading_scripts.core.options import AUTO, RecordConfig
from loading_scripts.files.errors import shown
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.tokenizers import template_text


@dataclass
class ConversationConfig(RecordConfig):
    KEY_OPTION, AUTO_LENGTH = "prompt_key", 4096

    max_length: int | str | None = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 4,096 at most."
    )
    overflow: str = option("error", 'What to do with a longer conversation: `"error"`, `"drop"` or `"truncate"`.')
    prompt_key: list[str] | str = option(
        "prompt", "The column of the prompt. Several columns are joined by a blank line."
    )
    omit: list[str] | None = option(None, f"What to leave out on purpose: any of `{'`, `'.join(OMITTABLE)}`.")
    special_tokens: list[str] | None = option(
        None, "Special tokens to parse as tokens when they appear in a message. With `[]`, all stay text."
    )
    chat_template: str | None = option(None, "A template, or the path of a `.jinja` file, in place of the tokenizer's.")
    chat_template_kwargs: dict[str, Any] | str | None = option(
        None, "Arguments of the template, as a dict or in JSON. A record's own override them."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("overflow", self.overflow, ("error", "drop", "truncate"))
        keys = name_list("prompt_key", self.prompt_key) or ["prompt"]
        self.prompt_key = keys if keys[1:] else keys[0]
        self.omit = name_list("omit", self.omit) or None
        for name in self.omit or ():
            check_choice("omit", name, OMITTABLE)
        if self.special_tokens is not None:  # The command line says `[]` with an empty value.
            self.special_tokens = list(filter(None, name_list("special_tokens", self.special_tokens)))
        self.chat_template = None if self.chat_template is None else template_text(self.chat_template)
        self.chat_template_kwargs = parsed(self.chat_template_kwargs)
        if not isinstance(self.chat_template_kwargs, dict | None):
            raise ValueError(f"chat_template_kwargs must be a dict, not {shown(self.chat_template_kwargs)}.")

    def with_template(self, encoder: Encoder) -> Encoder:
        encoder.tokenizer.chat_template = self.chat_template or encoder.tokenizer.chat_template
        return encoder
