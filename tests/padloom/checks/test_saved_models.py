"""A trained head keeps the meaning of its outputs, and a saved model what it was trained with."""

import pytest
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    BertConfig,
    BertModel,
    Trainer,
    TrainingArguments,
)

import padloom
from collators import CausalCollator, HBertCollator, SentenceCollator, TagCollator
from padloom.demo import SAMPLES
from padloom.models import HBertForLeafClassification
from tests.families import tiny_model
from tests.helpers import delimited, jsonl, sample, sentences, write

TINY, NER = SAMPLES / "tokenizer", "dslim/bert-base-NER"


def kinds(model, collator, rows):
    return [problem.kind for problem in padloom.check(Trainer(model, TrainingArguments("out"), collator, rows, rows))]


def save(tokenizer, head, **settings):
    tiny_model("bert" if "Class" in head else "llama", head, **settings).save_pretrained("saved")
    tokenizer.save_pretrained("saved")


def labelled(labels, **options):
    content = delimited([{"text": f"lamp {n}", "label": label} for n, label in enumerate(labels)])
    return sentences("a.csv", content, **options)


@pytest.mark.slow
def test_a_real_tagger_keeps_its_classes():
    path = write("a.conll", "Ada B-PER\nlives O\nin O\nNew B-LOC\nYork I-LOC\n")
    rows = padloom.load_dataset("tags", data_files=path, tokenizer=NER, split="train")
    model = AutoModelForTokenClassification.from_pretrained(NER, **padloom.label_options(rows))
    (found,) = padloom.predictions(Trainer(model, TrainingArguments("out"), TagCollator(NER)), rows)
    assert found["prediction"] == found["tags"] == ["B-PER", "O", "O", "B-LOC", "I-LOC"]

    names = sorted(model.config.label2id)
    rows = padloom.load_dataset("tags", data_files=path, tokenizer=NER, label_names=names, split="train")
    renamed = AutoModelForTokenClassification.from_pretrained(NER, **padloom.label_options(rows))
    assert kinds(renamed, TagCollator(NER), rows) == ["classes differ"]


@pytest.mark.parametrize("as_object", [False, True])
def test_a_file_that_lacks_a_class_gets_the_ids_of_the_tokenizers_model(as_object, tiny):
    def load(labels):
        rows = labelled(labels, tokenizer=AutoTokenizer.from_pretrained("saved") if as_object else "saved")
        return rows.features["label"].names, list(rows["label"])

    save(tiny, "SequenceClassification", id2label=dict(enumerate(["Sport", "arts", "world"])))
    assert load(["world", "sport"]) == (["sport", "arts", "world"], [2, 0])
    assert load(["world", "other"]) == (["other", "world"], [1, 0])
    save(tiny, "SequenceClassification", id2label=dict(enumerate(["world", "arts", "sport"])))
    assert load(["world", "sport"]) == (["world", "arts", "sport"], [0, 2])


def test_a_head_that_is_put_to_a_new_use_is_no_problem(tiny):
    save(tiny, "SequenceClassification", id2label={0: "neg", 1: "pos"})
    rows = labelled(["spam", "ham"], tokenizer="saved")
    model = AutoModelForSequenceClassification.from_pretrained("saved", **padloom.label_options(rows))
    assert kinds(model, SentenceCollator("saved"), rows) == []


def test_a_chat_template_that_would_not_be_saved():
    rows = sample("chat")["train"]
    assert kinds(tiny_model("llama"), CausalCollator(TINY), rows) == ["other chat template"]
    mixed = padloom.mix({"corpus": sample("corpus", objective="causal")["train"], "chat": rows})
    assert kinds(tiny_model("llama"), CausalCollator(TINY), mixed) == ["other chat template"]
    trainer = Trainer(tiny_model("llama"), TrainingArguments("out"), CausalCollator(padloom.tokenizer_of(rows)), rows)
    trainer.save_model("saved")
    assert padloom.check(trainer) == []
    assert AutoTokenizer.from_pretrained("saved").chat_template == (SAMPLES / "template.jinja").read_text()


@pytest.mark.parametrize("spare_rows", [0, 10])
def test_lora_with_new_tokens_that_would_stay_random(spare_rows, tiny):
    save(tiny, "CausalLM", vocab_size=len(tiny) + spare_rows)
    tiny.add_tokens(["lampshade"])
    options = {"tokenizer": tiny, "objective": "causal", "split": "train"}
    rows = padloom.load_dataset("corpus", data_files=write("a.jsonl", jsonl([{"text": "a lampshade"}])), **options)

    def found(**settings):
        model = AutoModelForCausalLM.from_pretrained("saved")
        model.resize_token_embeddings(max(len(tiny), model.config.vocab_size))
        return kinds(get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **settings)), CausalCollator(tiny), rows)

    assert found() == ["frozen new tokens"]
    assert found(trainable_token_indices=[len(tiny) - 1]) == found(modules_to_save=["embed_tokens", "lm_head"]) == []


@pytest.mark.slow
def test_leaf_classes_beside_three_types_of_page():
    pages = write("a.jsonl", jsonl({"html": "<p>lamp<p>tent", "type": kind} for kind in "abc"))
    rows = padloom.load_dataset("hbert", "html", data_files=pages, tokenizer=TINY, label_key="type", split="train")
    tokenizer = padloom.tokenizer_of(rows)
    encoder = BertModel(BertConfig(vocab_size=len(tokenizer), hidden_size=48, num_hidden_layers=1))
    model = HBertForLeafClassification.from_encoder(encoder, tokenizer, num_labels=2)
    for labels, expected in (([0, 1], []), ([0, 2], ["classes beyond num_labels"])):
        leaves = rows.map(lambda _, labels=labels: {"leaf_labels": labels})
        assert kinds(model, HBertCollator(tokenizer, padding=True), leaves) == expected


def test_a_reranker_keeps_its_one_output(tiny):
    model, rows = tiny_model("bert", "SequenceClassification", num_labels=1), labelled([0, 1], tokenizer=tiny)
    assert kinds(model, SentenceCollator(tiny), labelled("abc", tokenizer=tiny)) == ["classes beyond num_labels"]
    assert kinds(model, SentenceCollator(tiny), rows) == []
    assert Trainer(model, TrainingArguments("out", max_steps=1), SentenceCollator(tiny), rows).train().global_step == 1
