"""The base of a format's options, and the checks that options share."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from numbers import Integral
from typing import Any

from datasets import BuilderConfig

from loading_scripts.files.errors import did_you_mean, listed, shown

LOAD_ARGUMENTS = ("data_files", "data_dir", "records", "split", "cache_dir", "streaming", "num_proc", "download_mode")


def option(default: Any, text: str) -> Any:
    """A field of a config. The text says what it means, in the reference and in its flag's help."""
    return field(default=default, metadata={"help": text})


@dataclass
class FileConfig(BuilderConfig):
    """Base of the formats' options. A subclass adds fields, and checks them in `__post_init__`."""

    encoding: str | None = option(
        None, "Encoding of the text files. The default is UTF-8, with or without a byte order mark."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            if self.encoding is not None and codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
                self.encoding = "utf-8"
        except LookupError:
            raise ValueError(f'encoding must be a name such as "cp1252", not {shown(self.encoding)}.') from None

    @classmethod
    def option_names(cls) -> list[str]:
        return list(cls.option_texts())

    @classmethod
    def option_texts(cls) -> dict[str, str]:
        """Each option's help. One that only has a new default keeps that of its base class."""
        stock, texts = {item.name for item in fields(BuilderConfig)}, dict[str, str]()
        for item in (item for base in reversed(cls.__mro__) if is_dataclass(base) for item in fields(base)):
            texts[item.name] = item.metadata.get("help", texts.get(item.name, ""))
        return {name: text for name, text in texts.items() if name not in stock}

    @classmethod
    def refuse_unknown(cls, format_name: str, names: Iterable[str]) -> None:
        valid = cls.option_names()
        for name in names:
            if name not in valid:
                raise ValueError(
                    f"{format_name} has no option {shown(name)}.{did_you_mean(name, [*valid, *LOAD_ARGUMENTS])} "
                    f"Its options are {', '.join(valid)}."
                )

    def options(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.option_names()}
        return {name: value.parts if isinstance(value, JoinedKey) else value for name, value in values.items()}

    def key_options(self) -> dict[str, Any]:
        """The options as they count in the cache key. For text files, UTF-8 is the default."""
        return self.options() | {"encoding": None if self.encoding == "utf-8" else self.encoding}

    def create_config_id(self, *args: Any, **kwargs: Any) -> str:
        """The stock one would hash the options, which takes seconds for a tokenizer. padloom has its own cache key."""
        return self.name


def whole_number(name: str, value: object, minimum: int = 1, maximum: int = 2**64 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number, {minimum} or more, not {shown(value)}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {shown(value)}.")
    return int(value)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices)}, not {shown(value)}.")


def name_list(name: str, value: str | Sequence[str] | None) -> list[str]:
    """Names as a list. One name may stand alone."""
    names = [value] if isinstance(value, str) else list(value or ())
    if not all(isinstance(item, str) for item in names):
        raise ValueError(f"{name} must be a list of names, not {shown(value)}.")
    return names


class JoinedKey(str):
    """The key under which the pipeline puts the texts of several columns, joined."""

    parts: list[str]


def text_key(name: str, value: Any) -> Any:
    """An option that names the column of a text, or several."""
    if value is None or isinstance(value, str):
        return value
    if not (parts := name_list(name, value)):
        raise ValueError(f"{name} must name at least one column.")
    if not parts[1:]:
        return parts[0]
    key = JoinedKey(" + ".join(parts))
    key.parts = parts
    return key
