import math
import random
from ast import literal_eval
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import padloom
from collators import VectorCollator
from tests.helpers import assert_same_batch, in_batches, refusal, write

CLASSES = {"mode": "classification", "num_classes": 9}


def load(inputs, outputs, **options):
    files = [write("in.csv", inputs), write("out.csv", outputs)]
    return padloom.load_dataset("vectors", data_files={"train": files}, split="train", **options)


def expected_batch(pairs, fill=-100):
    """Evaluate each line, and pad with torch."""
    inputs, outputs = ([literal_eval(line) for line in lines] for lines in zip(*pairs, strict=True))
    classified = isinstance(outputs[0], tuple)
    x = [torch.tensor(row, dtype=torch.float32) for row in inputs]
    y = [torch.tensor(row[0] if classified else row, dtype=torch.float32) for row in outputs]

    def mask(rows):
        return pad_sequence([torch.ones(len(row), dtype=torch.int64) for row in rows], True)

    return {
        "encoder_input_ids": pad_sequence(x, True, fill),
        "encoder_attention_mask": mask(x),
        "decoder_input_ids": pad_sequence([row[:-1] for row in y], True, fill),
        "decoder_attention_mask": mask([row[:-1] for row in y]),
        "decoder_outputs": pad_sequence(y, True, fill),
        "labels": pad_sequence([torch.tensor(row[1]) for row in outputs], True, -100)
        if classified
        else pad_sequence(y, True, fill),
    }


@pytest.fixture(params=["random", "real"])
def folder(request):
    if request.param == "real":
        return request.getfixturevalue("real") / "vectors"
    rng = random.Random(0)

    def steps(width):
        return [[rng.gauss(0, 1) * 10 ** rng.randint(-7, 0) for _ in range(width)] for _ in range(rng.randint(1, 30))]

    for split, count in (("train", 150), ("valid", 9)):
        for mode in ("regression", "classification/9"):
            write(f"d/{mode}/{split}_input.csv", "".join(f"{steps(5)}\n" for _ in range(count)))
            outputs = [steps(2) for _ in range(count)]
            lines = outputs if mode == "regression" else [(y, rng.choices(range(9), k=len(y))) for y in outputs]
            write(f"d/{mode}/{split}_output.csv", "".join(f"{line}\n" for line in lines))
    return Path("d")


@pytest.mark.slow
@pytest.mark.parametrize(("subfolder", "options"), [("regression", {}), ("classification/9", CLASSES)])
def test_batches_match_plain_python_and_train(folder, subfolder, options):
    for way in ({"streaming": True}, {"num_proc": 2}):
        splits = padloom.load_dataset("vectors", data_dir=folder, **options, **way)
        for split, name in (("train", "train"), ("validation", "valid")):
            lines = [
                (folder / subfolder / f"{name}_{role}.csv").read_text().splitlines() for role in ("input", "output")
            ]
            loader = DataLoader(splits[split], 16, collate_fn=VectorCollator())
            for batch, pairs in zip(loader, in_batches(list(zip(*lines, strict=True)), 16), strict=True):
                assert_same_batch(batch, expected_batch(pairs))
    assert len(splits["train"].cache_files) == 2

    trainer = padloom.make_trainer(splits, output_dir="out", num_train_epochs=3)
    before = trainer.evaluate(splits["train"])["eval_loss"]
    trainer.train()
    assert trainer.evaluate(splits["train"])["eval_loss"] < before
    assert math.isfinite(trainer.evaluate()["eval_loss"])


@pytest.mark.parametrize(
    "line",
    [
        "[[1e-05, -0.0], [1., 2]]",
        "((1.5, 2.0,), [3, 4e+20], )",
        "([1.e3,.5],)",
        " [ [ +1 , -.25 ] ]\r",
        '"[[0.1, 0.2]]"',
    ],
)
def test_what_python_writes(line):
    stored = load(line + "\n\n", "\ufeff[(7,)]")[0]
    expected = torch.tensor(literal_eval(line.strip('" ')), dtype=torch.float32)
    assert repr(stored) == repr({"encoder_input_ids": expected.tolist(), "labels": [[7.0]]})


