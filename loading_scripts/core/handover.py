"""What the processes of a build leave for the main one: their counts, and their rows for the splits to come."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from loading_scripts.core.counts import Counts
from loading_scripts.core.reading import FileReading
from loading_scripts.files.data_files import Shard


@dataclass
class Handover:
    """`datasets` writes one split after another. Those that share their files are still made in one pass."""

    folder: Path

    def is_made(self, split: str) -> bool:
        return bool(self._left(split, "json"))

    def made_tables(self, reading: FileReading, shards: list[Shard], number: int) -> Iterator[pa.Table]:
        """The rows of the shards from `number` on. Those for other splits of their pool are kept for later."""
        own = shards[0].split
        counts = {split: Counts() for split in (reading.pool if own in reading.pool else [own])}
        with ExitStack() as files:
            writers: dict[str, pa.ipc.RecordBatchStreamWriter] = {}
            for split, table in reading.stored_by_split(shards, counts):
                if split == own:
                    yield table
                    continue
                if split not in writers:
                    file = files.enter_context(self._path(split, number, "rows").open("wb"))
                    writers[split] = files.enter_context(pa.ipc.new_stream(file, table.schema))
                writers[split].write_table(table)
        for split, found in counts.items():
            self._path(split, number, "json").write_text(json.dumps(vars(found)))

    def kept_tables(self, split: str) -> Iterator[pa.Table]:
        for path in self._left(split, "rows"):
            with pa.OSFile(str(path)) as file:
                yield from (pa.table(batch) for batch in pa.ipc.open_stream(file))

    def counts(self, split: str) -> Counts:
        return Counts.total(json.loads(path.read_text()) for path in self._left(split, "json"))

    def _path(self, split: str, number: int, kind: str) -> Path:
        return self.folder / f"{split}-{number:012}.{kind}"

    def _left(self, split: str, kind: str) -> list[Path]:
        return sorted(self.folder.glob(f"{split}-*.{kind}"))
