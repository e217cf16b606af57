import pytest
from datasets import ClassLabel, Value

import padloom
from tests.helpers import jsonl, refusal, sentences, write


def load(options=None, **splits):
    """Load lists of labels, cached and streamed, and return the feature and each split's stored labels."""
    files = {
        split: write(f"{split}.jsonl", jsonl({"sentence": "x", "label": label} for label in labels))
        for split, labels in splits.items()
    }
    results = []
    for streaming in (False, True):
        loaded = padloom.load_dataset("sentence", data_files=files, streaming=streaming, **options or {})
        stored = {split: [row.get("label", "absent") for row in rows] for split, rows in loaded.items()}
        results.append((next(iter(loaded.values())).features.get("label"), stored))
    assert results[0] == results[1]
    return results[0]


def classes(*names):
    return ClassLabel(names=list(names))


@pytest.mark.parametrize(
    ("labels", "options", "feature", "stored"),
    [
        (["1", 0, 1.0, " 1 "], {}, classes("0", "1"), [1, 0, 1, 1]),
        ([3, 1], {}, classes("0", "1", "2", "3"), [3, 1]),
        (["pos", "neg", "NA"], {}, classes("NA", "neg", "pos"), [2, 1, 0]),
        ([True, False], {}, classes("False", "True"), [1, 0]),
        (["true", "half-true", "false"], {}, classes("false", "half-true", "true"), [2, 1, 0]),
        ([10, -1, "+2"], {}, classes("-1", "2", "10"), [2, 0, 1]),
        ([0, -1, 2, 0.5], {}, Value("float32"), [0, -1, 2, 0.5]),
        ([1, 5], {"label_type": "float"}, Value("float32"), [1, 5]),
        ([1.5, 0.5, 1], {"label_type": "class"}, classes("0.5", "1", "1.5"), [2, 0, 1]),
        (["a", "b"], {"label_names": ["b", "c", "a"]}, classes("b", "c", "a"), [2, 0]),
        ([1, "2", 2.0], {"label_names": ["1", "2"]}, classes("1", "2"), [0, 1, 1]),
        ([True, False], {"label_names": ["true", "false"]}, classes("true", "false"), [0, 1]),
        ([-1, 0, 1], {"label_names": [-1, 0, 1]}, classes("-1", "0", "1"), [0, 1, 2]),
        (["-1", 0, 1], {"missing_label": -1, "unlabelled": "keep"}, classes("0", "1"), [None, 0, 1]),
        (["?", "", None, "a"], {"missing_label": "?", "unlabelled": "drop"}, classes("a"), [0]),
        ([float("nan"), 1.0], {"unlabelled": "drop"}, classes("0", "1"), [1]),
    ],
)
def test_the_mapping(labels, options, feature, stored):
    assert load(options, train=labels) == (feature, {"train": stored})


@pytest.mark.parametrize(
    ("labels", "options", "parts"),
    [
        ([0, 1, "NA"], {}, ["0 (train.jsonl:1)", "'NA' (train.jsonl:3)", "missing_label="]),
        ([0.5, 1.5, 2.5, 3.5, "n/a"], {}, ["0.5 (train.jsonl:1)", "'n/a' (train.jsonl:5)"]),
        ([1, True], {}, ["1 (train.jsonl:1)", "'True' (train.jsonl:2)"]),
        (["pos", "neg", "Pos"], {}, ["'pos' (train.jsonl:1)", "'Pos' (train.jsonl:3)", "only in case"]),
        (["café", "cafe\u0301"], {}, ["(train.jsonl:1)", "(train.jsonl:2)", "Unicode form"]),
        (["pos", "pos "], {}, ["'pos' (train.jsonl:1)", "'pos ' (train.jsonl:2)"]),
        ([1, 0, -1], {}, ["-1 (train.jsonl:3)", "label_names=[-1, 0, 1]", "missing_label=-1"]),
        ([1, None], {}, ["train.jsonl:2", 'unlabelled="drop"']),
        (["a", "z"], {"label_names": ["a", "b"]}, ["train.jsonl:2: the label 'z' is not among label_names"]),
        (["a"], {"label_type": "float"}, ["train.jsonl:1: the label 'a' is not a number"]),
        ([0.5, 1e40], {}, ["train.jsonl:2", "float32"]),
        ([0, 10**9], {}, ["train.jsonl:2", "largest class id", "label_names="]),
        ([{"a": 1}], {}, ["train.jsonl:1: the label is {", 'label_key="label.name"']),
        (["pos", "pos."], {}, ["'pos.' (train.jsonl:2)", "a full stop"]),
        (["pos", "pos\0"], {}, ["(train.jsonl:1)", "(train.jsonl:2)"]),
        (["4,5", "1.200,25", "1\xa0200,25"], {}, ["decimal comma"]),
        (["4,5", "1,5"], {}, ["decimal comma", 'label_type="float"']),
    ],
)
def test_refusals(labels, options, parts):
    message = refusal(load, options, train=labels)
    assert [part for part in parts if part not in message] == []


def test_one_mapping_serves_all_splits_and_unseen_classes_are_reported():
    feature, stored = load(train=["dog", "cat"], validation=["dog", "emu"])
    assert (feature, stored) == (classes("cat", "dog", "emu"), {"train": [1, 0], "validation": [1, 2]})
    notes = padloom.report(padloom.load_dataset("sentence", data_dir=".")).notes
    assert notes == ["Labels in validation that are unseen in training: 'emu'."]


