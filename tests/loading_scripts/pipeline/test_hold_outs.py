"""A hold-out keeps together what differs only in case and white space, and `inspect` finds leaks by the same key."""

import json

import pytest
from datasets import Dataset

import padloom
from tests.helpers import jsonl, refusal, write
from tests.templates import byte_level


def chat(text, number):
    turns = [("system", f"Rule {number}"), ("user", text), ("assistant", f"a {number}"), ("user", f"b {number}")]
    return {"messages": [{"role": role, "content": content} for role, content in (*turns, ("assistant", "c"))]}


RECORDS = {
    "sentence": lambda text, number: {"text": text, "label": number % 2},
    "corpus": lambda text, number: {"text": text},
    "seq2seq": lambda text, number: {"text": text, "target": str(number)},
    "tags": lambda text, number: {"tokens": text.split(), "tags": ["O"] * len(text.split())},
    "chat": chat,
}


@pytest.mark.parametrize("name", RECORDS)
def test_spellings_of_one_text_stay_together_and_are_a_leak_apart(name, gpt2):
    tokenizer = byte_level("llama3") if name == "chat" else gpt2
    for number, spelling in enumerate(["Good film {}", "good  FILM {} "]):
        write(f"{number}.jsonl", jsonl(RECORDS[name](spelling.format(n), number) | {"n": n} for n in range(60)))
    options = {"tokenizer": tokenizer, "keep_columns": "n"}
    shared = padloom.load_dataset(name, data_files="*.jsonl", split_ratios="0.5", **options)
    assert not set(shared["train"]["n"]) & set(shared["validation"]["n"]) and len(shared["validation"]) > 30
    assert padloom.inspect(shared).leaks.count == 0
    apart = padloom.load_dataset(name, data_files={"train": "0.jsonl", "test": "1.jsonl"}, **options)
    found = padloom.inspect(apart)
    assert (found.leaks.count, found.duplicates["train"].count) == (60, 0)
    assert [places[0][:9] for places in found.leaks.examples[0].places.values()] == ["0.jsonl:1", "1.jsonl:1"]


def test_no_first_question_of_real_conversations_is_in_both_splits(real):
    records = json.loads((real / "fastchat/conversations.json").read_text())
    questions = {record["id"]: record["conversations"][0]["value"].lower() for record in records}
    options = {"tokenizer": byte_level("qwen2_5"), "keep_columns": "id"}
    splits = padloom.load_dataset("chat", data_dir=real / "fastchat", split_ratios="3/1", **options)
    trained, held_out = ({questions[key] for key in split["id"]} for split in splits.values())
    assert held_out and not trained & held_out and padloom.inspect(splits).leaks.count == 0
    by_row = splits["train"].train_test_split(0.3, seed=0)
    trained, held_out = ({questions[key] for key in split["id"]} for split in by_row.values())
    assert padloom.inspect(by_row).leaks.count == len(trained & held_out) > 0


@pytest.mark.parametrize("streaming", [False, True])
def test_a_share_that_gets_no_record(streaming, gpt2):
    options = {"tokenizer": gpt2, "split_ratios": "9/1", "streaming": streaming}
    write("book.txt", "".join(f"Line {n}\n" for n in range(100)))
    message = refusal(padloom.load_dataset, "corpus", data_files="book.txt", **options)
    assert "split_ratios gives no record to" in message and 'document="paragraph" or "line"' in message
    assert len(padloom.load_dataset("corpus", data_files="book.txt", document="line", **options)) == 2


def test_nested_ids_get_no_share_of_padding():
    rows = Dataset.from_dict({"input_ids": [[[1] * 40, [2] * 41]] * 3})
    assert padloom.inspect(rows).splits["train"].padding_share is None
