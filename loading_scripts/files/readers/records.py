"""A block of records, column by column, and what all readers have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import BadRecords, BrokenFile, FormatError, listed, shown
from loading_scripts.files.readers.list_cells import list_in

EVERY = "\0every"
"""As a key, it asks for all columns. Records that are dicts come whole under this key."""
MISFITS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, UnicodeEncodeError)


@dataclass(frozen=True)
class ReaderOptions:
    """What the user said about the files. Each `None` is worked out per file."""

    delim: str | None = None
    quoting: Any = None
    column_names: Sequence[str] | None = None
    extra_cells: str = "error"
    field: str | None = None
    sheet: str | None = None
    key_option: str | None = "text_key"
    """The option that names the first key, for messages."""
    other_keys: Sequence[str] = ()
    """What a file may have in place of the first key."""
    needs_main_key: bool = True
    """If not, a table that names none of them has its header in the first row."""
    usual_field: str | None = None
    """It is taken for `field` if a JSON object has its records there."""

    def main_keys(self, keys: Sequence[str]) -> list[str]:
        return [keys[0], *self.other_keys]


class Piece(NamedTuple):
    is_first: bool
    is_last: bool
    carried: dict[str, Any]
    """All pieces of a record share this, so that a field can hand on what it has not used yet."""


@dataclass
class Records:
    """Records as they were written: CSV cells are strings, and JSON and Parquet keep their types."""

    shard: Shard
    numbers: Sequence[int] | np.ndarray
    """The line on which each record starts, or its rank in a file that is not made of lines."""
    columns: Mapping[str, list[Any] | pa.Array]
    """The wanted columns that any of these records has. They may be in Arrow already."""
    names: list[str]
    """All columns that these records have, wanted or not."""
    unit: str = "line"
    decimal_comma: bool = False
    classes: Mapping[str, list[str]] = field(default_factory=dict)
    """For a column of class ids, the names that the file gives them."""
    files: Sequence[DataFile] = ()
    """If each record is a whole file: the files, of which `numbers` are then the indices."""
    piece: "Piece | None" = None
    """It is set if the block is one piece of a record that is too long to hold in memory."""
    written_as: Mapping[str, str] = field(default_factory=dict)
    """The file's name for a column that stands in for another, for messages."""
    left_out: Counter[str] = field(default_factory=Counter)
    """What the file holds beside records. A block that has only this is empty."""
    bad: list[FormatError] = field(default_factory=list)
    """The error of each record that could not be read, and is not in the block."""
    lacks_header: bool = False
    """The block begins a table that was read without a header."""
    last_row: Sequence[object] = ()
    """All cells of the last record, wanted or not."""
    open_column: str | None = None
    """The column in which the file ends, if it ends without a line break."""
    unquoted: dict[int, dict[str, list[str]]] = field(default_factory=dict)
    """For the first records that span lines, by their line: those lines as columns, if each would be a whole row."""

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, index: int) -> Place:
        if self.files:
            return Place(Shard(self.files[self.numbers[index]]), 1)
        return Place(self.shard, int(self.numbers[index]), self.unit)

    def unused(self, keys: Iterable[str]) -> list[str]:
        """The columns that none of the keys reads. One without a name goes by its place, unless it comes last."""
        used = {folded(self.written_as.get(key, key)) for key in keys}
        outer = {key.partition(".")[0] for key in used}
        named = max((at for at, name in enumerate(self.names, 1) if name.strip()), default=0)
        return [
            name.strip() or f"column {at}"
            for at, name in enumerate(self.names[:named], 1)
            if (plain := folded(name)) not in used and plain not in outer and plain.partition(".")[0] not in used
        ]

    def values(self, key: str) -> list[Any]:
        """A column, with `None` where a record lacks it."""
        column = self.columns.get(key) or [None] * len(self)
        return column if isinstance(column, list) else column.to_pylist()

    def error(self, indices: Sequence[int] | np.ndarray, fault: str) -> FormatError:
        """For records that all have a fault, which is worded for the first."""
        error = BadRecords(f"{self.place(indices[0])}: {fault}")
        error.numbers = np.asarray(self.numbers)[indices].tolist()
        return error

    def texts(self, key: str, option: str | None = None, *, null: str | None = None) -> pa.StringArray:
        """A column in which every record must hold a string. `option` is the option that names it, if any."""
        if key not in self.columns:
            raise missing_column(self.place(0), key, option, self.names)
        column = self.columns[key]
        if isinstance(column, pa.StringArray | pa.LargeStringArray) and not (column.null_count and null is None):
            return (column.fill_null(null) if column.null_count else column).cast(pa.string())
        values = self.values(key) if null is None else [null if value is None else value for value in self.values(key)]
        if set(map(type, values)) - {str} and (odd := [at for at, v in enumerate(values) if not isinstance(v, str)]):
            found = "null or missing" if values[odd[0]] is None else f"{shown(values[odd[0]])}, not text"
            name = self.written_as.get(key, key)
            raise self.error(odd, f"{shown(name)} is {found}. Write it as a string, or remove the record.")
        return self.to_arrow(key, values, pa.string())

    def lists(self, key: str, option: str, item_type: pa.DataType, takes_numbers: bool = False) -> pa.ListArray:
        """A column in which every record must hold a list, with no null in it. A table's cell may spell one.

        With `takes_numbers`, numbers in a list of texts become texts.
        """
        if key not in self.columns:
            raise missing_column(self.place(0), key, option, self.names)
        column: Any = self.columns[key]
        own_type = getattr(getattr(column, "type", None), "value_type", pa.null())
        fits = own_type == item_type or (takes_numbers and pa.types.is_integer(own_type))
        if isinstance(column, list) or not fits or column.null_count:
            values = list(self.values(key))
            for index, value in ((index, value) for index, value in enumerate(values) if not isinstance(value, list)):
                if (items := list_in(value) if isinstance(value, str) else None) is None:
                    raise FormatError(f"{self.place(index)}: {shown(key)} is {shown(value)}, not a list. Fix it.")
                values[index] = items
            if takes_numbers and item_type == pa.string() and set(map(type, chain.from_iterable(values))) - {str}:
                values = [[str(item) if isinstance(item, int | float) else item for item in row] for row in values]
            column = self.to_arrow(key, values, pa.list_(item_type))
        for index in pc.list_parent_indices(column).filter(column.flatten().is_null()).to_pylist():
            raise FormatError(f"{self.place(index)}: {shown(key)} holds a null. Fix the record.")
        return column.cast(pa.list_(item_type))

    def to_arrow(self, key: str, values: list[Any], arrow_type: pa.DataType) -> pa.Array:
        """A value for each record as Arrow, or an error that names the record whose value Arrow cannot hold."""
        try:
            return pa.array(values, arrow_type)
        except MISFITS:
            for index, value in enumerate(values):
                try:
                    pa.array([value], arrow_type)
                except MISFITS as error:
                    surrogate = isinstance(error, UnicodeEncodeError)
                    cause = "holds half of a surrogate pair" if surrogate else f"does not fit its type, {arrow_type}"
                    raise FormatError(
                        f"{self.place(index)}: {shown(key)} is {shown(value)}, which {cause}. Fix the record."
                    ) from None
            raise

    def take(self, indices: np.ndarray) -> "Records":
        def taken(values: Any) -> Any:
            is_array = isinstance(values, pa.Array | np.ndarray)
            return values.take(indices) if is_array else [values[at] for at in indices.tolist()]

        return replace(self, numbers=taken(self.numbers), columns={k: taken(v) for k, v in self.columns.items()})

    def parts(self, size: int) -> Iterator["Records"]:
        """In blocks of at most `size`."""
        for start in range(0, len(self), size):
            yield self if len(self) <= size else self.take(np.arange(start, min(start + size, len(self))))


