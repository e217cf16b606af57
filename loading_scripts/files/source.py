"""Where a load's records come from."""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import datasets

from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import DataFiles, Finder, Pattern, Splits
from loading_scripts.files.given import GivenReader, given_splits, refuse_as_files
from loading_scripts.files.readers import READERS, Reader, open_reader


class Source:
    """Finds the files of each split, and a reader for each file. A format overrides what it does in its own way."""

    TITLED: ClassVar[Container[str]] = ()
    """The extensions of files that are one record each, and whose name is only a title."""
    FOR_MORE_RECORDS = ""
    """Advice for a hold-out that has too few records to share."""

    def __init__(
        self,
        config: Any,
        data_files: DataFiles | None = None,
        data_dir: Pattern | None = None,
        records: Any = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        refuse_as_files(data_files=data_files, data_dir=data_dir)
        if records is not None and (data_files is not None or data_dir is not None):
            raise ValueError("records= cannot be combined with files. Leave out data_files= and data_dir=.")
        if data_files is None and data_dir is not None and _is_saved_dataset(folder := Path(data_dir).expanduser()):
            records = datasets.load_from_disk(str(folder))
        self.config, self.data_files, self.data_dir, self._records = config, data_files, data_dir, records
        self.has_files = records is None
        self.finder = Finder(self.suffixes(), self.TITLED, config.encoding, storage_options or {})
        self.hub_options: dict[str, Any] = {}
        """For `records` that are a Hub id."""

    def suffixes(self) -> Sequence[str] | None:
        """The extensions of the files to take from a folder; `None` takes all."""
        return tuple(READERS)

    def find(self) -> Splits:
        return self.finder.find(self.data_files, self.data_dir)

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return open_reader(file, keys, self.config.reader_options)

    def reader(self, file: DataFile, keys: list[str]) -> Reader:
        return self.open_reader(file, keys) if self.has_files else GivenReader()

    @cached_property
    def shards(self) -> dict[str, list[Shard]]:
        """A shard for each file of each split."""
        found = self.find() if self.has_files else given_splits(self._records, **self.hub_options)
        self._records = None  # They would travel to each worker.
        return {
            split: [Shard(file, split, partner=Shard(file.partner) if file.partner else None) for file in files]
            for split, files in found.items()
        }

    @property
    def files(self) -> list[DataFile]:
        return files_of([shard for shards in self.shards.values() for shard in shards])


def files_of(shards: list[Shard]) -> list[DataFile]:
    """With their partners, and each once."""
    return list(dict.fromkeys(file for shard in shards for file in (shard.file, shard.file.partner) if file))


def _is_saved_dataset(folder: Path) -> bool:
    """Whether `save_to_disk` wrote it."""
    is_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_split or (folder / "dataset_dict.json").is_file()
