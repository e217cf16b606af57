"""Label values: how they are read, and the one mapping that stores them in all splits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Value

from loading_scripts.core.config import check_choice
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import MAX_CLASSES
from loading_scripts.files.readers import Records

type Label = int | float | str
"""A whole number, a fraction, or a word as it was written."""

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"0\d+")
LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Code(float):
    """A fraction that names a class, and so equals only the same digits: `1.10` is not `1.1`."""

    def __init__(self, digits: str) -> None:
        self.digits = digits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.digits == other.digits

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.digits)

    def __repr__(self) -> str:
        return self.digits


def parse_label(value: object, decimal_comma: bool = False, *, is_class: bool = False) -> Label | None:
    """What a label means, whichever file type it came from: `1`, `"1"` and `1.0` are all 1."""
    text = str(value)
    if value is None or not text.strip() or (isinstance(value, float) and math.isnan(value)):
        return None
    digits = text.strip().replace("\N{MINUS SIGN}", "-")
    digits = digits.replace(",", ".") if decimal_comma else digits
    if not NUMBER.fullmatch(digits):
        return text
    if not (number := float(digits)).is_integer() and is_class:
        return Code(digits)
    return int(Decimal(digits)) if number.is_integer() and number else number or 0


@dataclass(eq=False)
class _Meanings(dict[object, Label | None]):
    """Parses a spelling when it is first looked up, as a class comes again in block after block."""

    decimal_comma: bool
    is_class: bool
    missing_keys: set[Label | None]

    def __missing__(self, written: object) -> Label | None:
        if len(self) > MAX_CLASSES:
            self.clear()
        label = parse_label(written, self.decimal_comma, is_class=self.is_class)
        return self.setdefault(written, None if class_key(label) in self.missing_keys else label)


class BlockLabels(NamedTuple):
    """A block's distinct labels, in order of appearance."""

    written: list[Any]
    meanings: list[Label | None]
    codes: np.ndarray
    """Which of them each record has."""


def _distinct(records: Records, key: str) -> tuple[list[Any], np.ndarray]:
    column = records.columns.get(key)
    if isinstance(column, pa.StringArray | pa.IntegerArray):
        encoded = column.dictionary_encode("encode")
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    values = records.values(key)
    kinds = set(map(type, values))
    if kinds & {list, dict, bytes}:
        index = next(i for i, value in enumerate(values) if isinstance(value, list | dict | bytes))
        raise FormatError(
            f"{records.place(index)}: the label is {shown(values[index])}, not one number or word. "
            f'To reach into an object, use a dotted key such as label_key="{key}.name".'
        )
    if bool in kinds:  # As a key, `True` would be the same as 1.
        values = [str(value) if isinstance(value, bool) else value for value in values]
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(codes), np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


@dataclass(frozen=True)
class LabelRules:
    """The user's options for labels."""

    names: Sequence[object] | None = None
    kind: str | None = None
    missing: object = None
    unlabelled: str = "error"
    separator: str | None = None
    saved_names: Sequence[str] = ()
    """The classes of the model that the tokenizer comes from."""
    skips_bad: bool = False
    """Whether a record whose missing label is an error will be left out."""
    of_words: bool = False
    """The labels are tags: any sign may be one, and `O` comes first."""

    def check(self) -> None:
        check_choice("label_type", self.kind, (None, "class", "float"))
        check_choice("unlabelled", self.unlabelled, ("error", "drop", "keep"))
        if self.separator is not None and not (isinstance(self.separator, str) and self.separator):
            raise ValueError(f'label_separator must be a text such as ",", not {shown(self.separator)}.')
        if self.names is None:
            return
        keys = set(map(name_key, self.names)) - {None}
        if not isinstance(self.names, list) or not keys or len(keys) < len(self.names):
            raise ValueError(f"label_names must be a list of distinct labels, not {shown(self.names)}.")
        if self.kind == "float":
            raise ValueError('label_names names classes, so it cannot go with label_type="float".')

    @cached_property
    def missing_keys(self) -> set[Label | None]:
        values = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        ways = product(values, (False, True), (False, True))
        return {class_key(parse_label(value, comma, is_class=is_class)) for value, comma, is_class in ways}

    @cached_property
    def _meanings(self) -> dict[tuple[bool, bool], _Meanings]:
        return {way: _Meanings(*way, self.missing_keys) for way in product((False, True), (False, True))}

    def read(self, records: Records, key: str) -> BlockLabels:
        written, codes = _distinct(records, key)
        if names := records.classes.get(key):
            written = [None if value is None or value < 0 else names[value] for value in written]
        is_float = self.kind == "float"
        is_class = not is_float and bool(self.kind or self.names or names)
        meanings = self._meanings[records.decimal_comma or is_float, is_class]
        return BlockLabels(written, list(map(meanings.__getitem__, written)), codes)

    def numbers(self, records: Records, key: str) -> np.ndarray | None:
        """For a regression: the labels, if each is a plain number or missing (NaN). It is far faster than `read`."""
        column = records.columns.get(key)
        if not isinstance(column, pa.StringArray | pa.FloatingPointArray | pa.IntegerArray) or key in records.classes:
            return None
        if isinstance(column, pa.StringArray):
            is_missing = pc.is_in(column, pa.array(["", *(key for key in self.missing_keys if isinstance(key, str))]))
            column = pc.if_else(is_missing, None, column) if is_missing.true_count else column
            if records.decimal_comma or self.kind == "float":
                column = pc.replace_substring(column, ",", ".")
        try:
            numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0
        except pa.ArrowInvalid:
            return None
        if np.count_nonzero(abs(numbers) <= LARGEST_FLOAT) + column.null_count < len(numbers):
            return None
        numbers[np.isin(numbers, [key for key in self.missing_keys if isinstance(key, int | float)])] = np.nan
        return numbers

    def null_fault(self, split: str) -> str:
        return (
            f"this record of the {split} split has no label. Pass "
            'unlabelled="drop" to leave such records out, or unlabelled="keep" to store a null.'
        )


