"""The model is trained on what was meant: the rows' own labels, examples kept apart, classes as integers."""

import gc
import pickle
import random
import weakref

import numpy as np
import pytest
import torch
from datasets import Dataset
from torch.utils.data import DataLoader

import padloom
from collators import ArticleCollator, LeftToRightCollator, SentenceCollator
from padloom.lightning import DataModule
from tests.families import tiny_model
from tests.flash import with_flash
from tests.helpers import jsonl, sample, sentences

ROWS = {"input_ids": [[5, 6, 7, 8], [9, 10, 11]], "labels": [[-100, -100, 7, 8], [9, -100, 11]]}


def batches_of(dataset, collator):
    """Through the fast fetch, and as plain rows."""
    return next(iter(DataLoader(padloom.with_fast_fetch(dataset), 8, collate_fn=collator))), collator(list(dataset))


@pytest.mark.parametrize("kind", [ArticleCollator, LeftToRightCollator])
def test_causal_collators_keep_the_rows_own_labels(kind):
    for batch in batches_of(Dataset.from_dict(ROWS), kind("bytes")):
        assert batch["labels"].tolist() == [[-100, -100, 7, 8], [-100, -100, 11, -100]]
    with pytest.raises(ValueError, match="labels and input_ids differ in length"):
        kind("bytes")([{"input_ids": [1, 2], "labels": [2]}])


@pytest.mark.parametrize(
    "route", [lambda ds: ds, Dataset.to_iterable_dataset, lambda ds: ds.to_iterable_dataset().map(lambda row: row)]
)
def test_pack_carries_labels(route):
    rows = list(padloom.pack(route(Dataset.from_dict(ROWS)), 8))
    batch = ArticleCollator("bytes", packed=True, model=tiny_model("gpt2"))(rows)
    assert batch["input_ids"].tolist() == [[5, 6, 7, 8, 9, 10, 11]]
    assert batch["labels"].tolist() == [[-100, -100, 7, 8, -100, -100, 11]]


def test_what_cannot_carry_labels_refuses_them():
    with pytest.raises(ValueError, match="cannot keep these rows' own labels"):
        padloom.Lanes(Dataset.from_dict(ROWS), 1, separator="")
    with pytest.raises(ValueError, match="labels must hold an integer for each token"):
        padloom.pack(Dataset.from_dict(ROWS | {"labels": [[1], [2]]}), 8)
    for rows in (Dataset.from_dict(ROWS), Dataset.from_dict(ROWS).take(1)):
        with pytest.raises(ValueError, match="a label for each token"):
            batches_of(rows, SentenceCollator("bytes"))


@pytest.mark.parametrize("kind", [ArticleCollator, LeftToRightCollator, SentenceCollator])
def test_packed_rows_are_refused_by_other_collators(kind):
    with pytest.raises(ValueError, match=r"These rows are packed.*packed=True, model=model"):
        kind("bytes")(list(padloom.pack(Dataset.from_dict({"input_ids": ROWS["input_ids"]}), 8)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["lfm2", "qwen3_next", "bloom", "mpt", "mamba"])
def test_a_model_that_lets_examples_see_each_other_is_refused(family, dtype):
    model = tiny_model(family, initializer_range=0.02).to(dtype)
    with pytest.raises(ValueError, match=r"not safe with this .*see each other.*unpacked rows"):
        ArticleCollator("bytes", packed=True, model=model)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["gpt2", "llama", "mistral", "mixtral", "opt"])
def test_the_trial_passes_a_sound_model_and_leaves_no_trace(family, dtype):
    model = tiny_model(family).to(dtype).train()

    def state():
        weights = [(value.sum().item(), value.grad, value.requires_grad) for value in model.parameters()]
        return random.getstate(), torch.get_rng_state().tolist(), [m.training for m in model.modules()], weights

    before = state()
    collator = ArticleCollator("bytes", packed=True, model=model)
    assert state() == before and pickle.loads(pickle.dumps(collator)).packed
    reference, model = weakref.ref(model), None
    gc.collect()
    assert reference() is None


