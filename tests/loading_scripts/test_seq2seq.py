import gzip
import json

import pytest
from transformers import (
    AutoModelForSeq2SeqLM,
    DataCollatorForSeq2Seq,
    MBartTokenizer,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

import padloom
from collators import Seq2SeqCollator
from tests.families import tiny_model
from tests.helpers import assert_same_batch, jsonl, refusal, three_ways, write

T5 = "google-t5/t5-small"
RECORDS = [{"text": "a long text " * n, "target": "word " * (9 - n)} for n in range(1, 9)]


@pytest.fixture(scope="module")
def t5():
    return padloom.load_tokenizer(T5)


def load(tokenizer, records=RECORDS, **options):
    return padloom.load_dataset(
        "seq2seq", data_files=write("a.jsonl", jsonl(records)), tokenizer=tokenizer, split="train", **options
    )


@pytest.mark.slow
def test_ids_and_cuts_are_the_tokenizers(t5):
    options = {"prefix": "sum: ", "max_length": 12, "max_target_length": 6}
    rows = load(t5, **options)
    inputs = t5(["sum: " + record["text"] for record in RECORDS], truncation=True, max_length=12).input_ids
    labels = t5(text_target=[record["target"] for record in RECORDS], truncation=True, max_length=6).input_ids
    assert rows[:] == {"input_ids": inputs, "labels": labels} and labels[0][-1] == t5.eos_token_id
    assert padloom.report(rows).splits["train"].losses == {
        "targets truncated": 3,
        "truncated": sum(len(t5.encode("sum: " + r["text"])) > 12 for r in RECORDS),
    }
    assert three_ways("seq2seq", data_files="a.jsonl", tokenizer=t5, **options)["train"] == list(rows)
    assert "a.jsonl:2: 'target' is null" in refusal(load, t5, [RECORDS[0], {"text": "a", "target": None}])


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_target_gets_the_code_of_its_language(num_proc):
    for language in ("ro_RO", "de_DE"):
        tokenizer = MBartTokenizer(src_lang="en_XX", tgt_lang=language)
        row = load(tokenizer, RECORDS * 200, max_unknown_share=1, num_proc=num_proc)[0]
        expected = tokenizer(RECORDS[0]["text"], text_target=RECORDS[0]["target"])
        assert row == {"input_ids": expected.input_ids, "labels": expected.labels}
        assert row["labels"][-1] == tokenizer.convert_tokens_to_ids(language) != row["input_ids"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pad_to_multiple_of": 8},
        {"padding": "max_length", "max_length": 60},
        {"model": tiny_model("t5", "Seq2SeqLM")},
    ],
)
def test_batches_are_the_stock_ones(side, options, t5):
    rows = load(t5)
    tokenizer = padloom.tokenizer_of(rows)
    tokenizer.padding_side = side
    assert_same_batch(
        Seq2SeqCollator(tokenizer, **options)(rows.__getitems__(range(8))),
        DataCollatorForSeq2Seq(tokenizer, **options)(list(rows)),
    )


def test_t5_trains_and_generates_on_real_dialogues(t5, real):
    options = {"text_key": "dialogue", "target_key": "summary", "prefix": "summarize: ", "max_length": 128}
    rows = padloom.load_dataset("seq2seq", data_dir=real / "dialogsum", tokenizer=t5, split="train", **options)
    with (real / "dialogsum/dialogues.jsonl").open() as file:
        assert list(rows["labels"]) == t5(text_target=[json.loads(line)["summary"] for line in file]).input_ids
    rows, model = rows.take(4), padloom.unpad(AutoModelForSeq2SeqLM.from_pretrained(T5))
    arguments = Seq2SeqTrainingArguments(
        "out", learning_rate=3e-4, predict_with_generate=True, generation_max_length=8, save_strategy="no"
    )
    trainer = Seq2SeqTrainer(model, arguments, Seq2SeqCollator(t5), rows, rows, t5)
    before = trainer.predict(rows).metrics["test_loss"]
    trainer.train()
    output = trainer.predict(rows)
    assert output.metrics["test_loss"] < before
    assert [
        len(text.split()) > 1 for text in t5.batch_decode(output.predictions.clip(0), skip_special_tokens=True)
    ] == [True] * 4


def pairs(rows, tokenizer):
    return [
        tuple(tokenizer.decode(row[key], skip_special_tokens=True) for key in ("input_ids", "labels")) for row in rows
    ]


def test_two_files_are_joined_line_by_line(gpt2):
    write("d/train.source", "a\r\n\r\nb\r\nc"), write("d/train.target", "\ufeffA\n\n \nC\n")
    write("d/val.source", "d\n"), write("d/val.target.gz", gzip.compress(b"D\n"))
    found = three_ways("seq2seq", data_dir="d", tokenizer=gpt2)
    assert [pairs(rows, gpt2) for rows in found.values()] == [[("a", "A"), ("c", "C")], [("d", "D")]]
    for files in ("d/train.source", "d/train.*", ["d/train.target", "d/train.source"]):
        rows = padloom.load_dataset("seq2seq", data_files=files, tokenizer=gpt2, split="train")
        assert rows.to_list() == found["train"]
        assert padloom.report(rows).splits["train"].losses == {"left out for having no target": 1}
    assert padloom.report(padloom.load_dataset("seq2seq", data_dir="d", tokenizer=gpt2)).left_out_files == []
    write("d/train.target", "A\n")
    assert "has only 1 lines" in refusal(padloom.load_dataset, "seq2seq", data_dir="d", tokenizer=gpt2)
    options = {"data_files": write("test.src", "e\n"), "tokenizer": gpt2}
    assert "has no .tgt file beside it" in refusal(padloom.load_dataset, "seq2seq", **options)
    assert padloom.load_dataset("seq2seq", target_key=None, **options)["train"].to_list() == [{"input_ids": [68]}]


def test_real_files_of_two_languages(real, gpt2):
    options = {"data_dir": real / "multi30k", "tokenizer": gpt2, "split": "validation"}
    with pytest.raises(FileNotFoundError, match="languages="):
        padloom.load_dataset("seq2seq", **options)
    for languages in (["en", "de"], ["de", "en"]):
        sides = (gzip.decompress((real / f"multi30k/val.{name}.gz").read_bytes()).decode() for name in languages)
        expected = list(zip(*(text.removesuffix("\n").split("\n") for text in sides), strict=True))
        assert pairs(padloom.load_dataset("seq2seq", languages=languages, **options), gpt2) == expected
        assert len(expected) == 1014


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [("seq2seq", {}, "targets"), ("sentence", {"text_pair_key": "target", "label_key": None}, "second texts")],
)
def test_unknown_tokens_are_judged_for_each_column(name, options, kind):
    path = write("a.jsonl", jsonl([{"text": "The lamp is lovely and bright. " * 5, "target": "灯很亮"}] * 10))
    message = refusal(padloom.load_dataset, name, data_files=path, tokenizer="google-t5/t5-small", **options)
    assert f"of the tokens of the {kind} in 'a.jsonl' are the unknown token" in message