def class_key(label: Label | None) -> Label | None:
    """A label without what cannot tell two classes apart: spaces around it, and the spelling of a boolean."""
    if not isinstance(label, str):
        return label
    word = label.strip()
    return word.capitalize() if word.lower() in ("true", "false") else word


def name_key(name: object) -> Label | None:
    """The `class_key` of the labels that a class of this name has."""
    return class_key(parse_label(name, is_class=True))


@dataclass(frozen=True)
class LabelMap:
    """Turns labels into class ids or floats."""

    rules: LabelRules
    classes: Sequence[object] | None
    """The classes in the order of their ids, or `None` for regression."""
    unlabelled_splits: frozenset[str] = frozenset()
    by_number: bool = False
    """The files hold the ids of the classes, and not their names."""
    in_vector: bool = False
    """The classes are stored as floats, so that no loss can skip a null."""

    @property
    def feature(self) -> ClassLabel | Value:
        return Value("float32") if self.classes is None else ClassLabel(names=list(map(str, self.classes)))

    @cached_property
    def ids(self) -> dict[Label | None, int]:
        names = range(len(self.classes or ())) if self.by_number else self.classes or ()
        return {name_key(name): rank for rank, name in enumerate(names)}

    def drops_nulls(self, split: str) -> bool:
        return self.rules.unlabelled == "drop" and (split == "train" or split not in self.unlabelled_splits)

    def refuses_nulls(self, split: str) -> bool:
        partly_float = (self.classes is None or self.in_vector) and split not in self.unlabelled_splits
        return self.rules.unlabelled == "error" and (split == "train" or partly_float)

    def encode(self, records: Records, key: str) -> pa.Array:
        arrow_type = pa.float32() if self.classes is None else pa.int64()
        split = records.shard.split
        if split in self.unlabelled_splits:
            return pa.nulls(len(records), arrow_type)
        numbers = self.rules.numbers(records, key) if self.classes is None else None
        if numbers is not None and not (self.refuses_nulls(split) and np.isnan(numbers).any()):
            return pa.array(numbers.astype(np.float32), from_pandas=True)
        written, meanings, codes = self.rules.read(records, key)
        stored: list[float | None] = list(map(self.ids.get, meanings))
        for code in [code for code, rank in enumerate(stored) if rank is None]:
            if (label := meanings[code]) is None and self.refuses_nulls(split):
                raise records.error(np.flatnonzero(codes == code), self.rules.null_fault(split))
            try:
                stored[code] = None if label is None else self._store(label)
            except ValueError as problem:
                raise records.error(
                    np.flatnonzero(codes == code), f"the label {shown(written[code])} {problem}"
                ) from None
        return pa.array(stored, arrow_type).take(codes)

    def knows_all(self, cells: list[str], decimal_comma: bool) -> bool:
        """Whether the cells are labels, written alike. The end of `1,000` or of `yes, no` in a text is none."""
        if len({cell.startswith(" ") for cell in cells}) > 1 or any(map(THOUSANDS.fullmatch, cells)):
            return False
        labels = [class_key(parse_label(cell, decimal_comma, is_class=self.classes is not None)) for cell in cells]
        return all(isinstance(label, int | float) if self.classes is None else label in self.ids for label in labels)

    def _store(self, label: Label) -> int | float:
        if self.classes is None:
            if class_key(label) in ("False", "True"):
                return float(class_key(label) == "True")
            if isinstance(label, str) or abs(label) > LARGEST_FLOAT:
                raise ValueError("is not a number that float32 can hold. Fix it, or name it in missing_label=.")
            return float(label)
        if (rank := self.ids.get(class_key(label))) is None:
            raise ValueError(
                f"is not among label_names ({listed(self.classes)}). List the labels as the files write "
                "them, or name this one in missing_label=."
            )
        return rank
