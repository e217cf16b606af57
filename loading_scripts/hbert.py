"""`hbert`: web pages as layered trees, for Webformer-style pre-training. See docs/hbert.md."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from datasets import DatasetInfo, Features, Sequence, Value

from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.config import FileConfig, whole_number
from loading_scripts.core.files import Shard
from loading_scripts.pages.flat_rows import read_flat_rows
from loading_scripts.pages.rows import to_table


@dataclass
class HBertConfig(FileConfig):
    """Options of the `hbert` format."""

    max_seq_len: int = 256
    """Places that each leaf takes up in the file."""

    max_node_len: int = 10
    """Places that each node takes up in the file: `[CLS]`, its tag and its slots."""

    pad_token_id: int = 0
    """The id that the file is padded with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.max_seq_len = whole_number("max_seq_len", self.max_seq_len)
        self.max_node_len = whole_number("max_node_len", self.max_node_len, minimum=3)
        self.pad_token_id = whole_number("pad_token_id", self.pad_token_id, minimum=0)


class HBert(FileBuilder):
    """Pages in JSON Lines, one row each, stored without their padding."""

    BUILDER_CONFIG_CLASS = HBertConfig

    def _info(self) -> DatasetInfo:
        def per_leaf(dtype: str) -> Sequence:
            return Sequence(Sequence(Value(dtype)))

        def per_node(dtype: str) -> Sequence:
            return Sequence(Sequence(Value(dtype), length=self.config.max_node_len))

        features = Features(
            token_input_ids=per_leaf("int32"),
            inputs_type_idx=per_leaf("int8"),
            token_labels=per_leaf("int32"),
            node_input_ids=per_node("int32"),
            node_labels=per_node("int32"),
            waiting_mask=per_node("int8"),
            token_layer_index=Sequence(Value("int32")),
            node_layer_index=Sequence(Value("int32")),
            seq_num=Sequence(Value("int32")),
            node_num=Sequence(Value("int32")),
            position=Sequence(Sequence(Value("int32"))),
        )
        return DatasetInfo(features=features)

    def tables(self, shard: Shard, counts: Counter[str]) -> Iterator[pa.Table]:
        config = self.config
        for rows in read_flat_rows(shard, config.max_seq_len, config.max_node_len, config.pad_token_id):
            counts["read"] += len(rows)
            yield to_table(rows, config.max_node_len)
