import copy
import json

import pytest
from torch.utils.data import DataLoader

from collators import HBertCollator
from padloom import load_dataset
from tests.helpers import assert_same_batch, in_batches, jsonl, write
from tests.plain_hbert import expected_batch, random_row


@pytest.fixture(params=["random", "pages.jsonl", "train_corpus"])
def source(request):
    """A file, its rows, and whether they carry labels."""
    if request.param == "random":
        rows = [random_row(seed, layers=1 + seed % 6) for seed in range(30)]
        return write("rows", jsonl(rows)), rows, True
    path = request.getfixturevalue("real") / "hbert_rows" / request.param
    return path, [json.loads(line) for line in path.read_text().splitlines()], request.param == "pages.jsonl"


def numbered(dataset):
    return dataset.add_column("number", list(range(len(dataset))))


ROUTES = {
    "as loaded": numbered,
    "select": lambda ds: numbered(ds).select([*range(len(ds) - 1, -1, -2), 0]),
    "slice": lambda ds: numbered(ds).select(range(len(ds) // 2, len(ds))),
    "shuffle": lambda ds: numbered(ds).shuffle(seed=1),
    "filter": lambda ds: numbered(ds).filter(lambda row: row["number"] % 3 != 1),
    "map": lambda ds: ds.map(lambda row, index: {"number": index}, with_indices=True, writer_batch_size=7),
    "numpy": lambda ds: numbered(ds).with_format("numpy"),
    "torch": lambda ds: numbered(ds).with_format("torch"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_batches_equal_the_plain_implementation(source, route, bert):
    path, rows, labelled = source
    dataset = ROUTES[route](load_dataset("hbert", data_files=path, split="train"))
    wanted = in_batches([rows[int(row["number"])] for row in dataset], 8)
    collator = HBertCollator(bert, mlm=labelled)
    fast = DataLoader(dataset, 8, collate_fn=collator)
    for batch, dicts, flat in zip(fast, in_batches(list(dataset), 8), wanted, strict=True):
        assert_same_batch(batch, expected_batch(flat))
        assert_same_batch(collator(dicts), expected_batch(flat))
    assert dataset.__getitems__([0]).unread_columns


@pytest.mark.parametrize(
    ("loading", "workers"),
    [({}, 2), ({"streaming": True}, 0), ({"num_proc": 2}, 0)],
    ids=["workers", "stream", "num_proc"],
)
def test_processes_and_streams_give_the_same_batches(source, loading, workers, bert):
    path, rows, labelled = source
    dataset = load_dataset("hbert", data_files=path, split="train", **loading)
    loader = DataLoader(dataset, 8, collate_fn=HBertCollator(bert, mlm=labelled), num_workers=workers)
    for batch, flat in zip(loader, in_batches(rows, 8), strict=True):
        assert_same_batch(batch, expected_batch(flat))


def load(rows, **options):
    return load_dataset("hbert", data_files=write("rows.jsonl", jsonl(rows)), split="train", **options)


def test_other_sizes_and_pad_id(roberta):
    rows = [random_row(seed, seq_len=16, node_len=6, pad=1) for seed in range(5)]
    dataset = load(rows, max_seq_len=16, max_node_len=6, pad_token_id=1)
    batch = HBertCollator(roberta, max_length=16)(dataset.__getitems__(range(5)))
    assert_same_batch(batch, expected_batch(rows, 16, 6, pad=1))


def test_a_batch_without_nodes(bert):
    rows = [random_row(seed, layers=1) for seed in range(2)]
    dataset = load(rows)
    for features in (dataset.__getitems__([0, 1]), list(dataset)):
        batch = HBertCollator(bert)(features)
        assert batch["node_input_ids"].shape == (2, 0, 10)
        assert_same_batch(batch, expected_batch(rows))


def test_a_leaf_is_stored_up_to_its_last_id_type_or_label():
    row = random_row(0, layers=1, seq_len=6) | {
        "text_tokens_idx": [101, 0, 7, 0, 0, 0],
        "inputs_type_idx": [0, 0, 0, 2, 0, 0],
        "text_labels": [-100, -100, -100, -100, 0, -100],
    }
    stored = load([row], max_seq_len=6)[0]
    assert stored["token_input_ids"] == [[101, 0, 7, 0, 0]]
    assert stored["inputs_type_idx"] == [[0, 0, 0, 2, 0]]
    assert stored["token_labels"] == [[-100, -100, -100, -100, 0]]


def test_padding_options_act_on_the_token_axis(bert):
    rows = [random_row(seed, seq_len=13) for seed in range(4)]
    features = list(load(rows, max_seq_len=13))
    assert_same_batch(HBertCollator(bert, padding=True)(features), expected_batch(rows, 13))
    assert HBertCollator(bert, padding=True, pad_to_multiple_of=8)(features)["attention_mask"].shape[2] == 16
    with pytest.raises(ValueError, match="length of 13, more than max_length=12"):
        HBertCollator(bert, max_length=12)(features)


def test_rows_are_left_unchanged(bert):
    features = list(load([random_row(seed, labelled=False) for seed in range(3)]))
    before = copy.deepcopy(features)
    HBertCollator(bert)(features)
    assert features == before


def test_a_dropped_column_names_the_trainer_option(bert):
    dataset = load([random_row(0)]).remove_columns("position")
    with pytest.raises(ValueError, match=r"no 'position'.*remove_unused_columns=False"):
        HBertCollator(bert)(dataset.__getitems__([0]))
