import os
import subprocess
import sys
from functools import cache
from itertools import pairwise

import pytest
import torch
from torch.utils.data import DataLoader
from transformers import set_seed

from collators import HBertCollator
from padloom import load_dataset, load_tokenizer
from tests.helpers import ROOT, assert_same_batch, jsonl, write
from tests.plain_hbert import expected_batch, random_row

PAIRS = [("token_input_ids", "token_labels"), ("node_input_ids", "node_labels")]
tokenizer_named = cache(load_tokenizer)


def load(rows):
    return load_dataset("hbert", data_files=write("rows.jsonl", jsonl(rows)), split="train")


@pytest.fixture
def rows():
    return [random_row(seed, labelled=False) for seed in range(80)]


def test_masks_take_their_share_80_10_10_and_nothing_else(rows, bert):
    set_seed(0)
    batch, clean = HBertCollator(bert)(load(rows).__getitems__(range(80))), expected_batch(rows)
    for ids, labels in PAIRS:
        chosen = batch[labels] != -100
        assert torch.equal(torch.where(chosen, batch[labels], batch[ids]), clean[ids])
        assert chosen.any() and not chosen[..., 0].any()
    assert (batch["node_labels"][..., 2:] == -100).all()
    assert (batch["node_labels"][clean["node_layer_index"] == 0] == -100).all()
    chosen = batch["token_labels"] != -100
    assert not chosen[clean["attention_mask"] == 0].any()
    assert chosen.sum() / clean["attention_mask"][..., 1:].sum() == pytest.approx(0.15, abs=0.01)
    shown, original = batch["token_input_ids"][chosen], clean["token_input_ids"][chosen]
    assert (shown == bert.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.02)
    assert (shown == original).float().mean() == pytest.approx(0.1, abs=0.02)
    assert set(shown.tolist()) & set(bert.all_special_ids) == {bert.mask_token_id}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
)
@pytest.mark.parametrize(
    "text",
    [
        "an unpronounceable hippopotamus outmanoeuvred the ombudsman",
        "שלום עולם, זהו משפט לדוגמה בעברית.",
        "今天天气很好，我们去公园散步吧。Tokyo2020年",
        "नमस्ते दुनिया, मुझे हिन्दी में लिखना अच्छा लगता है।",
        "don't re-enter (3.14%)!!  naïve\n\n café's 𓀀x𓀀 ½",
    ],
)
def test_words_are_masked_whole(name, text):
    tokenizer = tokenizer_named(name)
    encoded = tokenizer(text)
    ids, words = encoded["input_ids"][:-1], encoded.word_ids()[:-1]
    row = load([random_row(0, layers=1)])[0]
    row |= {"token_input_ids": [ids], "inputs_type_idx": [[0] * len(ids)], "token_labels": [[-100] * len(ids)]}
    chosen = HBertCollator(tokenizer, padding=True, mlm_probability=0.3)([row] * 200)["token_labels"][:, 0] != -100
    known = [place for place in range(1, len(ids)) if ids[place] != tokenizer.unk_token_id]
    pairs = list(pairwise(known))
    assert [torch.equal(chosen[:, a], chosen[:, b]) for a, b in pairs] == [words[a] == words[b] for a, b in pairs]


def test_every_row_gets_a_target(rows, bert):
    batch = HBertCollator(bert, mlm_probability=0)(list(load(rows)))
    targets = sum((batch[labels] != -100).sum((1, 2)) for _, labels in PAIRS)
    assert (targets >= 1).all() and targets.float().mean() < 2


def test_stored_masks_stay_beside_fresh_ones(bert):
    rows = [random_row(1), random_row(2, labelled=False)]
    batch, clean = HBertCollator(bert)(load(rows).__getitems__([0, 1])), expected_batch(rows)
    assert_same_batch({key: value[0] for key, value in batch.items()}, {key: value[0] for key, value in clean.items()})
    assert any((batch[labels][1] != -100).any() for _, labels in PAIRS)


def targets_of(batch, index=0):
    return tuple(batch["token_labels"][index].ne(-100).nonzero().flatten().tolist())


def test_with_a_seed_the_row_alone_decides(rows, bert):
    dataset = load(rows)
    collator = HBertCollator(bert, seed=5)
    alone, among = collator([dataset[7]]), collator(dataset.__getitems__([3, 7, 20]))
    for key in (key for pair in PAIRS for key in pair):
        assert torch.equal(among[key][1, : alone[key].shape[1]], alone[key][0])
    assert targets_of(HBertCollator(bert, seed=6)([dataset[7]])) != targets_of(alone)


@pytest.mark.parametrize("loader", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_masks_differ_in_each_batch_worker_and_epoch(rows, bert, loader):
    batches = DataLoader(load([rows[7]] * 4), 1, collate_fn=HBertCollator(bert), **loader)
    assert len({targets_of(batch) for _ in range(2) for batch in batches}) == 8


@pytest.mark.slow
def test_set_seed_repeats_masks_but_not_across_ranks():
    program = (
        "from transformers import set_seed; from collators.masking import fresh_draws\n"
        "for _ in range(2): set_seed(0); print(fresh_draws(2).tolist())"
    )
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", program], env=os.environ | {"RANK": rank}, cwd=ROOT, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    (first, again), (other, _) = (run.communicate()[0].splitlines() for run in runs)
    assert first == again != other


def test_a_tokenizer_that_cannot_mask_these_rows_is_refused(rows, gpt2, tiny):
    features = list(load(rows[:2]))
    with pytest.raises(ValueError, match=r"mask token.*mlm=False"):
        HBertCollator(gpt2)(features)
    with pytest.raises(ValueError, match="the tokenizer has only"):
        HBertCollator(tiny)(features)
