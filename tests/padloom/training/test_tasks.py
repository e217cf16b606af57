"""Each task goes from a file to a saved model, and on to the answers for a file without labels."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Sequence
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

import padloom
from loading_scripts.sentence import Sentence
from padloom.demo import SAMPLES
from padloom.formats import registry
from padloom.models import StatefulModel
from padloom.tasks.classes import CLASSES
from tests.bases import QUIET, base, trained
from tests.helpers import jsonl, sample, sentences, write

pytestmark = pytest.mark.slow

TEXTS = ["a wonderful lamp", "The tent is flimsy, and I sent it back.", "noisy"]
RECORDS = [{"text": text} for text in TEXTS]


class Notes(Sentence):
    pass


def test_several_labels():
    rows = sentences("a.csv", "text,label\n" + "lamp,a\ntent,b\nradio,a;b\n" * 8, tokenizer=base(), label_separator=";")
    trained({"train": rows, "validation": rows}, "base", max_steps=60, learning_rate=1e-2)
    found = padloom.predict("model", records=[{"text": "radio"}, {"text": "tent"}], probabilities=True)
    assert list(found["prediction"]) == [["a", "b"], ["b"]] and found["probability_a"][1] < 0.5
    assert padloom.evaluate("model", write("b.csv", "text,label\nlamp,b\ntent,b\n"))["micro_f1"] == 0.5


def test_regression():
    rows = sentences("a.csv", "text,label\n" + "lamp,0.5\ntent,2.5\nradio,1.5\n" * 8, tokenizer=base())
    trained({"train": rows, "validation": rows}, "base", max_steps=60, learning_rate=1e-2)
    guess = padloom.predict("model", write("b.csv", "text,label\nlamp,1\ntent,3\n"))["prediction"]
    assert list(guess) == pytest.approx([0.5, 2.5], abs=0.3)
    results = padloom.evaluate("model", "b.csv")
    assert results["rmse"] == pytest.approx(math.dist(guess, [1, 3]) / 2**0.5, 1e-4)
    assert results["spearman"] == pytest.approx(1)


def test_tags():
    trainer = trained(sample("tags"), base(), max_steps=60, learning_rate=1e-2)
    results = padloom.evaluate("model", SAMPLES / "tags/dev.conll")
    assert results["entity_f1"] == trainer.evaluate()["eval_entity_f1"] > 0.8
    words = ["The", "kettle", "is", "noisy"]
    expected = [own["entity"] for own in pipeline("ner", "model", ignore_labels=[])(" ".join(words))]
    assert "B-product" in expected
    for file in (write("a.txt", "\n".join(words)), write("a.jsonl", jsonl([{"id": 7, "tokens": words}]))):
        (found,) = padloom.predict("model", file)
        assert words in found.values() and found["prediction"] == expected
    (long,) = padloom.predict("model", records=[{"tokens": words * 300}])
    assert len(long["prediction"]) == 1200


@pytest.mark.parametrize("name", ["corpus", "articles"])
def test_a_causal_models_perplexity(name):
    options = {"objective": "causal"} if name == "corpus" else {}
    trained(sample(name, **options), base("GPT2LMHeadModel"), max_steps=5)
    model, key = AutoModelForCausalLM.from_pretrained("model"), "text" if name == "corpus" else "paragraph"
    records = [{"text": text} if name == "corpus" else {"paragraph": [text], "topic": "home"} for text in TEXTS]
    rows = padloom.load_dataset(name, records=records, tokenizer="model", **options)["train"]
    ids = [torch.tensor([own]) for own in rows["input_ids"]]
    losses, sizes = [model(own, labels=own).loss.item() for own in ids], [own.numel() - 1 for own in ids]
    found = padloom.predict("model", records=records)
    assert list(found[key]) == [record[key] for record in records]
    assert list(found["prediction"]) == pytest.approx(np.exp(losses), 1e-4)
    assert padloom.evaluate("model", records=records)["loss"] == pytest.approx(np.average(losses, weights=sizes), 1e-4)


def test_a_masked_model_is_measured_the_same_each_time():
    splits = sample("corpus", objective="masked", document="paragraph")
    trainer = padloom.make_trainer(splits, base(), max_steps=30, learning_rate=1e-2, **QUIET)
    before = trainer.evaluate()["eval_perplexity"]
    trainer.train()
    trainer.save_model("model")
    assert trainer.evaluate()["eval_perplexity"] == trainer.evaluate()["eval_perplexity"] < before / 2
    assert len(padloom.predict("model", SAMPLES / "corpus/reviews.txt")) == 30


def test_a_chat_model_answers_as_it_does_alone_and_stops_at_the_end_of_its_turn():
    trained(sample("chat"), base("LlamaForCausalLM", eos_token_id=None), max_steps=120, learning_rate=1e-2)
    model, tokenizer = AutoModelForCausalLM.from_pretrained("model"), AutoTokenizer.from_pretrained("model")
    chats = [[{"role": "user", "content": text}] for text in ["What about the lamp?", "What about the radio? " * 3]]
    expected = []
    for chat in chats:
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]
        *answer, last = model.generate(ids, max_new_tokens=50)[0, ids.shape[1] :]
        assert last == tokenizer.sep_token_id
        expected.append(tokenizer.decode(answer))
    answered = [[*chat, {"role": "assistant", "content": "noisy"}] for chat in chats]
    for messages in (chats, answered):
        found = padloom.predict("model", records=[{"messages": own} for own in messages])
        assert list(found["prediction"]) == expected and "truncated" not in found.column_names
    short = padloom.predict("model", records=[{"prompt": chats[0][0]["content"]}], max_new_tokens=2)
    assert short["truncated"][0] and expected[0].startswith(short["prediction"][0])


def test_seq2seq():
    splits = sample("seq2seq")
    trained(splits, base("T5ForConditionalGeneration"), max_steps=100, learning_rate=1e-2)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained("model"), AutoTokenizer.from_pretrained("model")
    alone = [model.generate(tokenizer(text, return_tensors="pt")["input_ids"])[0] for text in TEXTS]
    expected = [tokenizer.decode(ids, skip_special_tokens=True) for ids in alone]
    assert list(padloom.predict("model", records=RECORDS)["prediction"]) == expected and all(expected)
    own = [{"text": text, "target": target} for text, target in zip(TEXTS, expected, strict=True)]
    assert padloom.evaluate("model", records=own)["chrf"] == 100


def test_a_model_that_was_trained_on_lanes_starts_a_classifier():
    posts = SAMPLES / "sentiment/posts.csv"
    texts = padloom.load_dataset("sentiment", data_files=posts, label_key=None)
    lanes = trained(texts, None, "lanes", max_steps=20)
    assert isinstance(AutoModelForCausalLM.from_pretrained("lanes"), StatefulModel)
    assert padloom.evaluate("lanes", posts)["perplexity"] < 50
    assert len(padloom.predict("lanes", posts)) == 80
    trainer = padloom.make_trainer(sample("sentiment"), "lanes", max_steps=30, **QUIET)
    torch.testing.assert_close(trainer.model.lstm.state_dict(), lanes.model.lstm.state_dict(), rtol=0, atol=0)
    trainer.train()
    trainer.save_model("model")
    found = padloom.predict("model", posts)
    assert padloom.evaluate("model", posts)["accuracy"] == np.equal(found["label"], found["prediction"]).mean() > 0.8


def test_vectors_are_decoded_from_inputs_alone():
    trainer = trained(sample("vectors"), None, num_train_epochs=25)
    inputs, outputs = (SAMPLES / f"vectors/regression/valid_{side}.csv" for side in ("input", "output"))
    truth = list(map(json.loads, outputs.read_text().splitlines()))
    guess = padloom.predict("model", write("new.csv", inputs.read_bytes()), steps=8)["prediction"]
    errors = np.concatenate([np.subtract(own[: len(true)], true) for own, true in zip(guess, truth, strict=True)])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(trainer.evaluate()["eval_rmse"], 1e-4)
    assert np.sqrt(np.mean(errors**2)) < 0.6 * np.std(np.concatenate(truth))
    assert all(1 <= len(own) <= 8 for own in padloom.predict("model", "new.csv")["prediction"])


def pages():
    files = sorted((SAMPLES / "hbert").glob("*.html"))
    return [{"url": file.name, "html": file.read_text(), "label": "ab"[at % 2]} for at, file in enumerate(files)]


def test_pages_get_embeddings_and_then_classes():
    options = {"tokenizer": base(), "max_seq_len": 32, "max_leaves": 8}
    trained(padloom.load_dataset("hbert", "html", data_dir=SAMPLES / "hbert", **options), "base", "pages", max_steps=2)
    found = padloom.predict("pages", SAMPLES / "hbert")
    assert np.shape(found["embedding"]) == (8, AutoModel.from_pretrained("base").config.hidden_size)
    rows = padloom.load_dataset("hbert", "html", records=pages(), label_key="label", **options)["train"]
    trainer = trained({"train": rows, "validation": rows}, "pages", max_steps=10)
    found = padloom.predict("model", write("a.jsonl", jsonl(pages())))
    assert list(found["url"]) == [page["url"] for page in pages()]
    assert list(found["score"]) == pytest.approx(list(padloom.predictions(trainer, rows)["score"]), abs=1e-5)
    assert padloom.evaluate("model", "a.jsonl")["accuracy"] == np.equal(found["label"], found["prediction"]).mean()
    assert json.loads(Path("model/config.json").read_text())["id2label"] == {"0": "a", "1": "b"}


def test_a_model_without_a_layout_gives_a_pages_text_in_paragraphs():
    rows = sample("hbert", tokenizer=base(), keep_text=True)["train"]
    rows = rows.map(lambda row: {"leaf_labels": [int("." in text) for text in row["leaf_text"]]})
    rows = rows.cast_column("leaf_labels", Sequence(ClassLabel(names=["other", "content"])))
    trainer = trained({"train": rows, "validation": rows}, "base", max_steps=40, learning_rate=1e-2)
    assert trainer.evaluate()["eval_word_f1"] > 0.9
    (page,) = padloom.predict("model", SAMPLES / "hbert/lamp.html")
    leaves = [leaf for leaf in padloom.predictions(trainer, rows) if "lamp" in leaf["source"]]
    texts = [leaf["leaf_text"] for leaf in leaves if leaf["prediction"] == "content"]
    assert 0 < len(texts) < len(leaves) and page["prediction"] == "\n\n".join(texts)


def test_an_outside_format_gets_all_three_from_its_task(monkeypatch):
    def errors(logits, labels, rows):
        return {"errors": (logits.argmax(1) != labels).sum()}

    monkeypatch.setattr(registry, "_formats", dict(registry._formats))
    task = replace(CLASSES, name="own", metrics=errors)
    padloom.register_format(padloom.Format("notes", Notes, "collators:SentenceCollator", tasks=[task]))
    splits = padloom.load_dataset("notes", data_dir=SAMPLES / "sentence", tokenizer=base())
    trained(splits, "base", max_steps=5)
    found = padloom.predict("model", file := SAMPLES / "sentence/dev.csv")
    assert padloom.evaluate("model", file)["errors"] == np.not_equal(found["label"], found["prediction"]).sum()
