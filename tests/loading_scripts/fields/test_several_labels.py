import json
import random

import datasets
import pytest

import padloom
from loading_scripts.fields.labels.lists import LabelLists
from tests.helpers import jsonl, parquet, refusal, sentences, three_ways, write

TAGS = [["joy", "fear"], [], ["anger"], ["joy"]]
VECTORS = [[0, 1, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1]]
NAMES = ["anger", "fear", "joy"]


def records(labels):
    return [{"text": f"text {number}", "label": label} for number, label in enumerate(labels)]


def cells(labels):
    return "text\tlabel\n" + "".join(f"text {number}\t{label}\n" for number, label in enumerate(labels))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", jsonl(records(TAGS)), {}),
        ("a.jsonl", jsonl(records([*TAGS[:3], "joy"])), {}),
        ("a.parquet", parquet(records(TAGS)), {}),
        ("a.jsonl", jsonl(records([[2, 1], [], [0], [2]])), {"label_names": NAMES}),
        ("a.jsonl", jsonl(records(VECTORS)), {"label_names": NAMES}),
        ("a.tsv", cells(map(" | ".join, TAGS)), {"label_separator": "|"}),
        ("a.tsv", cells(TAGS), {"label_separator": ","}),
        (
            "a.tsv",
            cells("\t".join(map(str, row)) for row in VECTORS).replace("label", "\t".join(NAMES)),
            {"label_key": NAMES},
        ),
    ],
    ids=range(8),
)
def test_every_spelling_gives_the_same_vectors_and_names(name, content, options):
    assert [
        row["label"] for row in three_ways("sentence", data_files=write(name, content), **options)["train"]
    ] == VECTORS
    padloom.export(padloom.load_dataset("sentence", data_files=name, **options), "out")
    rows = padloom.load_dataset("out")
    assert padloom.label_options(rows) == {
        "num_labels": 3,
        "id2label": dict(enumerate(NAMES)),
        "label2id": {"anger": 0, "fear": 1, "joy": 2},
        "problem_type": "multi_label_classification",
    }
    found = padloom.inspect(rows, tokenizer="bytes")
    assert found.splits["train"].labels == {"joy": 2, "anger": 1, "fear": 1}


def test_fasttext_is_multi_label_only_if_a_line_has_two():
    assert list(sentences("a.txt", "__label__b x\n__label__a y\n")["label"]) == [1, 0]
    assert list(sentences("a.txt", "__label__b x\n__label__a __label__b y\n")["label"]) == [[0, 1], [1, 1]]


def test_lists_of_numbers_are_a_regression():
    rows = sentences("a.jsonl", jsonl(records([[0.5, 2], [1, 3]])))
    assert (list(rows["label"]), padloom.label_options(rows)["problem_type"]) == ([[0.5, 2], [1, 3]], "regression")
    assert "their lengths are [1, 2]" in refusal(sentences, "a.jsonl", jsonl(records([[0.5, 2], [1]])))


def test_nulls():
    write("d/train.jsonl", jsonl(records([*TAGS, None])))
    write("d/test.jsonl", jsonl(records([None, []])))
    assert "d/train.jsonl:5: this record of the train split has no label" in refusal(
        padloom.load_dataset, "sentence", data_dir="d"
    )
    found = three_ways("sentence", data_dir="d", unlabelled="drop")
    assert ([row["label"] for row in found["train"]], list(found["test"][0])) == (VECTORS, ["sentence"])


def test_errors_lead_to_the_separator_and_name_the_line():
    assert 'label_separator=";"' in refusal(sentences, "a.tsv", cells(["a", "b", "a;b"]))
    assert "a.tsv:4: the label 'c' is not among" in refusal(
        sentences, "a.tsv", cells(["a", "b", "a;c"]), label_separator=";", label_names=["a", "b"]
    )


def test_vectors_of_other_labels_are_not_joined():
    parts = [sentences("a.jsonl", jsonl(records([tags]))) for tags in (["a", "b"], ["c", "d"])]
    with pytest.raises(ValueError, match="same label positions"):
        datasets.concatenate_datasets(parts)


@pytest.mark.parametrize("options", [{}, {"label_separator": ","}, {"num_proc": 2}])
def test_a_class_that_the_hold_out_takes_is_reported(options):
    def load(labels):
        return padloom.load_dataset("sentence", data_files=write("a.tsv", cells(labels)), split_ratios="1/1", **options)

    labels = ["a", "b"] * 20
    splits = load(labels)
    assert padloom.report(splits).notes == []
    labels[int(splits["validation"][0]["sentence"].split()[1])] = "rare"
    assert "The hold-out takes all records of 'rare'" in padloom.report(load(labels)).notes[0]


def test_lists_of_numbers_that_hold_none():
    options = {"data_files": write("a.csv", "text,label\na,\n"), "label_separator": ",", "label_type": "float"}
    assert "hold no number" in refusal(padloom.load_dataset, "sentence", **options)


@pytest.mark.parametrize("seed", range(40))
def test_lists_that_arrow_splits_are_those_that_python_would(seed, monkeypatch):
    rng = random.Random(seed)
    names = rng.choice([["joy", "bad luck", "é(x)", "it's", "\u2003fear"], ["joy", "a b"], ["0", "1"], ["3", "0", "7"]])
    spell = rng.choice([",".join, " , ".join, str, json.dumps, lambda items: ",".join(items) + ","])
    sizes = rng.choice([[2], [0, 1, 3]])
    content = cells(spell(rng.choices(names, k=rng.choice(sizes))) for _ in range(rng.choice([3, 30])))

    def outcome():
        try:
            return sentences("a.tsv", content, label_separator=",", download_mode="force_redownload").to_list()
        except padloom.FormatError as error:
            return str(error)

    fast = outcome()
    monkeypatch.setattr(LabelLists, "_regular_lists", lambda *_: None)
    assert fast == outcome()


@pytest.mark.parametrize("content", ["", "text,label\n"])
def test_a_file_without_records_is_refused_for_that(content):
    assert refusal(sentences, "a.csv", content, label_separator=",").startswith("There are no rows")
