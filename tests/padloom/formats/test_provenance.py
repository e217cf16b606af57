"""What a dataset knows of its sources stays true, and the tools take datasets that know nothing."""

import copy
import pickle
from pathlib import Path

import datasets
import pytest

import padloom
from padloom.demo import SAMPLES
from tests.helpers import jsonl, rows_of, sample, write

JOINS = [datasets.concatenate_datasets, datasets.interleave_datasets]


def load(split, tokenizer, **options):
    files = SAMPLES / f"sentence/{split}.csv"
    return padloom.load_dataset("sentence", data_files=files, tokenizer=tokenizer, split="train", **options)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("join", JOINS)
def test_a_join_lists_its_sources_and_keeps_a_shared_tokenizer(join, streaming, tiny):
    rows = join([load("train", tiny, streaming=streaming), load("dev", tiny, max_length=9, streaming=streaming)])
    rows = pickle.loads(pickle.dumps(rows))
    report = padloom.report(rows)
    assert [Path(source.splits["train"].files[0]).name for source in report.sources] == ["train.csv", "dev.csv"]
    assert (report.format, "max_length" in report.options) == ("sentence", False)
    padloom.export(rows, "out")
    again = padloom.load_dataset("out")
    assert padloom.tokenizer_of(again).get_vocab() == tiny.get_vocab()
    assert [source.options["max_length"] for source in padloom.report(again).sources][1] == 9
    assert str(SAMPLES) not in "".join(path.read_text() for path in Path("out").rglob("record.json"))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("join", JOINS)
def test_a_join_of_two_tokenizers_claims_neither(join, streaming, tiny, bert):
    rows = join([load("dev", tokenizer, streaming=streaming) for tokenizer in (tiny, bert)])
    with pytest.raises(ValueError, match="different tokenizers"):
        padloom.tokenizer_of(rows)
    with pytest.raises(ValueError, match="tokenizer="):
        padloom.export(rows, "out")


def test_a_join_with_other_rows_claims_no_tokenizer(tiny):
    ours = load("dev", tiny)
    theirs = datasets.Dataset.from_dict(ours[:3], ours.features)
    for parts in ([ours, theirs], [theirs, ours]):
        with pytest.raises(ValueError, match="Some of these rows"):
            padloom.tokenizer_of(datasets.concatenate_datasets(parts))
    assert type(datasets.concatenate_datasets([theirs, theirs])) is datasets.Dataset


@pytest.mark.parametrize("way", [{}, {"streaming": True}, {"joined": True}])
def test_new_ids_go_out_with_their_own_tokenizer(way, tiny, bert):
    rows = load("dev", tiny, streaming="streaming" in way)
    rows = datasets.concatenate_datasets([rows, load("train", tiny)]) if "joined" in way else rows
    features = datasets.Features({name: rows.features[name] for name in ("input_ids", "label")})
    gone = ["sentence", "token_type_ids"]
    rows = rows.map(lambda row: {"input_ids": bert.encode(row["sentence"])}, remove_columns=gone, features=features)
    with pytest.raises(ValueError, match="A map has given these rows new ids"):
        padloom.export(rows.shuffle(seed=0), "out")
    padloom.export(rows, "out", tokenizer=bert)
    assert len(padloom.tokenizer_of(padloom.load_dataset("out"))) == len(bert)


@pytest.mark.parametrize("streaming", [False, True])
def test_edits_of_the_same_ids_keep_the_tokenizer(streaming, tiny):
    rows = load("train", tiny, streaming=streaming).map(lambda row: {"label": 1 - row["label"]})
    rows = rows.map(lambda row: {"input_ids": [*row["input_ids"][:5], tiny.mask_token_id]}).filter(
        lambda row: row["label"]
    )
    for derived in (rows, copy.deepcopy(rows), padloom.pack(rows, 64)):
        assert padloom.tokenizer_of(derived).get_vocab() == tiny.get_vocab()


def test_splits_of_two_loads_are_exported_together(tiny):
    padloom.export({"train": load("train", tiny), "validation": load("dev", tiny)}, "out")
    assert len(padloom.tokenizer_of(padloom.load_dataset("out"))) == len(tiny)


OTHERS = {
    "texts": ([{"id": "a", "body": "x  y", "tags": ["p"]}, {"id": "b", "body": "x y", "tags": ["p"]}], "characters", 1),
    "words": ([{"tokens": ["a", "b"], "ner": [0, 1]}, {"tokens": None, "ner": [1]}], "items", 0),
    "numbers": ([{"x": 1.5, "at": {"n": 1}, "label": True}] * 2, None, 1),
    "ids": ([{"input_ids": [2, 5, 3], "labels": [1, 2, 3]}, {"input_ids": [2], "labels": [1]}], "tokens", 0),
    "no labels": ([{"text": "a", "label": None}], "characters", 0),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_any_dataset_is_inspected_and_exported(kind, tiny):
    records, unit, duplicates = OTHERS[kind]
    rows = padloom.load_dataset("json", data_files=write("a.jsonl", jsonl(records)))
    found = padloom.inspect(rows, tokenizer=tiny)
    assert (found.format, found.splits["train"].length_unit, found.duplicates["train"].count) == (
        None,
        unit,
        duplicates,
    )
    assert f"{len(records)} rows" in str(found) and "Nothing cut" not in found.to_html()
    padloom.export(rows, "out")
    assert rows_of(datasets.load_dataset("out")) == rows_of(padloom.load_dataset("out")) == {"train": records}


def test_a_folder_wins_over_a_format_of_its_name():
    padloom.export(built := sample("sentence"), "sentence")
    assert rows_of(padloom.load_dataset("sentence")) == rows_of(built)
    assert list(padloom.load_dataset("sentence", data_files=SAMPLES / "sentence/dev.csv")) == ["train"]
