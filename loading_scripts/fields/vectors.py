"""The rows of `vectors`: a sequence of input vectors, and one of output vectors with any classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import simdjson
import xxhash
from datasets import Sequence, Value

from loading_scripts.core.arrays import lists
from loading_scripts.core.counts import Counts
from loading_scripts.fields import literals
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.labels.values import LARGEST_FLOAT
from loading_scripts.fields.literals import BadLine
from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column

INPUT, PARSED = "encoder_input_ids", "\0vectors"


@dataclass
class VectorField(Field):
    num_classes: int | None
    with_outputs: bool
    widths: dict[str, int] = field(default_factory=dict)
    """That of each column's vectors, from the first record of the load."""

    def keys(self, split: str) -> list[str]:
        if not self.with_outputs:
            return ["input"]
        return ["input", "output", "classes"] if self.num_classes else ["input", "output"]

    @property
    def features(self) -> Mapping[str, Any]:
        names = INPUT, "decoder_input_ids" if self.num_classes else "labels"
        steps = {name: Sequence(Sequence(Value("float32"), length=self.widths.get(name, -1))) for name in names}
        if not self.with_outputs:
            return {INPUT: steps[INPUT]}
        return steps | ({"labels": Sequence(Value("int32"))} if self.num_classes else {})

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return not self.widths

    def survey(self, records: Records) -> None:
        (row,) = self.prepared(next(records.parts(1))).values(PARSED)
        self.widths = {name: values.shape[1] for name, values in row.items() if values.ndim == 2}

    def prepared(self, records: Records) -> Records:
        for key in (key for key in self.keys("")[:2] if key not in records.columns):
            raise missing_column(records.place(0), key, None, records.names)
        parser, rows, columns = simdjson.Parser(), [], map(records.values, ("input", "output", "classes"))
        for number, inputs, outputs, classes in zip(records.numbers, *columns, strict=True):
            shard, outputs = records.shard, outputs if classes is None else (outputs, classes)
            try:
                row = {INPUT: self._matrix(*literals.parse_literal(parser, inputs), INPUT)}
                shard = shard.partner or shard
                rows.append(
                    row | (self._outputs(*literals.parse_literal(parser, outputs)) if self.with_outputs else {})
                )
            except BadLine as problem:
                raise FormatError(f"{Place(shard, number, records.unit)}: {problem}") from None
        return replace(records, columns={**records.columns, PARSED: rows})

    def identities(self, records: Records) -> list[str]:
        return [xxhash.xxh3_64_hexdigest(row[INPUT].astype(np.float32).tobytes()) for row in records.values(PARSED)]

    def encode(self, records: Records, counts: Counts) -> Rows:
        rows, columns = records.values(PARSED), {}
        for name in self.features:
            values = np.concatenate([row[name] for row in rows])
            if values.ndim == 2:
                steps = pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values.shape[1])
            else:
                steps = values.astype(np.int32)
            columns[name] = lists(steps, [len(row[name]) for row in rows])
        return Rows(columns)

    def _outputs(self, array: Any, list_count: int) -> dict[str, np.ndarray]:
        if not self.num_classes:
            return {"labels": self._matrix(array, list_count, "labels")}
        if len(array) != 2 or not isinstance(array[1], simdjson.Array):
            raise BadLine("this is not a pair (vectors, classes). Write one, or check mode=.")
        matrix, classes = self._matrix(array[0], list_count - 2, "decoder_input_ids"), literals.numbers(array[1])
        if len(classes) != len(matrix):
            raise BadLine(f"there are {len(matrix)} vectors and {len(classes)} classes. Give each vector one class.")
        for value in set(classes.tolist()):
            if not (value.is_integer() and 0 <= value < self.num_classes):
                raise BadLine(
                    f"the class {value:g} is not a whole number from 0 to {self.num_classes - 1}. "
                    "Fix it, or check num_classes=."
                )
        return {"decoder_input_ids": matrix, "labels": classes}

    def _matrix(self, array: simdjson.Array, list_count: int, name: str) -> np.ndarray:
        matrix = literals.vectors(array, self.widths.get(name))
        if list_count != len(matrix) + 1:
            raise literals.too_deep()
        if np.abs(matrix).max() > LARGEST_FLOAT:
            raise BadLine(f"{np.abs(matrix).max():g} is not finite as a float32. Scale the values down.")
        return matrix
