"""The options that several formats share."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from loading_scripts.core.config import FileConfig, check_choice, name_list, option, whole_number
from loading_scripts.files.errors import shown
from loading_scripts.files.readers import ReaderOptions
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.tokenizers import TokenizerSpec

AUTO = "auto"
QUOTING_CONSTANTS: dict[object, str] = {csv.QUOTE_MINIMAL: "csv", csv.QUOTE_NONE: "none"}


@dataclass
class PipelineConfig(FileConfig):
    keep_columns: list[str] | None = option(None, "Further columns to store as they are.")
    split_ratios: str | float | list[float] | None = option(
        None, 'Shares of the training files for train, validation and test, such as `"0.8,0.1,0.1"` or `"8/1/1"`.'
    )
    fold: str | None = option(None, 'In place of `split_ratios`: with `"2/5"`, the second of five folds is validation.')
    group_key: str | None = option(None, "A column, such as a customer's id. Records with one value stay in one split.")
    stratify: bool = option(False, "Give each class the shares of the hold-out, as nearly as its groups allow.")
    seed: int = option(0, "With a record's text or group, it decides the record's split.")
    record_fn: Callable[[dict[str, Any]], Any] | None = option(
        None, "Gets each record as a dict, and returns a dict, a list of them, or `None` to leave it out."
    )
    bad_records: str = option("error", '`"skip"` leaves out and reports each record that would be an error.')

    def __post_init__(self) -> None:
        super().__post_init__()
        self.keep_columns = name_list("keep_columns", self.keep_columns) or None
        self.split_ratios = None if self.split_ratios is None else _ratios(self.split_ratios)
        self.seed = whole_number("seed", self.seed, minimum=0)
        check_choice("bad_records", self.bad_records, ("error", "skip"))
        check_choice("stratify", self.stratify, (False, True))
        if self.fold is not None:
            fold = re.fullmatch(r"([1-9]\d{0,3})/([1-9]\d{0,3})", str(self.fold))
            if not fold or max(int(fold[1]), 2) > int(fold[2]):
                raise ValueError(f'fold must be like "2/5", the second of five folds, not {shown(self.fold)}.')
            if self.split_ratios:
                raise ValueError("fold and split_ratios cannot be combined. Pass only one of them.")
        if self.stratify and not (self.fold or self.split_ratios):
            raise ValueError("stratify needs a hold-out. Pass split_ratios= or fold= too.")
        if not isinstance(self.group_key, str | None):
            raise ValueError(f"group_key must name one column, not {shown(self.group_key)}.")
        if self.record_fn is not None and not callable(self.record_fn):
            raise ValueError(f"record_fn must be a function, not {shown(self.record_fn)}.")


@dataclass
class TokenizingConfig(PipelineConfig):
    AUTO_LENGTH: ClassVar[int] = 1024
    """The most that `max_length="auto"` comes to."""
    NEEDS_LENGTH: ClassVar[bool] = False
    """Whether `max_length=None` is refused."""

    tokenizer: TokenizerSpec | None = option(None, "A tokenizer, or what `padloom.load_tokenizer` takes.")
    max_unknown_share: float = option(0.2, "A split with a greater share of unknown tokens is an error. 1 allows any.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.max_unknown_share, Real) or not 0 <= self.max_unknown_share <= 1:
            raise ValueError(f"max_unknown_share must be from 0 to 1, not {shown(self.max_unknown_share)}.")

    def settle_lengths(self, encoder: Encoder | None) -> None:
        """Turn each limit of a row's tokens into a number that leaves room beside the special tokens."""
        for name in sorted({"max_length", "max_target_length"}.intersection(self.option_names())):
            if (limit := getattr(self, name)) == AUTO:
                limit = int(min(encoder.tokenizer.model_max_length if encoder else math.inf, self.AUTO_LENGTH))
            if limit is not None or self.NEEDS_LENGTH:
                is_pair = bool(getattr(self, "text_pair_key", None))
                added = encoder.tokenizer.num_special_tokens_to_add(pair=is_pair) if encoder else 0
                setattr(self, name, whole_number(name, limit, minimum=added + 1))

    def key_options(self) -> dict[str, object]:
        return super().key_options() | {"tokenizer": None}  # It counts by its contents.


@dataclass
class RecordConfig(TokenizingConfig):
    KEY_OPTION: ClassVar[str | None] = None
    """The option that names the main field's key, for messages."""

    delim: str | None = option(None, "The delimiter of CSV and TSV files. By default the header decides.")
    quoting: str | int | None = option(
        None, '`"csv"`, `"backslash"` for Spark\'s, or `"none"` if quotes are plain text. By default the file decides.'
    )
    extra_cells: str = option(
        "error",
        'For cells past the last named column: `"error"`, `"join"` to give them back to the text, or `"ignore"`.',
    )
    column_names: list[str] | None = option(
        None, "The columns of files that have no header, and of JSON records that are arrays."
    )
    field: str | None = option(None, "The key under which a JSON object holds its records.")
    sheet: str | None = option(None, "The sheet to read, of a workbook that has several.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delim is not None and (len(self.delim) != 1 or self.delim in '"\r\n'):
            raise ValueError(f'delim must be one character, such as ";" or "\\t", not {shown(self.delim)}.')
        self.quoting = QUOTING_CONSTANTS.get(self.quoting, self.quoting)
        check_choice("quoting", self.quoting, (None, "csv", "backslash", "none"))
        check_choice("extra_cells", self.extra_cells, ("error", "join", "ignore"))
        self.column_names = name_list("column_names", self.column_names) or None

    @property
    def reader_options(self) -> ReaderOptions:
        options = self.delim, self.quoting, self.column_names, self.extra_cells, self.field, self.sheet
        return ReaderOptions(*options, self.KEY_OPTION, needs_main_key=self.record_fn is None)


def _ratios(ratios: str | float | Sequence[float]) -> list[float]:
    """Weights for train, validation and test. What is missing from a total of 1 goes to the next split."""
    parts = ratios.split("," if "," in ratios else "/") if isinstance(ratios, str) else np.ravel(ratios).tolist()
    try:
        weights = [float(part) for part in parts]
    except (TypeError, ValueError):
        weights = []
    if not any(weights) or not all(0 <= weight < math.inf for weight in weights):
        raise ValueError(
            f'split_ratios must be like "0.8,0.1,0.1", "8/1/1" or "0.8": not negative and not all zero. '
            f"It is {shown(ratios)}."
        )
    return [*weights, max(1 - sum(weights), 0), 0][:3]
