"""What a loading script defines, and the steps from its files to its rows. None of this depends on `datasets`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from loading_scripts.core.counts import Counts
from loading_scripts.core.origins import without_origins
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import DataFiles, Finder, Pattern
from loading_scripts.files.errors import FormatError, listed

TRIED_TOKENS = 20_000


class FileReading(ABC):
    """A load runs these steps:

    1. `find_files` lists each split's files.
    2. `survey` learns what the schema depends on, such as the labels.
    3. `divide` shares big files among the processes.
    4. `tables` makes the rows of each shard.
    5. `review` judges what they add up to.
    """

    TITLED: ClassVar[Container[str]] = ()
    """The extensions of files that are one record each, and whose name is only a title."""
    FOR_MORE_RECORDS: ClassVar[str] = ""
    """Advice for a hold-out that has too few records to share."""

    config: Any
    data_files: DataFiles | None
    data_dir: Pattern | None
    remote_options: Mapping[str, Any]
    spool_folder: Path | None = None
    """While one process both surveys and builds: where the survey may keep what it has read, in `spools`."""

    # What a script defines or may override.

    @abstractmethod
    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        """Yield a shard's rows. Add the records `read` to `counts`, and any that were cut or left out."""

    def tables_by_split(self, shards: list[Shard], counts: Mapping[str, Counts]) -> Iterator[tuple[str, pa.Table]]:
        """The rows of one process's shards, for each split in `counts`. Only for the `pool` are there several."""
        return ((shard.split, table) for shard in shards for table in self.tables(shard, counts[shard.split]))

    @property
    def suffixes(self) -> Sequence[str] | None:
        """The extensions of the files to take from a folder; `None` takes all."""
        return None

    @property
    def pool(self) -> Sequence[str]:
        """The splits that share the records of one set of files."""
        return ()

    def find_files(self) -> dict[str, list[DataFile]]:
        return self.finder.find(self.data_files, self.data_dir)

    def shards(self, split: str) -> list[Shard]:
        return [Shard(file, split) for file in self.files[split]]

    def survey(self, shards: list[Shard], *, streaming: bool) -> list[str]:
        """Look at the data before any row is made, and return notes for the report."""
        return []

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        """Cut a whole file into shards of about `step` bytes."""
        return shard.cut(shard.file.line_starts(step))

    def is_divisible(self, shard: Shard) -> bool:
        return shard.file.divisible

    def review(self, counts: Mapping[str, Counts]) -> list[str]:
        """Refuse what the splits' counts show to be wrong, and return notes. A stream's are those of its start."""
        return []

    def absent_columns(self, split: str) -> list[str]:
        """The columns that hold only nulls in a split, and that its stream goes without."""
        return []

    def key_contents(self) -> dict[str, object]:
        """All that decides the rows, apart from the files' bytes and the code."""
        # For text files, UTF-8 is the default.
        return self.config.options() | {"encoding": None if self.config.encoding == "utf-8" else self.config.encoding}

    @property
    def tokenizer(self) -> Any:
        """The one that makes the rows' ids, if any."""
        return None

    @property
    def label_names(self) -> list[str] | None:
        """The names of the labels, if their feature cannot hold them. They are known after the survey."""
        return None

    # The steps.

    @cached_property
    def spools(self) -> dict[tuple[Shard, ...], Any]:
        return {}

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.suffixes, self.TITLED, self.config.encoding, self.remote_options)

    @cached_property
    def files(self) -> dict[str, list[DataFile]]:
        return self.find_files()

    @property
    def all_files(self) -> list[DataFile]:
        return list(dict.fromkeys(chain.from_iterable(self.files.values())))

    def divided(self, shards: list[Shard], step: int) -> list[Shard]:
        parts: list[Shard] = []
        for shard in shards:
            parts += self.divide(shard, step) if shard.file.size > step and self.is_divisible(shard) else [shard]
        return parts

    def stored_tables(self, shards: list[Shard], counts: Counts) -> Iterator[pa.Table]:
        """The rows of shards of one split, as they are stored."""
        return (table for _, table in self.stored_by_split(shards, {shards[0].split: counts}))

    def stored_by_split(self, shards: list[Shard], counts: Mapping[str, Counts]) -> Iterator[tuple[str, pa.Table]]:
        for split, table in self.tables_by_split(shards, counts):
            if len(table):
                counts[split].rows += len(table)
                yield split, without_origins(table)

    def tried(self, shards: list[Shard]) -> Counts | None:
        """Read the start of a stream, and count its tokens. It gives `None` if the stream has no row."""
        counts = Counts()
        try:
            for _ in self.stored_tables(shards, counts):
                if not 0 < counts.tokens.total() < TRIED_TOKENS:
                    break
        except FormatError:
            return Counts()  # The stream raises it when it gets there.
        start = Counts(tokens=counts.tokens, unknown_tokens=counts.unknown_tokens, unused=counts.unused)
        return start if counts.rows else None

    def require_rows(self, splits: Collection[str]) -> None:
        """`splits` are those that have rows."""
        if not splits:
            names = [file.name for file in self.all_files]
            raise FormatError(f"There are no rows in {listed(names)}. Check that these are the right files.")
        if empty := [split for split in self.pool if split not in splits]:
            raise FormatError(
                f"split_ratios gives no record to {' or '.join(empty)}, as there are too few different ones. "
                f"{self.FOR_MORE_RECORDS}Raise that share, try another seed=, or name each split's files."
            )
