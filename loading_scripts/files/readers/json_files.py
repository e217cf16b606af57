"""JSON files that are one value: an array of records, an object that holds such an array, or pandas' columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.readers.json_lines import JsonLinesReader
from loading_scripts.files.readers.json_scanner import MOST_ITEMS, Scanner
from loading_scripts.files.readers.json_values import not_an_object
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import Reader, ReaderOptions, Records, matches
from loading_scripts.files.readers.regular_json import regular_records


def json_reader(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    """Every record has one of `keys`."""
    with Shard(file).text(by_line=False) as stream:
        scanner = Scanner(Shard(file), stream)
        if scanner.peek() == "[" or (options.field and scanner.peek()):
            return JsonArrayReader(options)
        outline = _outline(scanner, keys)
    if any(matches(key, list(outline)) for key in keys) and all(value is dict for value in outline.values()):
        return PandasReader()
    if outline.get(options.usual_field or "") is list:
        return JsonArrayReader(replace(options, field=options.usual_field))
    if arrays := [name for name, value in outline.items() if value is list]:
        raise FormatError(
            f"{file.name}:1: the file is one object, with the keys {listed(outline)}. Name the one that holds the "
            f"records, as in field={shown(arrays[0])}."
        )
    return JsonLinesReader()


def _outline(scanner: Scanner, keys: Sequence[str]) -> dict[str, Any]:
    """The keys of a file's one object, with `list` for an array of records and `dict` for an object.

    It is empty if that object is itself a record, or others follow.
    """
    outline: dict[str, Any] = {}
    with suppress(FormatError):  # The reader of JSON Lines says what is wrong.
        for name in scanner.keys():  # noqa: SIM118
            if any(matches(key.partition(".")[0], [name]) and ("." in key or scanner.peek() != "{") for key in keys):
                return {}
            if scanner.peek() != "[":
                outline[name] = dict if isinstance(scanner.item(), dict) else None
                continue
            outline[name] = None
            for number, block in enumerate(scanner.blocks()):
                outline[name] = list if isinstance(block[0], dict | list) else None
                if outline[name] and number > 10:  # No record has so many parts, and the rest may be huge.
                    return outline
        return {} if scanner.peek() else outline
    return {}


@dataclass
class JsonArrayReader(Reader):
    options: ReaderOptions

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        done = 0

        def read_lines(text: str) -> Records | None:
            return regular_records(text.encode(), Place(shard, done + 1, "record"), keys)

        for items, names in self._blocks(shard, read_lines):
            if isinstance(items, Records):
                yield items
                done += len(items)
                continue
            numbers = range(done + 1, done + len(items) + 1)
            dicts = [
                item if isinstance(item, dict) else _named(item, names, Place(shard, number, "record"))
                for number, item in zip(numbers, items, strict=True)
            ]
            records = from_dicts(shard, numbers, dicts, keys, "record")
            records.lacks_header = not done and isinstance(items[0], list)
            yield records
            done += len(items)

    def _blocks(self, shard: Shard, read_lines: Callable[[str], Any]) -> Iterator[tuple[Any, Any]]:
        """Items, with the names of the values in those that are arrays."""
        field, names, found = self.options.field, self.options.column_names, []
        with shard.text(by_line=False) as stream:
            scanner = Scanner(shard, stream)
            for key in scanner.keys() if scanner.peek() == "{" else [field]:
                if key == field and key not in found and scanner.peek() == "[":
                    yield from ((block, names) for block in scanner.blocks(read_lines))
                elif key == field:
                    raise FormatError(f"{shard.file.name}: {shown(key)} is not one array of records. Check field=.")
                elif key == "columns" and not names:  # As pandas writes them with orient="split".
                    names = scanner.item()
                else:
                    scanner.skip()
                found.append(key)
            scanner.finish()
        if field not in found:
            raise FormatError(f"{shard.file.name}: there is no key {shown(field)}, only {listed(found)}. Check field=.")


def _named(item: Any, names: Any, place: Place) -> dict[str, Any]:
    if not isinstance(item, list):
        raise not_an_object(place, item)
    if not isinstance(names, list) or len(names) != len(item):
        raise FormatError(f"{place}: the record is an array of {len(item)} values. Name each with column_names=.")
    return dict(zip(map(str, names), item, strict=True))


class PandasReader(Reader):
    """What `DataFrame.to_json()` writes by default: an object for each column, from the index to the values."""

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        with shard.text(by_line=False) as stream:
            scanner = Scanner(shard, stream)
            columns = {name: scanner.item() for name in scanner.keys()}  # noqa: SIM118
        index = list(dict.fromkeys(row for column in columns.values() for row in column))
        for start in range(0, len(index), MOST_ITEMS):
            dicts = [
                {name: column.get(row) for name, column in columns.items()} for row in index[start : start + MOST_ITEMS]
            ]
            yield from_dicts(shard, range(start + 1, start + len(dicts) + 1), dicts, keys, "record")