class Reader(ABC):
    """Reads one file's shards."""

    @abstractmethod
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        """Yield the shard's records, in blocks."""

    def read_all(self, shards: Iterable[Shard], keys: Sequence[str]) -> Iterator[Records]:
        """A reader that serves many small files can put their records into one block."""
        return (records for shard in shards for records in self.read(shard, keys))

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        """Cut a whole file into shards of about `step` bytes, if it allows that."""
        return shard.cut(self.cuts(shard.file, step)) if shard.file.divisible else [shard]

    def cuts(self, file: DataFile, step: int) -> list[int]:
        """Byte offsets, about `step` apart, at which a record begins."""
        return []


def missing_column(place: object, key: str, option: str | None, names: Iterable[str]) -> FormatError:
    advice = (
        f", or pass {option}=None to load it without labels"
        if option in ("label_key", "tags_key", "spans_key", "answers_key")
        else ""
    )
    fix = f"Name the right one with {option}={advice}" if option else "Store the values under that name"
    return BrokenFile(f"{place}: there is no column {shown(key)}; the columns are {listed(names)}. {fix}.")


@contextmanager
def noting(bad: list[FormatError]) -> Iterator[None]:
    """Around the reading of one record: its error goes to `bad`, unless the file is broken."""
    try:
        yield
    except BrokenFile:
        raise
    except FormatError as error:
        bad.append(error.with_traceback(None))


def twice(place: object, key: str) -> FormatError:
    return FormatError(f"{place}: the column {shown(key)} is named twice. Rename or remove one of them.")


def among(keys: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """The keys to take from a table with these columns."""
    return list(dict.fromkeys([*filter(str.strip, names), *keys])) if EVERY in keys else keys


def folded(name: str) -> str:
    return name.strip().casefold()


def matches(key: str, names: Sequence[str]) -> list[int]:
    """Where `key` is among `names`: as written or, failing that, in any case and with spaces around."""
    if key not in names:
        key, names = folded(key), list(map(folded, names))
    return [index for index, name in enumerate(names) if name == key]
