"""Labels that would load as something else than was meant, and their ordinary neighbours that must still load."""

import csv
import json
import random

import datasets
import numpy as np
import pytest
from datasets import ClassLabel, Dataset, Features, Value

import padloom
from tests.helpers import delimited, jsonl, refusal, sentences, three_ways, write

NAMES = {"column_names": ["sentence", "label"]}


def table(labels, end="\n"):
    rows = [{"sentence": f"text {number}", "label": label} for number, label in enumerate(labels)]
    return delimited(rows).replace("\r\n", "\n").removesuffix("\n") + end


def names(content, name="a.csv", **options):
    return sentences(name, content, **options).features["label"].names


@pytest.mark.parametrize("streaming", [False, True])
def test_a_header_under_column_names(streaming):
    body = "a,pos\nb,neg\nc,pos\nd,neg\n"
    assert len(list(sentences("a.csv", "Sentence,Label\n" + body, streaming=streaming, **NAMES))) == 4
    for content in ("text,kind\n" + body, "text,kind\na,1\n", "text,category\na,pos\nb,neg\n"):
        message = refusal(sentences, "a.csv", content, streaming=streaming, **NAMES)
        assert message.startswith("a.csv:1: the label") and "looks like a header" in message and "text_key=" in message
    assert names("text,kind\n" + body, label_names=["pos", "neg", "kind"], **NAMES) == ["pos", "neg", "kind"]
    assert names(body, **NAMES) == names("a,pos\nb,neg\n", **NAMES) == ["neg", "pos"]
    assert len(sentences("a.csv", "a,0.25\nb,1\nc,1\n", **NAMES)) == 3


def test_the_same_header_in_each_file_and_under_split_ratios():
    for name in ("train", "test"):
        write(f"data/{name}.csv", "text,kind\na,pos\nb,neg\nc,pos\n")
    assert "header" in refusal(padloom.load_dataset, "sentence", data_dir="data", **NAMES)
    assert "header" in refusal(
        padloom.load_dataset, "sentiment", data_files="data/train.csv", split_ratios="0.5", **NAMES
    )


@pytest.mark.parametrize("mark", ["-", "?", "N/A", "n/a", "null", "NaN"])
def test_a_placeholder_among_words(mark):
    content = table(["yes", "no", mark, "yes"])
    message = refusal(sentences, "a.csv", content)
    assert message.startswith(f"a.csv:4: the label {mark!r}")
    assert f"missing_label={mark!r}" in message and "label_names=" in message
    assert list(sentences("a.csv", content, missing_label=mark, unlabelled="keep")["label"]) == [1, 0, None, 1]
    assert names(content, label_names=["no", "yes", mark]) == ["no", "yes", mark]


def test_several_placeholders_and_words_that_are_none():
    content = table(["yes", "no", "-", "?"])
    assert "missing_label=['-', '?']" in refusal(sentences, "a.csv", content)
    assert len(sentences("a.csv", content, missing_label=["-", "?"], unlabelled="drop")) == 2
    for labels in (["NA", "none", "unknown"], ["+", "-"], [",", ".", "?", "none"]):
        assert names(table(labels)) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["joy", "fear", "joy,fear", "fear,joy"],
        ["joy", "joy, fear", "fear"],
        ["joy|fear", "fear|joy"],
        ["[0, 2]", "[1]"],
        ["['a']", "['b']"],
        ["4", "27", "4,27"],
    ],
)
def test_labels_that_look_like_lists(labels):
    message = refusal(sentences, "a.csv", table(labels))
    assert message.startswith("a.csv:") and "look like lists" in message and 'label_type="class"' in message
    assert names(table(labels), label_names=labels) == labels


@pytest.mark.parametrize(
    "labels", [["Arts", "Arts, Culture"], ["(A)", "(B)"], ["(0, 10]", "(10, 20]"], ["[neg]", "[pos]"]]
)
def test_names_with_commas_or_brackets_are_classes(labels):
    assert names(table(labels * 2)) == labels


def test_a_class_for_each_row():
    swapped = "sentence,label\n" + "".join(f"{n % 2},this film is number {n // 3 * 2 + n % 2}\n" for n in range(40))
    for content in (swapped, table(range(30)), table(["it was a fine film", "what a bad day", "I liked this one"])):
        message = refusal(sentences, "a.csv", content)
        assert message.startswith("a.csv:2:") and "text_key= and label_key=" in message and "label_type=" in message
        assert len(sentences("a.csv", content, label_type="class")) == content.count("\n") - 1
    assert len(names(table([f"intent number {n // 2}" for n in range(80)]))) == 40


