"""`make_trainer` beside a stock `Trainer`, and what it gets right with no options."""

import json
from collections import Counter
from pathlib import Path

import pytest
import torch
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

import padloom
from padloom.demo import SAMPLES
from padloom.training.used_rows import standing_in, used_rows_of
from padloom.unpadding.state import state_of
from tests.bases import QUIET, assert_same_weights, base, reviews, trained
from tests.helpers import sample, sentences

pytestmark = pytest.mark.slow

STEPS = {"max_steps": 6, "learning_rate": 1e-3, "adam_epsilon": 1e-4}  # Adam would blow up the rounding of a zero.


@pytest.mark.parametrize(
    ("arguments", "has_all_rows"),
    [({}, False), ({"weight_decay": 0.1}, True), ({"optim": "sgd"}, True), ({"gradient_checkpointing": True}, False)],
)
def test_it_saves_the_weights_of_a_stock_run(arguments, has_all_rows):
    splits = reviews(base("BertForSequenceClassification", vocab_size=3000))
    ours = trained(splits, "base", **STEPS | arguments)
    model, collator = (
        AutoModelForSequenceClassification.from_pretrained("base"),
        DataCollatorWithPadding(ours.processing_class),
    )
    Trainer(model, TrainingArguments(**QUIET | STEPS | arguments), collator, splits["train"]).train()
    assert_same_weights(AutoModelForSequenceClassification.from_pretrained("model"), model)
    assert_same_weights(ours.model, model)
    weights = [weight for group in ours.optimizer.param_groups for weight in group["params"]]
    assert any(len(weight) == 3000 for weight in weights) == has_all_rows


def test_the_layers_get_little_padding_while_only_the_used_rows_train():
    content = "text,label\n" + "lamp,a\n" * 30 + f"{'a tent ' * 100},b\n" * 2
    rows = sentences("a.csv", content, tokenizer=base(vocab_size=3000))
    trainer, tokens = padloom.make_trainer({"train": rows, "validation": rows}, "base", **QUIET), []
    layer = trainer.model.bert.encoder.layer[0].intermediate
    layer.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0][..., 0].numel()))
    state_of(trainer.model).known.clear()  # It is tried again, as after a change of its attention.
    with standing_in(trainer.model, used_rows_of(trainer)):
        trainer.model.train()(**trainer.data_collator(list(rows.remove_columns("sentence"))))
    assert tokens[-1] < 2 * sum(map(len, rows["input_ids"]))


def test_a_resumed_run_ends_in_the_same_weights_and_each_checkpoint_predicts():
    splits = reviews(base(vocab_size=3000))
    whole = trained(splits, "base", save_strategy="steps", save_steps=3, **STEPS)
    resumed = padloom.make_trainer(splits, "base", **QUIET | STEPS)
    resumed.train("out/checkpoint-3")
    assert_same_weights(resumed.model, whole.model)
    texts = SAMPLES / "sentence/test.csv"
    assert padloom.predict("out/checkpoint-6", texts).to_list() == padloom.predict("model", texts).to_list()


def test_the_best_checkpoint_is_loaded_at_the_end():
    splits, each = reviews(base(vocab_size=3000)), {"save_strategy": "steps", "save_steps": 3, "eval_strategy": "steps"}
    worst = {"load_best_model_at_end": True, "metric_for_best_model": "runtime", "eval_steps": 3}
    trainer = trained(splits, "base", **STEPS | each | worst)
    assert_same_weights(
        trainer.model, AutoModelForSequenceClassification.from_pretrained(trainer.state.best_model_checkpoint)
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sentence", "BertModel"),
        ("tags", "BertModel"),
        ("chat", "LlamaForCausalLM"),
        ("seq2seq", "T5ForConditionalGeneration"),
    ],
)
def test_accumulated_gradients_are_those_of_the_whole_batch(name, kind):
    rows = sample(name)["train"].select(range(12))
    splits, step = (
        {"train": rows, "validation": rows},
        {"max_steps": 1, "optim": "sgd", "learning_rate": 1, "max_grad_norm": 0},
    )
    whole = trained(splits, base(kind), per_device_train_batch_size=12, **step)
    parts = trained(splits, "base", per_device_train_batch_size=5, gradient_accumulation_steps=3, **step)
    assert_same_weights(parts.model, whole.model)
    assert parts.state.log_history[-1]["train_loss"] == pytest.approx(whole.state.log_history[-1]["train_loss"], 1e-4)


def test_a_tenth_of_each_class_is_held_out_and_equal_texts_stay_together():
    lines = [f"lamp {'a ' * number}!,{'rare' if number % 5 == 0 else 'usual'}\n" for number in range(100)]
    rows = sentences("a.csv", "text,label\n" + "".join(lines * 2), tokenizer=base())
    trainer = padloom.make_trainer(rows, "base", **QUIET)
    train, validation = trainer.train_dataset, trainer.eval_dataset
    assert Counter(validation["label"]) == {0: 4, 1: 16} and len(train) == 180
    assert set(train["sentence"]).isdisjoint(validation["sentence"])


