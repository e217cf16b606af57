"""JSON Lines."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import simdjson

from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.line_blocks import line_blocks, with_line_feeds
from loading_scripts.files.readers.json_values import parse_object
from loading_scripts.files.readers.lines import ByLine
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import Records
from loading_scripts.files.readers.regular_json import long_record, regular_records


class JsonLinesReader(ByLine):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        first, parser = 1, simdjson.Parser()
        with line_blocks(shard, len(keys)) as blocks:
            for data in map(with_line_feeds, blocks):
                if records := regular_records(data, Place(shard, first), keys):
                    yield records
                    first += len(records)
                    continue
                lines = [_object(line, Place(shard, n), parser) for n, line in enumerate(io.BytesIO(data), first)]
                if found := {number: record for number, record in enumerate(lines, first) if record is not None}:
                    yield from_dicts(shard, list(found), list(found.values()), keys, "line")
                first += len(lines)


def _object(line: bytes, place: Place, parser: simdjson.Parser) -> dict[str, Any] | None:
    """There is none on a blank line."""
    if record := long_record(line, parser):
        return record
    return None if (text := line.decode()).isspace() else parse_object(text, place)