def class_file(path, order, labels, **more):
    features = Features(sentence=Value("string"), label=ClassLabel(names=order), kind=ClassLabel(names=order))
    columns = {"sentence": ["a"] * len(labels), "label": labels, "kind": labels}
    write(path, b"")
    Dataset.from_dict(columns, features=features).to_parquet(path)


@pytest.mark.parametrize("streaming", [False, True])
def test_parquet_classes_go_by_their_names(streaming):
    class_file("data/train.parquet", ["good", "bad", "unused"], ["bad", "good"])
    class_file("data/dev.parquet", ["bad", "good"], ["bad", "good", -1])
    class_file("data/test.parquet", ["bad", "good"], [-1, -1])
    splits = padloom.load_dataset("sentence", data_dir="data", keep_columns="kind", streaming=streaming)
    assert splits["train"].features["label"].names == splits["test"].features["kind"].names == ["good", "bad", "unused"]
    assert [row["label"] for row in splits["train"]] == [1, 0]
    assert [(row["label"], row["kind"]) for row in splits["validation"]] == [(1, 1), (0, 0), (None, -1)]
    assert "label" not in splits["test"].column_names


def test_parquet_classes_that_are_numbers_or_beside_a_csv():
    class_file("a.parquet", ["2", "1"], ["1", "2"])
    assert padloom.load_dataset("sentence", data_files="a.parquet")["train"].data["label"].to_pylist() == [1, 0]
    class_file("b.parquet", ["good", "bad"], ["bad"])
    rows = padloom.load_dataset("sentence", data_files=["b.parquet", write("c.csv", table(["good", "so-so"]))])["train"]
    assert rows.features["label"].int2str(list(rows["label"])) == ["bad", "good", "so-so"]
    assert isinstance(datasets.load_dataset("parquet", data_files="b.parquet")["train"].features["label"], ClassLabel)


@pytest.mark.parametrize(
    ("labels", "last"),
    [
        ([1, 0, 1], "Average,0.67"),
        ([1, 0, 1], "Total,2"),
        ([0.5, 0.25, 2], "Mean:,0.917"),
        ([1, 0, 1] * 5, "Yhteensä,10"),
        ([1, 0, 1] * 5, ",0.666666666666667"),
        ([1, 0, 1] * 5, "Total,10\nAverage,0.67"),
    ],
)
def test_a_row_of_totals(labels, last):
    content = f"{table(labels)}{last}\n"
    message = refusal(sentences, "a.csv", content)
    assert message.startswith(f"a.csv:{len(labels) + 2}: the label") and "row of totals. Remove" in message
    assert "totals" in refusal(padloom.load_dataset, "sentiment", data_files="a.csv", split_ratios="0.5")
    assert "totals" in refusal(sentences, "a.tsv", content.replace(",", "\t"), label_type="float")


def test_last_rows_that_are_no_totals():
    for content in (
        table([0, 1, 1]),
        table([1, 2, 1.5]),
        table([1.5, 2.5] * 9 + [2]),
        table([1, 4, 5]) + "average,3\n",
    ):
        assert len(sentences("a.csv", content)) == content.count("\n") - 1
    assert names(table([1, 0, 1]) + "Total,2\n", label_names=[0, 1, 2]) == ["0", "1", "2"]
    assert "totals" in refusal(
        sentences, "a.jsonl", jsonl({"sentence": s, "label": n} for s, n in [("a", 1), ("b", 2), ("Total", 3)])
    )


def test_a_last_label_that_was_cut():
    for labels in (["negative", "positive", "neg"], [10, 12, 1]):
        message = refusal(sentences, "a.csv", table(labels, end=""))
        assert message.startswith("a.csv:4: the file looks truncated") and "end it with a line break" in message
        assert len(sentences("a.csv", table(labels))) == 3
    write("data/train.csv", table(["negative", "positive"]))
    write("data/test.csv", table(["negative", ""], end=""))
    assert "test.csv:3: the file looks truncated" in refusal(padloom.load_dataset, "sentence", data_dir="data")
    assert (
        names(table(["neg", "negative", "neg"], end=""))
        == names("label,sentence\nnegative,a\nneg,b")
        == ["neg", "negative"]
    )


