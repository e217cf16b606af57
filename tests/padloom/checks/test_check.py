"""Each broken set-up also shows that it is really broken."""

import random

import datasets
import numpy as np
import pytest
import torch
from torch import nn
from transformers import (
    AutoModelForSequenceClassification,
    BertConfig,
    BertForMaskedLM,
    BertForQuestionAnswering,
    DataCollatorForLanguageModeling,
    DataCollatorWithFlattening,
    DataCollatorWithPadding,
    RobertaConfig,
    Trainer,
    TrainingArguments,
)

import padloom
from collators import ArticleCollator, SentenceCollator, SentimentCollator
from padloom.demo import SAMPLES
from padloom.demo.run import small_model
from padloom.tasks.task import task_for
from tests.families import tiny_model
from tests.flash import with_flash
from tests.helpers import FORMATS, sample, sentences

TINY = SAMPLES / "tokenizer"
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 186}


def classifier(config=BertConfig, **settings):
    return AutoModelForSequenceClassification.from_config(config(**SMALL | settings))


def trainer(model=None, collator=None, rows=None, **arguments):
    rows = sample("sentence")["train"] if rows is None else rows
    arguments = TrainingArguments("out", **{"max_steps": 1, "save_strategy": "no"} | arguments)
    return Trainer(model or classifier(), arguments, collator or SentenceCollator(TINY), rows, rows)


def only_problem(made, kind):
    (problem,) = padloom.check(made)
    assert problem.kind == kind
    return str(problem)


def stock_rows(tokenizer):
    rows = datasets.load_dataset("csv", data_files=str(SAMPLES / "sentence/train.csv"), split="train")
    return rows.class_encode_column("label").map(lambda row: tokenizer(row["sentence"]))


def one_odd_row(text, label):
    """Where no evenly spread sample would find it."""
    return sentences(
        "a.csv", "sentence,label\n" + "a,0\n" * 1001 + f"{text},{label}\n" + "a,1\n" * 3000, tokenizer=TINY
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_sound_set_ups_pass_and_nothing_changes(name):
    rows = sample(name)["train"]
    model = None if name in ("vectors", "sentiment") else small_model(task_for(rows), rows, padloom.tokenizer_of(rows))
    ready = padloom.make_trainer({"train": rows, "validation": rows}, model, output_dir="out")
    model = ready.model
    made = ready if name == "preference" else trainer(model, ready.data_collator, ready.train_dataset)

    def state():
        modules = [(module.training, getattr(module, "state", None)) for module in model.modules()]
        weights = [(value.tolist(), value.grad) for value in list(model.parameters())[-3:]]
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), modules, weights

    before = state()
    assert padloom.check(made) == []
    assert state() == before


def test_sound_stock_set_ups_pass(tiny):
    rows = stock_rows(tiny)
    assert padloom.check(trainer(collator=DataCollatorWithPadding(tiny), rows=rows)) == []
    assert padloom.check(trainer(collator=DataCollatorWithPadding(tiny), rows=rows.to_iterable_dataset())) == []
    masked = BertForMaskedLM(BertConfig(**SMALL))
    assert padloom.check(trainer(masked, DataCollatorForLanguageModeling(tiny), rows.remove_columns("label"))) == []


def test_a_dropped_column(caplog):
    def weighted(rows):
        return SentenceCollator(TINY)(rows) if all(row["weight"] for row in rows) else None

    made = trainer(collator=weighted, rows=sample("sentence")["train"].map(lambda _: {"weight": 1}))
    assert "needs 'weight' of train_dataset" in only_problem(made, "dropped column")
    assert "remove_unused_columns=False" in caplog.text
    with pytest.raises(KeyError):
        made.train()


class Plain(nn.Module):
    def __init__(self, size=186):
        super().__init__()
        self.table, self.norm = nn.Embedding(size, 2), nn.BatchNorm1d(2)

    def forward(self, input_ids, attention_mask, labels):
        return {"loss": nn.functional.cross_entropy(self.norm(self.table(input_ids).mean(1)), labels)}


def test_a_key_that_the_model_does_not_take():
    collator = SentimentCollator(TINY, return_length=True)
    assert "'length'" in only_problem(trainer(collator=collator), "unknown key")
    made = trainer(Plain(), collator)
    assert "'length'" in only_problem(made, "unknown key")
    with pytest.raises(TypeError, match="length"):
        made.train()


