"""Files that are one record each."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.records import Reader, Records

MOST_FILES = 1024


def folder_of(file: DataFile) -> str:
    return posixpath.basename(posixpath.dirname(file.path))


@dataclass
class TextFileReader(Reader):
    """A file's text, without its last line break, and the name of its folder as `label`."""

    text_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        return self.read_all([shard], keys)

    def read_all(self, shards: Iterable[Shard], keys: Sequence[str]) -> Iterator[Records]:
        block: list[Shard] = []
        texts: list[str] = []
        size = 0
        for shard in shards:
            block.append(shard)
            texts.append(_text(shard) if self.text_key in keys else "")
            if (size := size + len(texts[-1])) >= BLOCK_SIZE or len(block) == MOST_FILES:
                yield self._records(block, texts)
                block, texts, size = [], [], 0
        yield from [self._records(block, texts)] if block else []

    def _records(self, shards: list[Shard], texts: list[str]) -> Records:
        files = [shard.file for shard in shards]
        columns = {self.text_key: texts, "label": list(map(folder_of, files))}
        return Records(shards[0], range(len(files)), columns, list(columns), files=files)


def _text(shard: Shard) -> str:
    with shard.text(by_line=False) as stream:
        if len(text := stream.read(LARGEST_RECORD + 1)) > LARGEST_RECORD:
            raise FormatError(f"{shard.file.name}: the text is {TOO_LARGE}. Divide it.")
    return text.removesuffix("\n")