def test_a_model_that_ignores_positions_is_refused():
    model = tiny_model("gpt2")
    model.transformer.wpe.register_forward_pre_hook(lambda _, args: torch.arange(args[0].shape[1])[None])
    with pytest.raises(ValueError, match="depends on where in the row"):
        ArticleCollator("bytes", packed=True, model=model)


def test_loaders_and_lightning_need_the_model_for_packed_rows():
    packed = padloom.pack(sample("articles"), 512)
    padloom.export(packed, "packed")

    def from_lightning(**options):
        data = DataModule("packed", **options)
        data.setup()
        return data.train_dataloader()

    for loader_of in (lambda **options: padloom.make_loaders(packed, 2, **options)["train"], from_lightning):
        with pytest.raises(ValueError, match="Packed rows need model="):
            loader_of()
        with pytest.raises(ValueError, match="see each other"):
            loader_of(model=tiny_model("bloom"))
        assert next(iter(loader_of(model=tiny_model("llama"))))["use_cache"] is False


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_several_packed_rows_stay_apart_under_flash_attention(family, monkeypatch):
    examples = [[*range(10, 17)], [*range(20, 25)], [*range(30, 36)], [*range(40, 44)]]
    plain, model = tiny_model(family), with_flash(tiny_model(family), monkeypatch)
    rows = list(padloom.pack(Dataset.from_dict({"input_ids": examples}), 12))
    batch = ArticleCollator("bytes", packed=True, model=model, pad_to_multiple_of=8)(rows)
    logits = model(**batch).logits
    assert len(logits) == 2
    for ids in examples:
        row, start = (batch["input_ids"] == ids[0]).nonzero()[0]
        expected = plain(torch.tensor([ids])).logits[0]
        torch.testing.assert_close(logits[row, start : start + len(ids)], expected, atol=1e-4, rtol=0)


def test_a_kept_column_never_stands_in_for_the_labels():
    content = jsonl([{"sentence": "a", "label": 1, "label_ids": 7}, {"sentence": "b", "label": 0, "label_ids": 8}])
    rows = sentences("a.jsonl", content, tokenizer="bytes", keep_columns=["label_ids"])
    for batch in batches_of(rows, SentenceCollator("bytes")):
        assert batch["labels"].tolist() == [1, 0]
    assert "labels" not in SentenceCollator("bytes")(list(rows.remove_columns("label")))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("format_type", [None, "numpy", "torch"])
def test_null_classes_are_minus_100_in_every_format(format_type, streaming):
    content = "sentence,label\na,1\nb,\nc,\nd,\ne,0\n"
    rows = sentences("a.csv", content, tokenizer="bytes", unlabelled="keep", streaming=streaming)
    rows, collator = rows.with_format(format_type), SentenceCollator("bytes")
    for collate in (collator, lambda rows: collator(list(rows))):
        labels = [batch["labels"] for batch in DataLoader(rows, 2, collate_fn=collate)]
        assert [part.tolist() for part in labels] == [[1, -100], [-100, -100], [0]]
        assert {part.dtype for part in labels} == {torch.int64}
    if format_type:
        assert np.asarray(next(rows.iter(5))["label"]).tolist() == [1, -100, -100, -100, 0]


def test_null_classes_of_a_stock_dataset_and_null_floats_of_a_stream():
    rows = Dataset.from_dict({"input_ids": [[1], [2]], "label": [1, None]}).with_format("torch")
    assert SentenceCollator("bytes")([rows[0], rows[1]])["labels"].tolist() == [1, -100]
    stream = sentences("a.csv", "sentence,label\na,0.5\nb,\n", tokenizer="bytes", unlabelled="keep", streaming=True)
    _, second = DataLoader(stream, 1, collate_fn=SentenceCollator("bytes"))
    assert second["labels"].isnan().all()
