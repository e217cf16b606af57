"""JSON Lines."""

import io
from collections.abc import Iterator, Sequence

from loading_scripts.files.data_files import Place, Shard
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
                    first += len(records)
                    continue
                lines = list(map(bytes.decode, io.BytesIO(data)))
                if numbers := [number for number, line in enumerate(lines, first) if not line.isspace()]:
                    dicts = [parse_object(lines[number - first], Place(shard, number)) for number in numbers]
                    yield from_dicts(shard, numbers, dicts, keys, "line")
                first += len(lines)
