import copy
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding

import collators
from collators import SentenceCollator
from tests.helpers import assert_same_batch, jsonl, sentences

TEXTS = ["a", "", "the quick brown fox jumps over it", "two words"]


def load(tokenizer, labels=(1, 0, 1, 2), **options):
    records = [{"sentence": text, "b": text[::-1], "label": label} for text, label in zip(TEXTS, labels, strict=True)]
    return sentences("data.jsonl", jsonl(records), tokenizer=tokenizer, **options)


def both_ways(collator, dataset):
    fast = collator(dataset.__getitems__(range(len(dataset))))
    assert_same_batch(collator(list(dataset)), fast)
    return fast


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["bert", "roberta"])
@pytest.mark.parametrize(
    "options",
    [{}, {"pad_to_multiple_of": 8}, {"padding": "max_length", "max_length": 40}, {"padding": "max_length"}],
    ids=str,
)
def test_batches_equal_the_tokenizers_own(name, side, options, request, monkeypatch):
    tokenizer = request.getfixturevalue(name)
    monkeypatch.setattr(tokenizer, "padding_side", side)
    expected = tokenizer(TEXTS, [text[::-1] for text in TEXTS], return_tensors="pt", **{"padding": True} | options)
    batch = both_ways(SentenceCollator(tokenizer, **options), load(tokenizer, text_pair_key="b"))
    assert_same_batch(batch, {**expected, "labels": torch.tensor([1, 0, 1, 2])})


def test_without_a_pad_token_eos_pads_and_a_real_eos_stays_unmasked(gpt2):
    eos = gpt2.eos_token_id
    batch = SentenceCollator(gpt2)([{"input_ids": [5, eos]}, {"input_ids": np.array([7])}, {"input_ids": []}])
    assert batch["input_ids"].tolist() == [[5, eos], [7, eos], [eos, eos]]
    assert batch["attention_mask"].tolist() == [[1, 1], [1, 0], [0, 0]]
    assert gpt2.pad_token is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ((1, None, 0, None), torch.tensor([1, -100, 0, -100])),
        ((0.5, None, 2, 1), torch.tensor([0.5, torch.nan, 2, 1])),
    ],
)
def test_null_labels(tiny, labels, expected):
    batch = both_ways(SentenceCollator(tiny), load(tiny, labels, unlabelled="keep"))
    assert_same_batch({"labels": batch["labels"]}, {"labels": expected})


def test_a_batch_of_only_nulls_still_has_labels(tiny):
    dataset = load(tiny, (1, None, 0, None), unlabelled="keep").select([1, 3])
    assert both_ways(SentenceCollator(tiny), dataset)["labels"].tolist() == [-100, -100]


def test_other_columns_stay_out_unless_kept(tiny):
    dataset = load(tiny, keep_columns=["b"]).shuffle(seed=0)
    assert set(both_ways(SentenceCollator(tiny), dataset)) == {
        "input_ids",
        "attention_mask",
        "token_type_ids",
        "labels",
    }
    assert both_ways(SentenceCollator(tiny, keep=("sentence",)), dataset)["sentence"] == list(dataset["sentence"])
    with pytest.raises(ValueError, match=r"no 'id'.*remove_unused_columns"):
        both_ways(SentenceCollator(tiny, keep=("id",)), dataset)


def test_a_stored_mask_and_a_renamed_label_are_honoured(tiny):
    dataset = load(tiny).map(lambda row: tiny(row["sentence"], padding="max_length", max_length=40))
    batch = both_ways(SentenceCollator(tiny), dataset.rename_column("label", "labels"))
    expected = tiny(TEXTS, padding="max_length", max_length=40, return_tensors="pt")
    assert_same_batch(batch, {**expected, "labels": torch.tensor([1, 0, 1, 2])})


def test_numpy_batches(tiny):
    batch = next(iter(DataLoader(load(tiny), 4, collate_fn=SentenceCollator(tiny, return_tensors="np"))))
    assert {(type(value), value.dtype.name) for value in batch.values()} == {(np.ndarray, "int64")}


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"max_length": 2}, [{"input_ids": [1, 2, 3]}], "length of 3, more than max_length=2"),
        ({"padding": False}, [{"input_ids": [1]}, {"input_ids": [1, 2]}], "padding=False needs equal lengths"),
        ({}, [{"input_ids": [1.5]}], "must hold integers"),
        ({}, [{"input_ids": [1, None]}], "no null"),
        ({}, [{"input_ids": [1]}, {"sentence": "a"}], "in every row"),
        ({}, [{"input_ids": [1, 2], "token_type_ids": [0]}], "differ in length"),
        ({}, [{"input_ids": [1], "label": "pos"}], "label must be a number"),
        ({}, [{"sentence": "a"}], "remove_unused_columns"),
        ({"padding": "max"}, [], "padding must be one of"),
        ({"return_tensors": "tf"}, [], "return_tensors must be one of"),
    ],
)
def test_refusals(tiny, options, rows, message):
    with pytest.raises(ValueError, match=message):
        SentenceCollator(tiny, **options)(rows)


def test_the_batch_shares_no_memory_with_its_rows(tiny):
    rows = [{"input_ids": torch.tensor([4, 5]), "label": torch.tensor(1)}]
    before = copy.deepcopy(rows)
    for tensor in SentenceCollator(tiny, padding=False)(rows).values():
        tensor.zero_()
    assert_same_batch(rows[0], before[0])


@pytest.mark.parametrize(
    "kind", [getattr(collators, name) for name in collators.__all__ if name not in ("Collator", "Layout")]
)
def test_collators_are_picklable_padding_collators(kind, tiny):
    collator = pickle.loads(pickle.dumps(kind(tiny, pad_to_multiple_of=4, keep=("id",))))
    assert isinstance(collator, DataCollatorWithPadding)
    assert (collator.pad_to_multiple_of, collator.keep, len(collator.tokenizer)) == (4, ("id",), len(tiny))
