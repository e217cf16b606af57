"""Text files as documents: each whole file, each paragraph or each line."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.records import Piece, Reader, Records, among

MOST_FILES = 1024


@dataclass
class TextFileReader(Reader):
    """A file's text, and any class that it has as `label`. Small files share a block."""

    text_key: str
    in_pieces: bool = False
    """A long file comes in pieces, and so has no limit."""
    strips_line_break: bool = False

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        return self.read_all([shard], keys)

    def read_all(self, shards: Iterable[Shard], keys: Sequence[str]) -> Iterator[Records]:
        waiting: list[tuple[Shard, str]] = []
        size = 0
        for shard in shards:
            for text, piece in self._pieces(shard) if self.text_key in among(keys, [self.text_key]) else [("", None)]:
                if waiting and (piece or size >= BLOCK_SIZE or len(waiting) == MOST_FILES):
                    yield self._records(waiting)
                    waiting, size = [], 0
                if piece:
                    yield replace(self._records([(shard, text)]), piece=piece)
                else:
                    waiting.append((shard, text))
                    size += len(text)
        yield from [self._records(waiting)] if waiting else []

    def _pieces(self, shard: Shard) -> Iterator[tuple[str, Piece | None]]:
        size, piece = BLOCK_SIZE if self.in_pieces else LARGEST_RECORD, Piece(True, False, {})
        with shard.text(by_line=False) as stream:
            text = stream.read(size)
            while following := stream.read(BLOCK_SIZE):
                if not self.in_pieces:
                    raise FormatError(f"{shard.file.name}: the text is {TOO_LARGE}. Divide it.")
                yield text, piece
                text, piece = following, piece._replace(is_first=False)
        yield text.removesuffix("\n" * self.strips_line_break), None if piece.is_first else piece._replace(is_last=True)

    def _records(self, texts: list[tuple[Shard, str]]) -> Records:
        files = [shard.file for shard, _ in texts]
        labels = {"label": [file.label for file in files]} if files[0].label is not None else {}
        columns = {self.text_key: [text for _, text in texts], **labels}
        return Records(texts[0][0], range(len(files)), columns, [self.text_key], files=files)


@dataclass
class ParagraphReader(Reader):
    """Blank lines part the texts."""

    text_key: str

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for numbers, paragraphs in runs_of_lines(shard):
            texts = ["".join(lines).removesuffix("\n") for lines in paragraphs]
            yield Records(shard, numbers, {self.text_key: texts}, [self.text_key])

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return blank_line_ends(file, step)


def runs_of_lines(shard: Shard) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Blocks of the runs of lines that are not blank, after the number of each run's first line."""
    start, run = 1, list[str]()
    for first, lines in shard.lines():
        numbers, runs, done = [], [], 0
        for at in [at for at, line in enumerate(lines) if line.isspace()]:
            if run := run + lines[done:at]:
                numbers.append(start)
                runs.append(run)
            start, run, done = first + at + 1, [], at + 1
        run += lines[done:]
        if not numbers and sum(map(len, run)) > LARGEST_RECORD:
            raise FormatError(f"{Place(shard, start)}: the record is {TOO_LARGE}. Divide it with blank lines.")
        yield from [(numbers, runs)] if numbers else []
    yield from [([start], [run])] if run else []


def blank_line_ends(file: DataFile, step: int) -> list[int]:
    """Byte offsets, about `step` apart, that follow a blank line."""
    ends = set()
    with file.open() as stream:
        for start in file.line_starts(step):
            stream.seek(start)
            while (
                (line := stream.readline(BLOCK_SIZE)).strip() and line.endswith(b"\n") and stream.tell() < start + step
            ):
                pass
            if line.isspace() and line.endswith(b"\n"):
                ends.add(stream.tell())
    return sorted(ends - {file.size})