def test_a_missing_label_argument():
    class TwoHeads(Plain):
        def forward(self, input_ids, attention_mask, labels, extra_labels=None):
            return super().forward(input_ids, attention_mask, labels)

    assert "label_names=['labels']" in only_problem(made := trainer(TwoHeads()), "no eval loss")
    assert "eval_loss" not in made.evaluate()
    assert padloom.check(made := trainer(TwoHeads(), label_names=["labels"])) == []
    assert "eval_loss" in made.evaluate()
    unlabelled = trainer(BertForQuestionAnswering(BertConfig(**SMALL)), rows=sample("sentence")["test"])
    assert "'start_positions'" in str(padloom.check(unlabelled))


@pytest.mark.parametrize("model", [lambda: classifier(vocab_size=100), lambda: Plain(100)])
def test_ids_beyond_the_embedding(model):
    made = trainer(model(), rows=one_odd_row("lamp", 0))
    assert "the id 149" in only_problem(made, "ids beyond embedding")
    with pytest.raises(IndexError):
        made.evaluate()


@pytest.mark.parametrize(("config", "positions"), [(BertConfig, 12), (RobertaConfig, 14)])
def test_rows_beyond_the_positions(config, positions):
    model = classifier(config, max_position_embeddings=positions)
    assert padloom.check(trainer(model, rows=one_odd_row("a " * 10, 0))) == []
    made = trainer(model, rows=one_odd_row("a " * 11, 0))
    assert "max_length=12" in only_problem(made, "rows beyond positions")
    with pytest.raises((IndexError, RuntimeError)):
        made.evaluate()


@pytest.mark.parametrize("typed", [True, False])
def test_classes_beyond_the_head(typed):
    rows = one_odd_row("a", 2)
    made = trainer(rows=rows if typed else rows.cast_column("label", datasets.Value("int64")))
    assert "num_labels=3" in only_problem(made, "classes beyond num_labels")
    with pytest.raises(IndexError):
        made.evaluate()


def test_another_tokenizer(bert, tiny):
    assert "tokenizer_of" in only_problem(trainer(collator=SentenceCollator(bert)), "other tokenizer")
    only_problem(trainer(collator=DataCollatorWithPadding(bert), rows=stock_rows(tiny)), "other tokenizer")
    again = sample("sentence")["train"].map(lambda row: bert(row["sentence"]))
    assert padloom.check(trainer(classifier(vocab_size=len(bert)), SentenceCollator(bert), again)) == []


def test_a_batch_with_no_target(tiny):
    collator = DataCollatorForLanguageModeling(tiny, mlm_probability=0)
    made = trainer(BertForMaskedLM(BertConfig(**SMALL)), collator, stock_rows(tiny).remove_columns("label"))
    only_problem(made, "no target")
    assert np.isnan(made.evaluate()["eval_loss"])


def test_settings_that_spoil_predict():
    rows = sample("sentence")["train"].select(range(19))
    made = trainer(rows=rows, train_sampling_strategy="group_by_length")
    only_problem(made, "predict reorders")
    assert made.predict(rows).label_ids.tolist() != list(rows["label"])
    only_problem(made := trainer(rows=rows, dataloader_drop_last=True), "predict shortens")
    assert len(made.predict(rows).label_ids) == 16


def test_a_loss_that_is_not_finite():
    rows = sentences("a.csv", "sentence,label\na,0.5\nb,\n", tokenizer=TINY, unlabelled="keep")
    made = trainer(classifier(num_labels=1), rows=rows)
    assert "is nan" in only_problem(made, "non-finite loss")
    assert np.isnan(made.evaluate()["eval_loss"])


def test_other_failures_are_findings_too():
    assert "max_length=3" in only_problem(trainer(collator=SentenceCollator(TINY, max_length=3)), "collator fails")
    model = Plain()
    model.norm = nn.BatchNorm1d(5)
    assert "RuntimeError" in only_problem(trainer(model), "model fails")


def test_streams_that_would_resume_elsewhere_or_reorder():
    stream = sample("sentence", streaming=True)["train"]
    long_run = {"max_steps": 1000, "save_strategy": "steps"}
    assert padloom.check(trainer(rows=stream, **long_run)) == []
    model = classifier()
    model.accepts_loss_kwargs = False
    made = trainer(model, rows=stream, gradient_accumulation_steps=2, **long_run)
    assert "repeat(None)" in only_problem(made, "resume differs")
    assert padloom.check(trainer(model, rows=stream.repeat(None), gradient_accumulation_steps=2, **long_run)) == []
    shards = sample("sentence")["train"].to_iterable_dataset(num_shards=2)
    only_problem(trainer(rows=shards, dataloader_num_workers=2), "predict reorders")


