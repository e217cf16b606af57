"""The ways of keeping labelled texts other than as records with the expected names."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from loading_scripts.fields.records import RecordBuilder
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLIT_WORDS, Finder
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Reader, Records, open_reader
from loading_scripts.files.readers.lines import TwoFileReader
from loading_scripts.files.readers.whole_files import TextFileReader, folder_of

BY_FOLDER = ' If each .txt file is one text, and its folder is its class, pass label_from="folder".'


class LabelledTexts(RecordBuilder):
    """Adds a folder for each class, labels in a file of their own, and `text` for a text column that is not named."""

    @cached_property
    def finder(self) -> Finder:
        if not self.config.label_from:
            return replace(super().finder, label_files={})
        finder = replace(super().finder, suffixes=(".txt",), titled=(".txt",))
        root = finder.folder(self.data_dir)[1] if self.data_files is None and self.data_dir is not None else None
        return replace(finder, ignores=partial(_has_no_class, root))

    @cached_property
    def given_files(self) -> dict[str, list[DataFile]]:
        try:
            found = self.finder.find(self.data_files, self.data_dir)
        except FileNotFoundError as error:
            if self.data_files is not None or self.data_dir is None or self.config.label_from:
                raise
            files = self.finder.below(*self.finder.folder(self.data_dir))
            raise FileNotFoundError(f"{error}{BY_FOLDER * _look_like_classes(files)}") from None
        pairs = self._label_files
        return {split: files + [pairs[file] for file in files if file in pairs] for split, files in found.items()}

    @property
    def _label_files(self) -> dict[DataFile, DataFile]:
        return self.finder.label_files or {}

    def shards(self, split: str) -> list[Shard]:
        pairs, labels_only = self._label_files, set(self._label_files.values())
        files = (file for file in self.files[split] if file not in labels_only)
        return [Shard(file, split, partner=Shard(pairs[file]) if file in pairs else None) for file in files]

    def key_contents(self) -> dict[str, object]:
        folders = list(map(folder_of, self.all_files)) if self.config.label_from else None
        pairs = [file in self._label_files for file in self.all_files]
        return super().key_contents() | {"folders": folders, "pairs": pairs}

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return [shard] if shard.partner else super().divide(shard, step)

    def open_reader(self, shard: Shard, keys: list[str]) -> Reader:
        if self.config.label_from or shard.partner:
            return TwoFileReader(keys[0]) if shard.partner else TextFileReader(keys[0], strips_line_break=True)
        may_be_text = self.config.text_key is None and keys[0] == "sentence"
        options = replace(self.config.reader_options, other_keys=["text"] if may_be_text else [])
        try:
            reader = open_reader(shard.file, keys, options)
        except FormatError as error:
            raise FormatError(f"{error}{BY_FOLDER * _look_like_classes(self.all_files)}") from None
        return _OrText(reader, keys[0]) if may_be_text else reader


def _has_no_class(root: str | None, file: DataFile) -> bool:
    return folder_of(file).lower() in SPLIT_WORDS or posixpath.dirname(file.path) == root


def _look_like_classes(files: list[DataFile]) -> bool:
    return len({folder_of(file) for file in files if file.suffix == ".txt"} - set(SPLIT_WORDS)) > 1


@dataclass
class _OrText(Reader):
    """Gives the column `text` under `key`, for records that have no `key`."""

    reader: Reader
    key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        has_key = False
        for records in self.reader.read(shard, list(dict.fromkeys([*keys, "text"])) if self.key in keys else keys):
            has_key = has_key or self.key in records.columns
            if not has_key and self.key in keys and "text" in records.columns:
                records.columns = {**records.columns, self.key: records.columns["text"]}
                records.written_as = {self.key: "text"}
            yield records

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return self.reader.cuts(file, step)
