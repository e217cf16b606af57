import copy
import json
import pickle
import random

import datasets
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, Subset
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments, default_data_collator
from transformers.trainer_utils import RemoveColumnsCollator

import padloom
from collators import SentenceCollator
from collators.columns import DictColumns
from padloom.fetch.columns import ArrowColumns
from tests.families import tiny_model
from tests.helpers import assert_same_batch, jsonl, sentences


@pytest.fixture
def dataset(tiny):
    records = [{"sentence": "good lamp " * (number % 7), "label": number % 3} for number in range(40)]
    return sentences("data.jsonl", jsonl(records), tokenizer=tiny)


def stock(tokenizer, rows):
    return DataCollatorWithPadding(tokenizer)([{k: v for k, v in row.items() if k != "sentence"} for row in rows])


STEPS = {
    "select": lambda ds: ds.select([9, 3, 3, 30, 1]),
    "take and skip": lambda ds: ds.skip(5).take(20),
    "shuffle": lambda ds: ds.shuffle(seed=0).shard(2, 1),
    "sort": lambda ds: ds.sort("label").flatten_indices(writer_batch_size=3),
    "filter": lambda ds: ds.filter(lambda row: row["label"] != 1),
    "map": lambda ds: ds.map(lambda row: {"input_ids": row["input_ids"][::-1]}, writer_batch_size=4),
    "map in two": lambda ds: ds.map(lambda row: {"label": 2 - row["label"]}, num_proc=2),
    "split": lambda ds: ds.train_test_split(0.5, seed=0).shuffle(seed=1)["test"],
    "removal": lambda ds: ds.remove_columns("sentence"),
    "cast": lambda ds: ds.cast_column("label", datasets.Value("float32")),
    "pickle": lambda ds: pickle.loads(pickle.dumps(ds)),
    "joined": lambda ds: datasets.concatenate_datasets([ds.skip(33), ds.shuffle(seed=2)]),
    "some columns": lambda ds: ds.with_format("numpy", columns=["input_ids", "label"]),
}


@pytest.mark.parametrize("step", STEPS)
def test_the_fetch_survives_and_makes_no_row(dataset, tiny, step):
    dataset.__getitems__([0])
    derived = STEPS[step](dataset)
    keys = random.Random(0).choices(range(len(derived)), k=12)
    rows = derived.__getitems__(keys)
    batch = SentenceCollator(tiny)(rows)
    assert rows.unread_columns is not None
    assert_same_batch(batch, stock(tiny, [derived[key] for key in keys]))


class OnlyFast(SentenceCollator):
    def collate(self, columns):
        assert isinstance(columns, ArrowColumns)
        return super().collate(columns)


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_take_the_fast_fetch(dataset, tiny, context):
    dataset.__getitems__([0])
    first, second = DataLoader(dataset, 20, collate_fn=OnlyFast(tiny), num_workers=1, multiprocessing_context=context)
    assert_same_batch(first, stock(tiny, dataset.take(20)))
    assert_same_batch(second, stock(tiny, dataset.skip(20)))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_trainer_takes_the_fast_fetch(dataset, tiny, workers):
    def trainer(rows):
        arguments = TrainingArguments("out", num_train_epochs=1, dataloader_num_workers=workers, save_strategy="no")
        return Trainer(tiny_model("bert", "SequenceClassification", num_labels=3), arguments, OnlyFast(tiny), rows)

    assert trainer(dataset).train().global_step == 5
    assert len(trainer(dataset).predict(dataset).predictions) == 40
    with pytest.raises(AssertionError):
        trainer(datasets.Dataset(dataset.data)).train()


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [10**6, -3, 1])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_damaged_offset_reads_no_other_memory(wrong, depth):
    offsets = np.array([0, 2, 3, 5, 6], np.int32)
    column = pa.ListArray.from_arrays(pa.array(offsets), pa.array(range(6)))
    column = pa.ListArray.from_arrays([0, 1, 2, 3, 4], column) if depth == 2 else column
    dataset = padloom.with_fast_fetch(datasets.Dataset(pa.table({"x": column})))
    assert dataset.__getitems__([1, 2]).unread_columns.ragged("x", depth).values.tolist() == [2, 3, 4]
    offsets[2] = wrong
    for row in (1, 2) if wrong != 1 else (1,):
        with pytest.raises(IndexError, match="outside its buffer"):
            dataset.__getitems__([row]).unread_columns.ragged("x", depth)


def test_the_data_stays_memory_mapped(tiny):
    dataset = sentences("big.csv", "sentence,label\n" + f"{'good lamp ' * 40},1\n" * 20_000, tokenizer=tiny)
    before = pa.total_allocated_bytes()
    SentenceCollator(tiny)(dataset.__getitems__([0, 19_999]))
    assert dataset.data.nbytes > 10_000_000
    assert pa.total_allocated_bytes() - before < 100_000
    assert len(pickle.dumps(dataset)) < 20_000


def swap(rows):
    rows[0], rows[1] = rows[1], rows[0]