def test_classes_that_differ_from_the_models_or_from_training():
    def named(*names):
        return classifier(id2label=dict(enumerate(names)), label2id={name: at for at, name in enumerate(names)})

    assert padloom.check(trainer(named("NEGATIVE", "POSITIVE"))) == []
    assert padloom.check(trainer(named("no", "yes"), rows=one_odd_row("a", 0))) == []
    assert "label_names= in the model's order" in only_problem(trainer(named("positive", "negative")), "classes differ")
    assert "id2label=" in only_problem(trainer(named("ham", "spam")), "classes differ")
    made = trainer()
    made.eval_dataset = sentences("b.csv", "sentence,label\na,positive\n", tokenizer=TINY)
    assert "the same ids mean 'negative', 'positive' in train_dataset" in only_problem(made, "classes differ")


def test_a_masked_model_that_is_shown_its_targets(tiny):
    rows = stock_rows(tiny).remove_columns("label")
    for collator in (ArticleCollator(tiny), DataCollatorForLanguageModeling(tiny, mlm=False)):
        made = trainer(BertForMaskedLM(BertConfig(**SMALL)), collator, rows)
        assert "Use a collator that masks" in only_problem(made, "targets not masked")


@pytest.mark.parametrize("family", ["bloom", "lfm2"])
def test_packed_rows_that_leak(family):
    rows, collator = sample("articles")["train"], ArticleCollator(TINY, packed=True, model=tiny_model("gpt2"))
    packed = padloom.pack(rows, 512)
    assert "remove_unused_columns" not in only_problem(trainer(tiny_model(family), collator, packed), "examples leak")
    only_problem(trainer(tiny_model(family), DataCollatorWithFlattening(), rows), "examples leak")
    assert padloom.check(trainer(tiny_model("llama"), DataCollatorWithFlattening(), rows)) == []


def test_a_collator_made_before_the_switch_to_flash_attention(monkeypatch):
    model = tiny_model("llama")
    made = trainer(
        model, ArticleCollator(TINY, packed=True, model=model), padloom.pack(sample("articles")["train"], 512)
    )
    assert padloom.check(made) == []
    with_flash(model, monkeypatch)
    only_problem(made, "examples leak")


def first_gradient(made):
    made.args.max_grad_norm, made.args.train_sampling_strategy = 0, "sequential"
    found = []
    made.create_optimizer()
    weight = made.model.get_input_embeddings().weight
    made.optimizer.register_step_pre_hook(lambda *_: found.append(weight.grad.clone()))
    made.train()
    return found[0]


def summed_loss(outputs, labels, num_items_in_batch):
    return (
        nn.functional.cross_entropy(outputs.logits.flatten(0, -2), labels.flatten(), reduction="sum")
        / num_items_in_batch
    )


@pytest.mark.slow
@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification", "CausalLM"])
def test_accumulated_gradients_that_differ_and_their_fix(head):
    def made(size, steps):
        model = tiny_model("gpt2" if head == "CausalLM" else "bert", head, num_labels=186 if "Token" in head else 2)
        collator = SentenceCollator(TINY) if "Sequence" in head else ArticleCollator(TINY)
        return trainer(model, collator, per_device_train_batch_size=size, gradient_accumulation_steps=steps)

    whole, parts = first_gradient(made(32, 1)), made(8, 4)
    if head != "CausalLM":
        problem = only_problem(parts, "gradients differ")
        assert "4 times" in problem and (first_gradient(made(8, 4)).norm() / whole.norm()) == pytest.approx(4, rel=0.1)
        parts.model_accepts_loss_kwargs = False
        assert ("model_accepts_loss_kwargs = False" if "Sequence" in head else "compute_loss_func") in problem
    if "Token" in head:
        assert "has the same weight" in only_problem(parts, "gradients differ")
        parts.compute_loss_func = summed_loss
    assert padloom.check(parts) == []
    torch.testing.assert_close(first_gradient(parts), whole, atol=1e-5, rtol=1e-4)
