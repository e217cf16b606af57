"""The ways of keeping labelled texts other than as records with the expected names."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from loading_scripts.fields.paired_files import PairedFiles
from loading_scripts.files.class_folders import classes_of
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLIT_WORDS, Finder
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Reader, Records, open_reader
from loading_scripts.files.readers.lines import TwoFileReader
from loading_scripts.files.readers.whole_files import TextFileReader

BY_FOLDER = ' If each .txt file is one text, and its folder is its class, pass label_from="folder".'


class LabelledTexts(PairedFiles):
    """Adds a folder for each class, labels in a file of their own, and `text` for a text column that is not named."""

    @cached_property
    def finder(self) -> Finder:
        if not self.config.label_from:
            return replace(super().finder, label_files=self.partners)
        finder = replace(super().finder, suffixes=(".txt",), titled=(".txt",))
        root = finder.folder(self.data_dir)[1] if self.data_files is None and self.data_dir is not None else None
        return replace(finder, ignores=partial(_lies_in, root))

    @cached_property
    def _classes(self) -> dict[DataFile, str]:
        return {}

    @cached_property
    def given_files(self) -> dict[str, list[DataFile]]:
        try:
            found = self.finder.find(self.data_files, self.data_dir)
        except FileNotFoundError as error:
            if self.data_files is not None or self.data_dir is None or self.config.label_from:
                raise
            files = self.finder.below(*self.finder.folder(self.data_dir))
            raise FileNotFoundError(f"{error}{BY_FOLDER * _look_like_classes(files)}") from None
        if not self.config.label_from:
            return self.with_partners(found)
        for files in found.values():
            self._classes.update(classes_of(files, self.finder.roots))
            self.finder.left_out += [file.name for file in files if file not in self._classes]
        if not self._classes:
            raise FileNotFoundError('No .txt file lies in the folder of a class. Check label_from="folder".')
        return {split: own for split, files in found.items() if (own := [f for f in files if f in self._classes])}

    def key_contents(self) -> dict[str, object]:
        folders = [self._classes.get(file) for file in self.all_files] if self.config.label_from else None
        return super().key_contents() | {"folders": folders}

    def open_reader(self, shard: Shard, keys: list[str]) -> Reader:
        if shard.partner:
            return TwoFileReader(keys[0], "label")
        if self.config.label_from:
            return TextFileReader(keys[0], strips_line_break=True, classes=self._classes)
        may_be_text = self.config.text_key is None and keys[0] == "sentence"
        options = replace(self.config.reader_options, other_keys=["text"] if may_be_text else [])
        try:
            reader = open_reader(shard.file, keys, options)
        except FormatError as error:
            raise FormatError(f"{error}{BY_FOLDER * _look_like_classes(self.all_files)}") from None
        return _OrText(reader, keys[0]) if may_be_text else reader


def _lies_in(folder: str | None, file: DataFile) -> bool:
    return posixpath.dirname(file.path) == folder


def _look_like_classes(files: list[DataFile]) -> bool:
    folders = {posixpath.basename(posixpath.dirname(file.path)) for file in files if file.suffix == ".txt"}
    return len(folders - set(SPLIT_WORDS)) > 1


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