def test_unused_ids_are_reported():
    (note,) = padloom.report(sentences("a.csv", "sentence,label\na,100\nb,102\n")).notes
    assert note.startswith("101 of the class ids 0 to 102 are unused. Pass label_names=[100, 102]")


@pytest.mark.parametrize("options", [{}, {"unlabelled": "drop"}, {"label_names": [0, 1]}, {"label_type": "float"}])
@pytest.mark.parametrize("hidden", [None, "", -1])
def test_a_wholly_unlabelled_split_keeps_its_rows_and_has_no_label(hidden, options):
    assert load(options, train=[0, 1], test=[hidden] * 2)[1]["test"] == ["absent"] * 2


def test_minus_one_is_a_class_when_train_has_it():
    assert load(train=[-1, 1], test=[-1, -1])[1]["test"] == [0, 0]


def test_a_partly_labelled_split():
    assert load(train=[0, 1], validation=[None, 1])[1]["validation"] == [None, 1]
    assert "validation.jsonl:1" in refusal(load, train=[0.5], validation=[None, 1])


def test_dropped_rows_are_counted_and_an_emptied_split_is_left_out():
    assert load({"unlabelled": "drop"}, train=[None, None], test=[1])[1] == {"test": [1]}
    counts = padloom.report(padloom.load_dataset("sentence", data_dir=".", unlabelled="drop")).splits["train"].counts
    assert counts == {"read": 2, "rows": 0, "dropped for having no label": 2}


def test_a_training_file_needs_the_label_column():
    message = refusal(sentences, "a.csv", "sentence,stars\nx,1\n")
    assert message.startswith("a.csv: there is no column 'label'; the columns are 'sentence', 'stars'.")
    assert "label_key=None" in message
    assert sentences("a.csv", "sentence,stars\nx,1\n", label_key=None).column_names == ["sentence"]


def test_the_last_row_of_a_long_file_can_decide():
    rows = sentences("a.csv", "sentence,label\n" + f"{'x' * 100},1\n" * 30_000 + "y,0.5\n", num_proc=2)
    assert (rows.features["label"], rows[0]["label"], rows[-1]["label"]) == (Value("float32"), 1, 0.5)


def test_a_stream_scans_the_labels_unless_they_are_named():
    content = "sentence,label\n" + f"{'x' * 100},a\n" * 30_000 + "cut\n"
    assert "a.csv:30002" in refusal(sentences, "a.csv", content, streaming=True)
    stream = sentences("a.csv", content, streaming=True, label_names=["b", "a"])
    assert next(iter(stream))["label"] == 1
    assert "a.csv:30002" in refusal(list, stream)


@pytest.mark.parametrize("names", ["ab", ["a", "a"], [1, "1"], [], {"a", "b"}])
def test_label_names_must_be_a_list_of_distinct_labels(names):
    with pytest.raises(ValueError, match="list of distinct labels"):
        load({"label_names": names}, train=["a"])


def test_na_is_a_class_and_a_tiny_float_is_no_zero():
    assert sentences("a.csv", "sentence,label\nx,NA\ny,EU").features["label"] == classes("EU", "NA")
    assert sentences("a.json", '[{"sentence": "x", "label": 3e-12}]')[0]["label"] == pytest.approx(
        3e-12, rel=1e-7, abs=0
    )


@pytest.mark.slow
@pytest.mark.parametrize("block_size", [50, 1 << 20])
@pytest.mark.parametrize("step", [1, -1])
def test_nulls_before_labels_in_any_order_and_block_size(step, block_size, monkeypatch):
    monkeypatch.setattr("loading_scripts.files.line_blocks.BLOCK_SIZE", block_size)
    labels = ([None] * 500 + [1, 0, 0.5])[::step]
    assert load({"unlabelled": "keep"}, train=labels) == (Value("float32"), {"train": labels})
    assert "unlabelled=" in refusal(load, train=labels)


def test_many_plain_numbers_meet_the_same_checks_as_a_few():
    numbers = [f"{n * 0.37 % 9 + 0.01:.2f}" for n in range(1000)]

    def content(labels):
        return "sentence,label\n" + "".join(f'a,"{label}"\n' for label in labels)

    assert list(sentences("a.csv", content(numbers))["label"]) == pytest.approx(list(map(float, numbers)))
    assert "a.csv:1002: the label" in refusal(
        sentences, "a.csv", content([*numbers, f"{sum(map(float, numbers)):.2f}"])
    )
    for odd, words in (
        ("1,250", "is ambiguous"),
        ("inf", "'inf'"),
        ("1e40", "float32"),
        ("", "no label"),
        ("-9", "no label"),
    ):
        changed = content([*numbers[:500], odd, *numbers[500:]])
        message = refusal(sentences, "a.csv", changed, label_type="float", missing_label=-9)
        assert "a.csv:502" in message and words in message


@pytest.mark.parametrize("hole", ["", "NA", "-9.0", " "])
def test_many_plain_numbers_with_missing_ones(hole):
    numbers = [None if n % 7 == 3 or n > 900 else n / 4 for n in range(1000)]
    content = "sentence,label\n" + "".join(f"a,{hole if number is None else number}\n" for number in numbers)
    assert list(sentences("a.csv", content, missing_label=["NA", -9], unlabelled="keep")["label"]) == numbers