def test_real_files(real):
    def load(path, **options):
        return padloom.load_dataset("sentence", data_files=real / path, split="train", **options)

    assert "looks like a header" in refusal(load, "banking77/queries.csv", **NAMES)
    assert load("banking77/queries.csv", text_key="text", label_key="category").features["label"].num_classes == 77
    assert "missing_label='-'" in refusal(load, "ocnli/train.3k.json", text_key="sentence1")
    kept = load("ocnli/train.3k.json", text_key="sentence1", missing_label="-", unlabelled="drop")
    labels = [json.loads(line)["label"] for line in (real / "ocnli/train.3k.json").read_text().splitlines()]
    assert kept.features["label"].int2str(list(kept["label"])) == [label for label in labels if label != "-"]
    assert "look like lists" in refusal(load, "goemotions/dev.tsv", column_names=["sentence", "label", "id"])
    assert "a class of its own" in refusal(load, "dialogsum/dialogues.jsonl", text_key="dialogue", label_key="summary")
    assert "a class of its own" in refusal(load, "binary_sst/train.csv", text_key="label", label_key="sentence")


def test_a_mark_that_may_part_thousands():
    for labels in (["950.5", "1,250"], ["950", "1,250"], ["950,5", "1.250"]):
        message = refusal(sentences, "a.csv", table(labels), label_type="float")
        assert message.startswith(f"a.csv:3: the label {labels[1]!r} is ambiguous")
    for labels in (["950,5", "1,250"], ["950.5", "1.250"]):
        assert list(sentences("a.csv", table(labels), label_type="float")["label"]) == [950.5, 1.25]
    assert list(sentences("a.csv", "text;label\na;1,250\n")["label"]) == [1.25]
    assert "ambiguous" in refusal(sentences, "a.csv", "text;label\na;950,5\nb;1.250\n")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"label_type": "class"}, {"label_names": ["1.1", "1.10", "1.2", "2"]}])
def test_classes_that_are_fractions_are_compared_as_written(options):
    write("a.csv", table(["1.10", "1.1", "1.2", "2.0"] * 5000))
    rows = three_ways("sentence", data_files="a.csv", **options)["train"]
    assert [row["label"] for row in rows[:4]] == [1, 0, 2, 3]
    assert names(table(["1.10", "1.1", "1.2", "2.0"]), **options) == ["1.1", "1.10", "1.2", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("spell", [str, json.dumps, tuple, np.array, lambda items: list(np.array(items))])
@pytest.mark.parametrize(
    "labels", [[[0, 1, 0], [1, 1, 0]], [[0, 1], [1, 0]], [["joy", "fear"], ["it's, ok"], []], [[0.5, 1.5], [2.0, 1.0]]]
)
def test_a_list_in_a_cell_means_what_it_does_in_json(labels, spell):
    expected = sentences("a.jsonl", jsonl({"text": f"text {n}", "label": label} for n, label in enumerate(labels)))
    rows = sentences("a.csv", table(str(spell(label)) for label in labels), label_separator=",")
    assert rows.to_list() == expected.to_list()
    assert padloom.report(rows).label_names == padloom.report(expected).label_names


def test_sets_and_bare_vectors_in_cells():
    rows = sentences("a.csv", table(["{'joy', 'fear'}", "{'joy'}", "set()"]), label_separator=",")
    assert list(rows["label"]) == [[1, 1], [0, 1], [0, 0]]
    assert list(sentences("a.csv", table(["0,1,0", "1,1,0"]), label_separator=",")["label"]) == [[0, 1, 0], [1, 1, 0]]
    assert "was abbreviated" in refusal(sentences, "a.csv", table([np.zeros(2000, int)]), label_separator=",")


def test_whole_files_whose_last_label_is_rare():
    assert names(table([0] * 12 + [1, 1, 2])) == ["0", "1", "2"]
    assert len(names(table([0, 2, 10, 10, 0, 2, 1], end=""))) == 11
    assert len(names(table(["card_lost", "pin", "fee", "card"], end=""))) == 4


def test_small_samples_of_many_real_classes(real):
    with open(real / "banking77/queries.csv", newline="") as file:
        records = list(csv.DictReader(file))
    for seed in range(60):
        sample = random.Random(seed).sample(records, 20)
        found = names(delimited(sample).rstrip(), label_key="category")
        assert found == sorted({record["category"] for record in sample})
