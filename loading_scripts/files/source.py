"""Where a load's records come from."""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import DataFiles, Finder, Pattern, Splits
from loading_scripts.files.readers import READERS, Reader, open_reader


class Source:
    """Finds the files of each split, and a reader for each file. A format overrides what it does in its own way."""

    TITLED: ClassVar[Container[str]] = ()
    """The extensions of files that are one record each, and whose name is only a title."""
    FOR_MORE_RECORDS = ""
    """Advice for a hold-out that has too few records to share."""

    def __init__(
        self, config: Any, data_files: DataFiles | None, data_dir: Pattern | None, storage_options: Mapping[str, Any]
    ) -> None:
        self.config, self.data_files, self.data_dir = config, data_files, data_dir
        self.finder = Finder(self.suffixes(), self.TITLED, config.encoding, storage_options)

    def suffixes(self) -> Sequence[str] | None:
        """The extensions of the files to take from a folder; `None` takes all."""
        return tuple(READERS)

    def find(self) -> Splits:
        return self.finder.find(self.data_files, self.data_dir)

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return open_reader(file, keys, self.config.reader_options)

    @cached_property
    def shards(self) -> dict[str, list[Shard]]:
        """A shard for each file of each split."""
        return {
            split: [Shard(file, split, partner=Shard(file.partner) if file.partner else None) for file in files]
            for split, files in self.find().items()
        }

    @property
    def files(self) -> list[DataFile]:
        return files_of([shard for shards in self.shards.values() for shard in shards])


def files_of(shards: list[Shard]) -> list[DataFile]:
    """With their partners, and each once."""
    return list(dict.fromkeys(file for shard in shards for file in (shard.file, shard.file.partner) if file))
