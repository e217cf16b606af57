"""Readers of records with named columns: JSON, JSON Lines, CSV, TSV and Parquet."""

from collections.abc import Sequence

from loading_scripts.core.files import DataFile, Shard
from loading_scripts.core.readers.delimited import DelimitedReader
from loading_scripts.core.readers.dialect import DelimitedOptions
from loading_scripts.core.readers.json_files import JsonArrayReader, JsonLinesReader
from loading_scripts.core.readers.lines import LineReader
from loading_scripts.core.readers.parquet import ParquetReader
from loading_scripts.core.readers.records import Reader, Records
from loading_scripts.core.readers.sniffing import find_dialect

__all__ = ["SUFFIXES", "DelimitedOptions", "Reader", "Records", "open_reader"]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".parquet")


def open_reader(file: DataFile, keys: Sequence[str], options: DelimitedOptions) -> Reader:
    """The reader for a file. `keys` are the wanted columns, the one that every file has first."""
    with file.open() as raw:
        if file.suffix == ".parquet" or (file.suffix not in SUFFIXES and raw.read(4) == b"PAR1"):
            return ParquetReader()
    if file.suffix not in (".csv", ".tsv"):
        with Shard(file).text(by_line=False) as stream:
            head = "".join(stream.read(4096).split())
        if head.startswith("[" if file.suffix in JSON_SUFFIXES else '[{"'):
            return JsonArrayReader()
        if file.suffix in JSON_SUFFIXES or head.startswith('{"'):
            return JsonLinesReader()
    dialect = find_dialect(file, keys, options)
    if len(dialect.names) == 1 and dialect.quoting == "none":
        return LineReader(dialect.names[0], dialect.preamble if dialect.has_header else 0)
    return DelimitedReader(dialect, options, keys[0])