EDITS = {
    "assign": lambda rows: rows[1].update(label=9),
    "in place": lambda rows: [row["input_ids"].reverse() for row in rows],
    "delete": lambda rows: [row.pop("label") for row in rows],
    "swap": swap,
    "pop": lambda rows: rows.pop(),
    "reverse": lambda rows: rows.reverse(),
    "sort": lambda rows: rows.sort(key=lambda row: -row["label"]),
    "append": lambda rows: rows.append({"input_ids": [3], "token_type_ids": [1], "label": 5}),
    "through a copy": lambda rows: copy.copy(rows)[0].update(label=9),
    "through a sum": lambda rows: sum([rows], [])[2].update(label=9),  # noqa: RUF017
    "repeat": lambda rows: rows.__imul__(2),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_row_is_collated_as_edited(dataset, tiny, edit):
    rows, plain = dataset.__getitems__([1, 2, 3]), [dataset[key] for key in (1, 2, 3)]
    EDITS[edit](rows)
    EDITS[edit](plain)
    assert_same_batch(SentenceCollator(tiny)(rows), stock(tiny, plain))


def test_the_rows_are_a_list_of_dicts_to_all_other_code(dataset):
    plain = [dataset[0], dataset[5]]

    def extended(rows):
        target = alias = []
        target += rows
        return alias

    for use in (list, json.dumps, repr, extended, lambda rows: pickle.loads(pickle.dumps(rows)), lambda rows: [*rows]):
        assert use(dataset.__getitems__([0, 5])) == use(plain)
    assert plain == dataset.__getitems__([0, 5])
    assert dataset.__getitems__([0]) + dataset.__getitems__([5]) == plain


def test_stock_collators(dataset, tiny):
    expected = stock(tiny, dataset.take(8))
    removing = RemoveColumnsCollator(DataCollatorWithPadding(tiny), ["input_ids", "token_type_ids", "label"])
    assert_same_batch(next(iter(DataLoader(Subset(dataset, range(8)), 8, collate_fn=removing))), expected)
    labels = dataset.select_columns("label")
    assert torch.equal(next(iter(DataLoader(labels, 8)))["label"], expected["labels"])
    assert torch.equal(default_data_collator(labels.__getitems__(range(8)))["labels"], expected["labels"])


def test_transforms_and_formats_are_honoured(dataset, tiny):
    collator = SentenceCollator(tiny)
    early = dataset.__getitems__([1])
    dataset.set_transform(lambda rows: {"input_ids": [[42]] * len(rows["label"])})
    assert collator(dataset.__getitems__([1]))["input_ids"].tolist() == [[42]]
    assert early[0]["sentence"] == "good lamp "
    dataset.set_format("torch", columns=["input_ids"])
    assert set(collator(dataset.__getitems__([1]))) == {"input_ids", "attention_mask"}
    assert isinstance(dataset.__getitems__([1])[0]["input_ids"], torch.Tensor)


def test_keys_behave_as_on_any_dataset(dataset):
    assert dataset.__getitems__([-1]) == [dataset[39]]
    with pytest.raises(IndexError):
        dataset.__getitems__([40])


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.int8()),
        pa.large_list(pa.uint16()),
        pa.list_(pa.float32(), 3),
        pa.list_(pa.list_(pa.int64())),
        pa.large_list(pa.list_(pa.float64(), 2)),
        pa.list_(pa.list_(pa.int32()), 2),
        pa.list_(pa.list_(pa.list_(pa.int32()))),
        pa.list_(pa.bool_()),
    ],
    ids=str,
)
@pytest.mark.parametrize("longest", [1, 4, 600])
def test_buffers_agree_with_python_on_any_nesting_slicing_and_chunking(kind, longest):
    rng = random.Random(1)

    def value(kind, most):
        if not pa.types.is_nested(kind):
            return rng.random() < 0.5 if kind == pa.bool_() else rng.randrange(100)
        return [value(kind.value_type, min(most, 4)) for _ in range(getattr(kind, "list_size", rng.randrange(most)))]

    chunks = [pa.array([value(kind, longest) for _ in range(size)], kind)[2:] for size in (9, 2, 3, 14)]
    dataset = padloom.with_fast_fetch(datasets.Dataset(pa.table({"x": pa.chunked_array(chunks)})))
    keys = rng.choices(range(len(dataset)), k=30)
    depth = str(kind).count("list<")
    fast = dataset.__getitems__(keys).unread_columns.ragged("x", depth)
    plain = DictColumns([dataset[key] for key in keys]).ragged("x", depth)
    assert fast.values.tolist() == plain.values.tolist()
    assert [level.tolist() for level in fast.lengths] == [level.tolist() for level in plain.lengths]


def test_a_null_among_ids_is_refused(tiny):
    dataset = padloom.with_fast_fetch(datasets.Dataset.from_dict({"input_ids": [[1, None], [2]]}))
    with pytest.raises(ValueError, match="no null"):
        SentenceCollator(tiny)(dataset.__getitems__([0, 1]))
