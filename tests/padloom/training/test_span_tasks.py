"""Entities, extractive answers and the windows of `sentence`, from a file to the answers for new texts."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

import padloom
from padloom.demo import SAMPLES
from padloom.predicting.entities import _decoded
from padloom.tasks.spans import _f1, _words
from tests.bases import QUIET, base, trained
from tests.helpers import jsonl, sample, sentences, write

pytestmark = pytest.mark.slow
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"


def plain(entities):
    return [(entity["text"], entity["label"]) for entity in entities]


def test_entities_in_a_text_of_any_length():
    trainer = trained(sample("spans", max_length=10), base(), max_steps=80, learning_rate=1e-2)
    results = padloom.evaluate("model", SAMPLES / "spans/dev.jsonl")
    assert results["entity_f1"] == trainer.evaluate()["eval_entity_f1"] > 0.9
    texts = ["  The kettle is noisy.\r\n" * 40, "", "it"]
    found = padloom.predict("model", records=[{"text": text, "n": 1} for text in texts], output="a.xlsx")
    assert found.column_names == ["text", "n", "prediction", "score"] and list(found["text"]) == texts
    assert list(map(plain, found["prediction"])) == [[("kettle", "product"), ("noisy", "opinion")] * 40, [], []]
    assert [entity["start"] for entity in found[0]["prediction"][::2]] == list(range(6, 960, 24))
    wrong = {"text": "The kettle is noisy.", "label": [[4, 10, "opinion"], [14, 19, "opinion"], [0, 3, "product"]]}
    results = padloom.evaluate("model", records=[wrong])
    assert (results["precision"], results["recall"], results["entity_f1"]) == (1 / 2, 1 / 3, 2 / 5)
    words = ["The", "kettle"]
    assert padloom.predict("model", records=[{"tokens": words}])[0]["prediction"] == ["O", "B-product"]
    rows = trainer.eval_dataset
    texts = [json.loads(line)["text"] for line in (SAMPLES / "spans/dev.jsonl").read_text().splitlines()]
    assert list(padloom.predictions(trainer, rows)["text"]) == texts


def test_a_model_for_tags_reads_raw_text():
    trained(sample("tags"), base(), max_steps=60, learning_rate=1e-2)
    (found,) = padloom.predict("model", write("a.csv", "id,text\n1,The kettle is noisy\n"))
    assert plain(found["prediction"]) == [("kettle", "product"), ("noisy", "opinion")]
    with pytest.raises(padloom.FormatError, match=r"no column 'tokens'.* As spans: .*no column 'text'"):
        padloom.predict("model", records=[{"body": "a"}])


def test_anyones_tagger_gives_whole_words_as_the_pipeline_does():
    name, texts = "dslim/bert-base-NER", ["Wolfgang Brzezinski left Ouagadougou for the Zeiss works.", "😀 New York!"]
    stock = pipeline("ner", name, aggregation_strategy="first")
    for own, theirs in zip(padloom.predict(name, records=[{"text": t} for t in texts]), stock(texts), strict=True):
        assert (
            [(e["start"], e["end"], e["label"]) for e in own["prediction"]]
            == [(e["start"], e["end"], e["entity_group"]) for e in theirs]
            != []
        )
        assert [e["score"] for e in own["prediction"]] == pytest.approx([e["score"] for e in theirs], 1e-3)


def test_schemes_of_tags():
    tags = [("I", "O"), ("B", "x"), ("I", "x"), ("E", "x"), ("S", "x"), ("I", "y")]
    tokens = np.array([[at, at + 1, tag, 1] for at, tag in enumerate([1, 2, 1, 3, 2, 4, 2, 5, 5, 0, 5])])
    assert [entity.text for entity in _decoded("abcdefghijk", tokens, tags)] == ["ab", "cd", "e", "f", "g", "hi", "k"]


@pytest.mark.parametrize("lora", [False, True])
def test_answers(lora):
    trainer = trained(sample("qa", max_length=20), base(), max_steps=150, learning_rate=1e-2, lora=lora)
    results = padloom.evaluate("model", SAMPLES / "qa/dev.json")
    assert results["f1"] == trainer.evaluate()["eval_f1"] > 0.45
    found = padloom.predict("model", SAMPLES / "qa/dev.json")
    assert found.column_names == [
        "title",
        "context",
        "id",
        "question",
        "answers",
        "prediction",
        "score",
        "start",
        "end",
    ]
    assert all(row["context"][row["start"] : row["end"]] == row["prediction"] != "" for row in found)
    assert np.mean([row["prediction"] == row["answers"][0]["text"] for row in found]) == results["exact_match"]


def test_a_model_that_has_seen_unanswerable_questions_gives_no_answer_to_one():
    records = [
        {"question": "what", "context": f"it is a {word}", "answer": word * (word == "lamp")}
        for word in ("lamp", "tent")
    ]
    rows = padloom.load_dataset("qa", records=records * 8, tokenizer=base())["train"]
    trained({"train": rows, "validation": rows}, "base", max_steps=40, learning_rate=1e-2)
    found = padloom.predict("model", records=records)
    assert (list(found["prediction"]), list(found["start"])) == (["lamp", ""], [8, None])
    assert padloom.evaluate("model", records=records)["exact_match"] == 1


def test_an_answer_deep_in_a_long_context():
    context = (
        "The tide came in, and went out again. " * 150 + "The harbour master is called Ingrid. " + "It rained. " * 99
    )
    (found,) = padloom.predict(SQUAD, records=[{"question": "What is the harbour master called?", "context": context}])
    assert (found["prediction"], found["start"]) == ("Ingrid", context.index("Ingrid")) and found["score"] > 0.5


def test_the_words_of_an_answer():
    assert _words("The  Cat, a dog!") == ["cat", "dog"] and _words("光荣和ω-force。") == ["光", "荣", "和", "ωforce"]
    assert (_f1(["a", "b", "b"], ["b"]), _f1([], []), _f1([], ["a"])) == (0.5, 1, 0)


def test_a_long_texts_windows_are_pooled():
    texts = ["a lamp " * 20 + "noisy", "tent"]
    content = jsonl({"text": text, "label": label} for text, label in zip(texts, "ab", strict=True))
    rows = sentences("a.jsonl", content, tokenizer=base(), overflow="windows", max_length=16, stride=3)
    tokenizer = AutoTokenizer.from_pretrained("base")
    stock = tokenizer(texts, max_length=16, stride=3, truncation=True, return_overflowing_tokens=True)["input_ids"]
    assert list(rows["input_ids"]) == stock and list(rows["label"]) == [0, 0, 0, 0, 1]
    assert rows["sentence"][3:] == ["lamp a lamp a lamp a lamp noisy", "tent"]
    trainer = trained({"train": rows, "validation": rows}, "base", max_steps=3)
    model = AutoModelForSequenceClassification.from_pretrained("model")
    logits = sum(model(torch.tensor([ids])).logits[0] * len(ids) for ids in stock[:4]) / sum(map(len, stock[:4]))
    found = padloom.predict("model", "a.jsonl", probabilities=True)
    assert list(found["text"]) == texts and "truncated" not in found.column_names
    assert found[0]["probability_a"] == pytest.approx(logits.softmax(0)[0].item(), 1e-4)
    assert trainer.evaluate()["eval_accuracy"] == np.mean([row["prediction"] == row["label"] for row in found])


def test_of_a_pair_the_longer_text_gets_the_windows(tiny):
    pairs = [("a lamp " * 12, "the tent"), ("the tent", "a lamp " * 12)]
    content = jsonl({"text": first, "other": second, "label": 1} for first, second in pairs)
    rows = sentences(
        "a.jsonl", content, tokenizer=tiny, text_pair_key="other", overflow="windows", max_length=16, stride=2
    )
    options = {"max_length": 16, "stride": 2, "return_overflowing_tokens": True}
    stock = [
        tiny(*pair, truncation=f"only_{side}", **options) for pair, side in zip(pairs, ("first", "second"), strict=True)
    ]
    for name in ("input_ids", "token_type_ids"):
        assert list(rows[name]) == stock[0][name] + stock[1][name]


def test_the_rows_about_one_long_context_are_held_out_together():
    words = ["lamp", "tent", "radio", "chair", "kettle", "teapot", "umbrella", "bicycle", "blender", "keyboard"]
    records = [
        {"context": f"{first} {second} is " * 30 + "noisy", "question": "what " * size, "answer": "noisy"}
        for first in words
        for second in words[:3]
        for size in (1, 2, 3)
    ]
    trainer = padloom.make_trainer(
        padloom.load_dataset("qa", records=records, tokenizer=base(), max_length=48), "base", **QUIET
    )
    held = set(trainer.eval_dataset["source"])
    assert held.isdisjoint(trainer.train_dataset["source"]) and len(held) == 9
    assert len({(int(name.split(":")[1]) - 1) // 3 for name in held}) == 3


@pytest.mark.parametrize(
    ("name", "marked"),
    [("spans", ["umbrella", "noisy"]), ("qa", ["umbrella"]), ("preference", ["what about it? [SEP]"])],
)
def test_inspect_marks_the_targets(name, marked):
    lines = padloom.inspect(sample(name)).batch
    pieces = lines[2 if name == "preference" else 0].pieces
    assert [piece.text for piece in pieces if piece.role == "target"] == marked
