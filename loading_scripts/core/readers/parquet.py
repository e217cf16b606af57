"""Parquet files, each opened by itself so that folder names add no columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from loading_scripts.core.errors import FormatError, printable
from loading_scripts.core.files import Shard
from loading_scripts.core.readers.nested import from_dicts
from loading_scripts.core.readers.records import Reader, Records, matches, twice

ROWS_PER_BLOCK = 4096


class ParquetReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        with shard.file.open() as stream:
            try:
                yield from self._blocks(pq.ParquetFile(stream), shard, keys)
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise FormatError(
                    f"{shard.file.name}: the Parquet data is cut or damaged ({printable(str(error))}). "
                    "Copy or download it again."
                ) from None

    def _blocks(self, parquet: pq.ParquetFile, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        names = parquet.schema_arrow.names
        wanted: set[str] = set()
        for key in keys:
            found = matches(key, names) or matches(key.partition(".")[0], names)
            if len(found) > 1:
                raise twice(shard.file.name, key)
            wanted.update(names[index] for index in found)
        done = 0
        for batch in parquet.iter_batches(ROWS_PER_BLOCK, columns=sorted(wanted) or names[:1], use_threads=False):
            if len(batch):
                numbers = range(done + 1, done + len(batch) + 1)
                yield replace(from_dicts(shard, numbers, batch.to_pylist(), keys, "row"), names=names)
                done += len(batch)
