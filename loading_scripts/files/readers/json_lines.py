"""JSON Lines."""

import io
from collections.abc import Iterator, Sequence

from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.line_blocks import line_blocks
from loading_scripts.files.readers.json_values import parse_object
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import Reader, Records
from loading_scripts.files.readers.regular_json import regular_records


class JsonLinesReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        first = 1
        with line_blocks(shard, len(keys)) as blocks:
            for data in blocks:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
                if records := regular_records(data, Place(shard, first), keys):
                    yield records
                    first += len(records)
                    continue
                lines = [line.decode() for line in io.BytesIO(data)]
                if numbers := [number for number, line in enumerate(lines, first) if not line.isspace()]:
                    dicts = [parse_object(lines[number - first], Place(shard, number)) for number in numbers]
                    yield from_dicts(shard, numbers, dicts, keys, "line")
                first += len(lines)

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return file.line_starts(step)
