"""Finds stray quotes that have joined several rows of a table into one cell. The labels in that cell give them away."""

from collections import defaultdict
from collections.abc import Sequence

from loading_scripts.fields.labels.values import LabelMap
from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import BrokenFile
from loading_scripts.files.readers import Records

MOST_PER_FILE = 1000


class StrayQuotes:
    """`add` blocks of records, then `refuse` once the classes are known."""

    def __init__(self) -> None:
        self._files = defaultdict[tuple[Shard, bool], dict[int, list[list[str]]]](dict)
        """For each record that spans lines, by its line: the label cells of those lines, if they are whole rows."""

    def add(self, records: Records, keys: Sequence[str]) -> None:
        if records.unquoted and len(found := self._files[records.shard, records.decimal_comma]) < MOST_PER_FILE:
            found |= {line: [own[key] for key in keys if key in own] for line, own in records.unquoted.items()}

    def refuse(self, maps: Sequence[LabelMap]) -> None:
        """Among many texts with line breaks, one may look like several rows by chance, so the majority decides."""
        for shard, decimal_comma in list(self._files):
            found = self._files.pop((shard, decimal_comma))
            swallowing = [
                (line, len(columns[0]))
                for line, columns in found.items()
                if len(columns) == len(maps)
                and all(own.knows_all(cells, decimal_comma) for own, cells in zip(maps, columns, strict=True))
            ]
            for line, count in swallowing if 2 * len(swallowing) >= len(found) else ():
                raise BrokenFile(
                    f"{Place(shard, line)}: a quote opens here and swallows {count} lines, each of which is a whole "
                    'row with a known label. If quotes are plain text, pass quoting="none". If this is one text with '
                    'line breaks, pass quoting="csv".'
                )