def test_the_metrics_are_those_of_the_predictions():
    splits = reviews(base())
    trainer = trained(splits, "base", max_steps=12)
    truth = [splits["train"].features["label"].names[label] for label in splits["validation"]["label"]]
    guess, metrics = list(padloom.predictions(trainer, splits["validation"])["prediction"]), trainer.evaluate()
    assert metrics["eval_accuracy"] == sum(map(str.__eq__, truth, guess)) / len(truth)
    assert metrics["eval_macro_f1"] == f1_score(truth, guess, average="macro")


@pytest.mark.parametrize(
    ("before", "kept", "word"),
    [
        (["POSITIVE", "NEGATIVE"], {0: 1, 1: 0}, None),
        (["positive", "mixed", "negative"], {0: 2, 1: 0}, None),
        (["spam", "positive", "ham"], {1: 1}, "its outputs for 'negative' are new"),
        (["spam", "ham"], {}, "was made for 'spam', 'ham'"),
    ],
)
def test_a_head_keeps_its_classes_by_name(before, kept, word, caplog):
    base("BertForSequenceClassification", id2label=dict(enumerate(before)))
    old = AutoModelForSequenceClassification.from_pretrained("base").classifier.weight
    model = padloom.make_trainer(reviews(SAMPLES / "tokenizer"), "base", **QUIET).model
    assert model.config.id2label == {0: "negative", 1: "positive"}
    same = {
        at: rank for at, ours in enumerate(model.classifier.weight) for rank, row in enumerate(old) if ours.equal(row)
    }
    assert same == kept
    assert word in caplog.text if word else "are new" not in caplog.text


def test_balanced_classes_weigh_the_same():
    rows = sentences("a.csv", "text,label\n" + "a lamp,x\n" * 6 + "a tent,y\n" * 2, tokenizer=base())
    trainer = padloom.make_trainer({"train": rows, "validation": rows}, "base", class_weights="balanced", **QUIET)
    batch = trainer.data_collator(list(rows.remove_columns("sentence")))
    each = torch.nn.functional.cross_entropy(trainer.model(**batch).logits, batch["labels"], reduction="none")
    assert trainer.evaluate()["eval_loss"] == pytest.approx((each[0] + each[-1]).item() / 2, 1e-5)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("kind", ["LlamaForCausalLM", "GPT2LMHeadModel"])
def test_the_rows_of_added_tokens_train_and_are_saved(kind, lora):
    tokenizer = padloom.load_tokenizer(base(kind))
    tokenizer.add_tokens(["what about"])
    splits = sample("chat", tokenizer=tokenizer)
    trainer = padloom.make_trainer(splits, "base", lora=lora, max_steps=3, **QUIET)
    assert trainer.args.learning_rate == (3e-4 if lora else 2e-5)
    new = torch.tensor([len(tokenizer) - 1])
    before = trainer.model.get_input_embeddings()(new).detach()
    trainer.train()
    assert not trainer.model.get_input_embeddings()(new).equal(before)
    trainer.save_model("model")
    assert Path("model/adapter_config.json").exists() == lora
    loss = padloom.evaluate("model", SAMPLES / "chat/train.jsonl")["perplexity"]
    assert loss == pytest.approx(trainer.evaluate(splits["train"])["eval_perplexity"], 1e-4)


def test_an_adapter_keeps_its_new_head():
    splits = reviews(base("BertForMaskedLM"))
    trainer = trained(splits, "base", lora=True, max_steps=5)
    found = padloom.predict("model", SAMPLES / "sentence/test.csv")
    assert list(found["score"]) == pytest.approx(list(padloom.predictions(trainer, splits["test"])["score"]), abs=1e-5)


def test_check_stops_a_doomed_run():
    splits = sample("corpus", document="paragraph")
    model = AutoModelForCausalLM.from_pretrained(base("GPT2LMHeadModel", n_positions=4))
    trainer = padloom.make_trainer(splits, model, **QUIET)
    with pytest.raises(ValueError, match="This run would go wrong"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_stream_trains():
    trainer = trained(reviews(base(), streaming=True), "base", max_steps=60)
    assert trainer.evaluate()["eval_accuracy"] > 0.8
    assert padloom.evaluate("model", SAMPLES / "sentence/dev.csv")["accuracy"] == trainer.evaluate()["eval_accuracy"]


def test_the_recipe_has_no_path(tmp_path):
    trained(sample("chat"), tmp_path / base("LlamaForCausalLM"), max_steps=1)
    text = Path("model/padloom_recipe.json").read_text()
    assert json.loads(text)["format"] == "chat" and "/" not in text


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (lambda: reviews(None), {}, "hold no token ids"),
        (lambda: reviews()["test"], {}, "lack the labels"),
        (reviews, {"task": "tagging"}, "Its tasks are: classes, several_labels, regression"),
        (reviews, {"model": None}, "Name the model"),
        (reviews, {"class_weights": "equal"}, "balanced"),
    ],
)
def test_a_mistake_is_named(rows, options, message):
    model = base()
    with pytest.raises(ValueError, match=message):
        padloom.make_trainer(rows(), **{"model": model} | options)
