"""Readers of records with named columns, registered by the extensions of their files."""

from collections.abc import Callable, Sequence

from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.readers.columnar import ArrowReader
from loading_scripts.files.readers.delimited import DelimitedReader
from loading_scripts.files.readers.json_files import json_reader
from loading_scripts.files.readers.lines import FASTTEXT_MARK, FastTextReader, LineReader
from loading_scripts.files.readers.parquet import ParquetReader
from loading_scripts.files.readers.records import Reader, ReaderOptions, Records
from loading_scripts.files.readers.sniffing import find_dialect
from loading_scripts.files.readers.workbooks import WorkbookReader

__all__ = ["READERS", "Reader", "ReaderOptions", "Records", "open_reader", "reads"]

Opener = Callable[[DataFile, Sequence[str], ReaderOptions], Reader]
READERS: dict[str, Opener] = {}


def reads(*suffixes: str) -> Callable[[Opener], Opener]:
    """Register a function that takes the arguments of `open_reader`, for files with these extensions."""

    def register(opener: Opener) -> Opener:
        READERS.update(dict.fromkeys(suffixes, opener))
        return opener

    return register


def open_reader(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    """The reader for a file. `keys` are the wanted columns, the one that every file has first."""
    return READERS.get(file.suffix, _by_contents)(file, keys, options)


@reads(".json", ".jsonl", ".ndjson")
def _json(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    refuse_binary(file.name, file.start())
    return json_reader(file, options.main_keys(keys), options)


@reads(".csv", ".tsv")
def _delimited(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    refuse_binary(file.name, file.start())
    if not options.column_names and _start(file).startswith(FASTTEXT_MARK):
        return FastTextReader(keys[0])
    dialect = find_dialect(file, keys, options)
    if (len(dialect.names) == 1 or dialect.delim == " ") and dialect.quoting == "none":
        return LineReader(dialect.names, dialect.preamble if dialect.has_header else 0, dialect.has_header)
    return DelimitedReader(dialect, options, options.main_keys(keys))


@reads(".txt")
def _by_contents(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    if (start := file.start()).startswith((b"PAR1", b"ARROW1")):
        return ParquetReader() if start.startswith(b"PAR1") else ArrowReader()
    refuse_binary(file.name, start)
    return (_json if _start(file).startswith(('[{"', '{"')) else _delimited)(file, keys, options)


@reads(".parquet")
def _parquet(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    return ParquetReader()


@reads(".feather", ".arrow")
def _arrow(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    return ArrowReader()


@reads(".xlsx", ".xlsm")
def _workbook(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Reader:
    return WorkbookReader(keys, options)


def _start(file: DataFile) -> str:
    """A file's first characters, without white space."""
    with Shard(file).text(by_line=False) as stream:
        return "".join(stream.read(4096).split())
