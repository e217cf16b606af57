"""JSON Lines."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import BrokenFile, FormatError
from loading_scripts.files.line_blocks import line_blocks, with_line_feeds
from loading_scripts.files.readers.json_values import parse_object
from loading_scripts.files.readers.lines import ByLine
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import Records
from loading_scripts.files.readers.regular_json import regular_records


class JsonLinesReader(ByLine):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        first = 1
        with line_blocks(shard, len(keys)) as blocks:
            for data in map(with_line_feeds, blocks):
                if records := regular_records(data, Place(shard, first), keys):
                    yield records
                    first = int(records.numbers[-1]) + len(data) - data.rindex(b"}") - 1  # Empty lines may follow.
                    continue
                lines = list(map(bytes.decode, io.BytesIO(data)))
                yield parsed_lines(lines, Place(shard, first), keys, parse_object)
                first += len(lines)


def parsed_lines(lines: list[str], start: Place, keys: Sequence[str], parse: Callable[[str, Place], Any]) -> Records:
    """A bad line is one bad record. Without its line break, it is the end of a file that was cut."""
    dicts, bad = {}, list[FormatError]()
    for number, line in enumerate(lines, start.number):
        try:
            if not line.isspace():
                dicts[number] = parse(line, Place(start.shard, number))
        except FormatError as error:
            if not line.endswith("\n"):
                raise BrokenFile(*(bad[0] if bad and not dicts else error).args) from None
            bad.append(error.with_traceback(None))
    return replace(from_dicts(start.shard, list(dicts), list(dicts.values()), keys, "line"), bad=bad)
