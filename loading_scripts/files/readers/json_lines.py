"""JSON Lines."""

import re
from collections.abc import Iterator, Sequence

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.readers.json_values import parse_object
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import Reader, Records
from loading_scripts.files.readers.regular_json import regular_records


class JsonLinesReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        first = 1
        with shard.text() as stream:
            while text := stream.read(BLOCK_SIZE) + stream.readline():
                if records := regular_records(text, Place(shard, first), keys):
                    yield records
                    first += len(records)
                    continue
                lines = re.findall(r".+\n?|\n", text)
                if numbers := [number for number, line in enumerate(lines, first) if not line.isspace()]:
                    dicts = [parse_object(lines[number - first], Place(shard, number)) for number in numbers]
                    yield from_dicts(shard, numbers, dicts, keys, "line")
                first += len(lines)

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return file.line_starts(step)