@pytest.mark.parametrize("fill", [-100, 0])
def test_real_vectors_that_look_like_padding_and_one_step_targets(fill):
    pairs = [("[[0, 0], [-100, -100], [-50, -50]]", "[[-100]]"), ("[[0, 0]]", "[[0], [-100], [1]]")]
    dataset = load(*("\n".join(lines) for lines in zip(*pairs, strict=True)))
    collator = VectorCollator(padding_value=fill)
    for rows in (dataset.__getitems__([0, 1]), list(dataset.with_format("torch"))):
        assert_same_batch(collator(rows), expected_batch(pairs, fill))
    assert_same_batch(collator(dataset.__getitems__([0])), expected_batch(pairs[:1], fill))


def test_collator_options():
    rows = list(load("[[1], [2], [3]]", "([[4], [5]], [0, 8])", **CLASSES))
    batch = VectorCollator(pad_to_multiple_of=4, return_loss=False, padding_value=9)(rows)
    assert batch["labels"].tolist() == [[0, 8, -100, -100]]
    assert batch["decoder_input_ids"].tolist() == [[[4], [9], [9]]]
    assert (batch["encoder_input_ids"].shape, batch["return_loss"]) == ((1, 4, 1), False)
    with pytest.raises(ValueError, match="more than max_length=2"):
        VectorCollator(max_length=2)(rows)
    del rows[0]["decoder_input_ids"]
    with pytest.raises(ValueError, match=r"no 'decoder_input_ids'.*remove_unused_columns"):
        VectorCollator()(rows)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('__import__("os").mkdir("ran")', "is not a complete list of numbers"),
        ("[[1, 2], [3,", "it may be truncated"),
        ("[[1 + 1, 2]]", "is not a complete list of numbers"),
        ("[[1+1, 2]]", "is not a complete list of numbers"),
        ("[[1.2.3, 2]]", "is not a complete list of numbers"),
        ("[[1.5., 2]]", "is not a complete list of numbers"),
        ("[[1, 2, 3], [4]]", "values, but the first one has 2"),
        ("[[1, 2, 3]]", "a vector has 3 values"),
        ("[[[1], [2]]]", "there is a list where a number should be"),
        ("[1, 2]", "no list of vectors"),
        ("[]", "no list of vectors"),
        ('[["1", 2]]', "not a number"),
        ("[[nan, 2]]", "not finite"),
        ("[[-inf, 2]]", "not finite"),
        ("[[1e40, 2]]", "not finite as a float32"),
    ],
)
def test_a_bad_line(line, cause):
    message = refusal(load, f"[[1, 2]]\n{line}\n", "[[1]]\n[[1]]\n")
    assert message.startswith("in.csv:2: ") and cause in message
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("([[1]], [9])", "the class 9 is not a whole number from 0 to 8"),
        ("([[1]], [-1])", "the class -1"),
        ("([[1]], [0.5])", "the class 0.5"),
        ("([[1], [2]], [0])", "2 vectors and 1 classes"),
        ("[[1]]", "not a pair"),
    ],
)
def test_bad_classes(line, cause):
    message = refusal(load, "[[1]]", line, **CLASSES)
    assert message.startswith("out.csv:1: ") and cause in message


@pytest.mark.parametrize("num_proc", [1, 2])
def test_unequal_line_counts(num_proc):
    lines = "[[1.000001, 2.000001]]\n" * 9000
    message = refusal(load, lines + "[[1, 2]]", lines, num_proc=num_proc)
    assert message.startswith("in.csv:9001: out.csv has only 9,000 lines")
    assert refusal(load, lines, lines + "[[1, 2]]", num_proc=num_proc).startswith("out.csv:9001: in.csv has only")
    assert refusal(load, lines, "\n" + lines[23:], num_proc=num_proc).startswith("out.csv:1: this line is blank")


def test_files_must_come_in_pairs():
    write("d/regression/train_input.csv", "[[1]]")
    assert "one input file and one output file" in refusal(padloom.load_dataset, "vectors", data_dir="d")
    files = [write("d/regression/train_output.csv", "[[1]]"), "d/regression/train_input.csv"]
    with pytest.raises(ValueError, match=r"as \[input, output\]"):
        padloom.load_dataset("vectors", data_files=files)


def test_a_spreadsheets_empty_cells_are_ignored():
    files = [write("in.csv", "[[1, 2], [3, 4]]\r\n[[5, 6]],,\r\n,,,\r\n"), write("out.csv", '"[[1]]";\n"[[2]]";\n')]
    rows = padloom.load_dataset("vectors", data_files=files, split="train")
    assert rows.to_dict() == {"encoder_input_ids": [[[1, 2], [3, 4]], [[5, 6]]], "labels": [[[1]], [[2]]]}
