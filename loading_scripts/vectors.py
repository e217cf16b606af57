"""`vectors`: sequences of float vectors, for encoder-decoder models. See docs/vectors.md."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import simdjson
from datasets import DatasetInfo, Features, Sequence, Value

from loading_scripts.core.arrays import batched, lists
from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.config import FileConfig, check_choice, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.core.origins import with_origins
from loading_scripts.fields.labels.values import LARGEST_FLOAT
from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_ID
from loading_scripts.sequences import literals
from loading_scripts.sequences.literals import BadLine
from loading_scripts.sequences.pairs import paired_files

Row = dict[str, np.ndarray]


@dataclass
class VectorsConfig(FileConfig):
    """Options of the `vectors` format."""

    mode: str = option(
        "regression",
        '`"regression"`: an output line is a list of vectors. `"classification"`: it is `(vectors, classes)`.',
    )
    num_classes: int | None = option(None, "For classification: the classes run from 0 to one below this.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mode", self.mode, ("regression", "classification"))
        if self.mode == "classification":
            self.num_classes = whole_number("num_classes", self.num_classes, maximum=LARGEST_ID + 1)
        elif self.num_classes is not None:
            raise ValueError('num_classes needs mode="classification".')


class Vectors(FileBuilder):
    """An input and an output file for each split, with a row on each line."""

    BUILDER_CONFIG_CLASS = VectorsConfig

    widths: dict[str, int] | None = None
    """The width of each column's vectors, from the first row of the load."""

    def _info(self) -> DatasetInfo:
        def steps(name: str) -> Sequence:
            return Sequence(Sequence(Value("float32"), length=(self.widths or {}).get(name, -1)))

        features = {name: steps(name) for name in ("encoder_input_ids", self._target)}
        features.setdefault("labels", Sequence(Value("int32")))
        return DatasetInfo(features=Features(features))

    @property
    def _target(self) -> str:
        """The column of the output vectors."""
        return "decoder_input_ids" if self.config.num_classes else "labels"

    def find_files(self) -> dict[str, list[DataFile]]:
        subfolder = f"classification/{self.config.num_classes}" if self.config.num_classes else "regression"
        return paired_files(self.finder, self.data_files, self.data_dir, subfolder)

    def shards(self, split: str) -> list[Shard]:
        files = self.files[split]
        return [Shard(a, split, partner=Shard(b, split)) for a, b in zip(files[::2], files[1::2], strict=True)]

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return literals.cut_pair(shard, step)

    def survey(self, shards: list[Shard], *, streaming: bool) -> list[str]:
        first = next((row for shard in shards for _, row in self._rows(shard)), {})
        self.widths = {name: values.shape[1] for name, values in first.items() if values.ndim == 2}
        return []

    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        for block in batched(self._rows(shard), lambda row: sum(part.nbytes for part in row[1].values()), BLOCK_SIZE):
            numbers, rows = zip(*block, strict=True)
            counts.read += len(rows)
            yield with_origins(_table(rows, self.info.features), numbers)

    def _rows(self, shard: Shard) -> Iterator[tuple[int, Row]]:
        assert shard.partner
        parser = simdjson.Parser()
        for number, input_line, output_line in literals.paired_lines(shard):
            source = shard
            try:
                row = {"encoder_input_ids": self._vectors(parser, input_line, "encoder_input_ids")}
                source = shard.partner
                if self.config.num_classes:
                    row |= self._classified(parser, output_line)
                else:
                    row["labels"] = self._vectors(parser, output_line, "labels")
            except BadLine as problem:
                raise FormatError(f"{Place(source, number)}: {problem}") from None
            yield number, row

    def _vectors(self, parser: simdjson.Parser, line: str, name: str) -> np.ndarray:
        array, list_count = literals.parse_literal(parser, line)
        return self._matrix(array, list_count, name)

    def _classified(self, parser: simdjson.Parser, line: str) -> Row:
        pair, list_count = literals.parse_literal(parser, line)
        if len(pair) != 2 or not isinstance(pair[1], simdjson.Array):
            raise BadLine("this is not a pair (vectors, classes). Write one, or check mode=.")
        matrix, classes = self._matrix(pair[0], list_count - 2, "decoder_input_ids"), literals.numbers(pair[1])
        if len(classes) != len(matrix):
            raise BadLine(f"there are {len(matrix)} vectors and {len(classes)} classes. Give each vector one class.")
        for value in set(classes.tolist()):
            if not (value.is_integer() and 0 <= value < self.config.num_classes):
                raise BadLine(
                    f"the class {value:g} is not a whole number from 0 to {self.config.num_classes - 1}. "
                    "Fix it, or check num_classes=."
                )
        return {"decoder_input_ids": matrix, "labels": classes}

    def _matrix(self, array: simdjson.Array, list_count: int, name: str) -> np.ndarray:
        matrix = literals.vectors(array, (self.widths or {}).get(name))
        if list_count != len(matrix) + 1:
            raise literals.too_deep()
        if np.abs(matrix).max() > LARGEST_FLOAT:
            raise BadLine(f"{np.abs(matrix).max():g} is not finite as a float32. Scale the values down.")
        return matrix


def _table(rows: tuple[Row, ...], features: Features) -> pa.Table:
    columns = {}
    for name in features:
        values = np.concatenate([row[name] for row in rows])
        if values.ndim == 2:
            steps = pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values.shape[1])
        else:
            steps = values.astype(np.int32)
        columns[name] = lists(steps, [len(row[name]) for row in rows])
    return pa.table(columns)
