"""Reads SQuAD's articles and paragraphs as a record for each question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loading_scripts.core.arrays import batched
from loading_scripts.files.data_files import Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Reader, Records
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import EVERY, noting

NESTS = ("paragraphs", "qas")
BLOCK_CHARACTERS = 1 << 20


@dataclass
class QuestionReader(Reader):
    """Each question gets the keys of its paragraph and its article too. Other records stay as they are."""

    inner: Reader

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for block in self.inner.read(shard, [*keys, *NESTS]):
            if block.columns.keys().isdisjoint(NESTS):
                yield block
                continue
            columns = {name: block.values(name) for name in block.columns}
            outer = columns.get(EVERY) or [{k: own[at] for k, own in columns.items()} for at in range(len(block))]
            bad, questions = list(block.bad), list[tuple[int, dict[str, Any]]]()
            for at, record in enumerate(outer):
                with noting(bad):
                    questions += [(block.numbers[at], own) for own in _questions(record, block.place(at))]
            yield replace(from_dicts(shard, [], [], keys, block.unit), bad=bad)
            for batch in batched(questions, lambda own: len(str(own[1].get("context"))), BLOCK_CHARACTERS):
                numbers, dicts = zip(*batch, strict=True)
                records = from_dicts(shard, numbers, dicts, keys, block.unit)
                yield replace(
                    records, names=[n for n in dict.fromkeys([*block.names, *records.names]) if n not in NESTS]
                )

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return self.inner.divide(shard, step)


def _questions(record: Any, place: object) -> Iterator[dict[str, Any]]:
    if not isinstance(record, dict):
        raise FormatError(
            f"{place}: {shown(record)} should be a paragraph or a question, but is not a JSON object. Fix the record."
        )
    nest = next((key for key in NESTS if record.get(key) is not None), None)
    rest = {key: value for key, value in record.items() if key not in NESTS}
    if nest is None:
        yield rest
        return
    for item in record[nest] if isinstance(record[nest], list) else [record[nest]]:
        yield from (rest | own for own in _questions(item, place))
