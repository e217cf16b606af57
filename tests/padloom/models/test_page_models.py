import copy
import json

import pytest
import torch
from datasets import ClassLabel, Sequence
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    Trainer,
    TrainingArguments,
)

import padloom
from collators import HBertCollator
from padloom.demo import SAMPLES
from padloom.models import HBertForLeafClassification, HBertForPageClassification, HBertForPreTraining, HBertModel
from tests.families import tiny_model
from tests.helpers import ROOT, jsonl, write
from tests.plain_hbert import random_row
from tests.unpadding import assert_close

TINY = padloom.add_html_tags(padloom.load_tokenizer(SAMPLES / "tokenizer"))
WORDS = ["lamp", "tent", "radio", "kettle", "chair"]


def made(kind, family="bert", **config):
    return kind.from_encoder(tiny_model(family, "", initializer_range=0.05), TINY, node_dropout=0, **config)


def pages(**options):
    """The same words lie in `nav` and in `article`, and a page's heading tells its type."""

    def page(n):
        parts = [
            f"<{tag}>" + "".join(f"<p>{WORDS[(n + k) % 5]} {k}</p>" for k in range(2 + n % 3)) + f"</{tag}>"
            for tag in ("nav", "article")
        ]
        return {
            "id": f"p{n}",
            "html": ["<h1>new</h1>", "<h2>very bad</h2>"][n % 2] + "".join(parts),
            "type": ["one", "two"][n % 2],
        }

    options = {"label_key": "type", "keep_text": True, "tokenizer": TINY, "split": "train"} | options
    return padloom.load_dataset("hbert", "html", data_files=write("a.jsonl", jsonl(map(page, range(16)))), **options)


def plain_states(model, row):
    """One page by recursion, with no batch and no padding: the states of its leaves and of its nodes."""
    layers, below = [], []
    for layer in range(len(row["seq_num"])):
        items = [("node", n) for n, depth in enumerate(row["node_layer_index"]) if depth == layer + 1]
        items += [("leaf", n) for n, depth in enumerate(row["token_layer_index"]) if depth == layer + 1]
        layers.append([items[place] for place in row["position"][layer]])
    below = [item for layer in layers[1:] for item in layer]
    children = [[below.pop(0) for _ in range(sum(slots))] for slots in row["waiting_mask"]]
    read, final = {}, {}

    def up(item):
        kind, number = item
        if kind == "leaf":
            ids = torch.tensor([row["token_input_ids"][number]])
            length = model.lengths.weight[min(int(2 * torch.tensor(ids.shape[1]).log2()), 15)]
            read[item] = model.leaf_norm(model.encoder(ids).last_hidden_state[0].mean(0) + length)
            return read[item]
        own = model.tags(model.get_input_embeddings()(torch.tensor(row["node_input_ids"][number][:2])))
        places = torch.stack([*own, *map(up, children[number])])
        read[item] = model.up[0]((places + model.places.weight[: len(places)])[None])[0]
        return model.norm(read[item][0])

    def down(item, context):
        if item[0] == "leaf":
            final[item] = model.norm(read[item] + context)
            return
        places = model.norm(model.down[0](torch.cat([read[item][:1] + context, read[item][1:]])[None])[0])
        final[item] = places[0]
        for child, own in zip(children[item[1]], places[2:], strict=True):
            down(child, own)

    for root in layers[0]:
        up(root)
        down(root, 0)
    return ([final[item] for item in sorted(final) if item[0] == kind] for kind in ("leaf", "node")), layers[0], final


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "deberta-v2", "albert"])
@torch.no_grad()
def test_states_are_those_of_a_plain_recursion_whatever_the_batch(family):
    rows = padloom.load_dataset("hbert", "html", data_dir=SAMPLES / "hbert", tokenizer=TINY, split="train").to_list()[
        :4
    ]
    rows += padloom.load_dataset(
        "hbert", "html", data_files=write("a.html", "only a leaf"), tokenizer=TINY, max_layers=1
    )["train"].to_list()
    model = made(HBertModel, family).eval()
    for chosen, options in ((rows, {}), (rows[::-1], {"padding": True, "mlm": False}), (rows[-1:], {})):
        output = model(**HBertCollator(TINY, **options)(chosen))
        for number, row in enumerate(chosen):
            (leaves, nodes), roots, final = plain_states(model, row)
            for actual, expected in ((output.leaf_states[number], leaves), (output.node_states[number], nodes)):
                assert not actual[len(expected) :].any()
                for ours, theirs in zip(actual, expected, strict=False):
                    assert_close(ours, theirs)
            assert_close(output.pooler_output[number], (final[roots[0]] + torch.stack(leaves).mean(0)) / 2)


def test_the_encoder_keeps_its_weights_and_gets_room_for_the_tags():
    encoder = tiny_model("bert", "MaskedLM", vocab_size=186)
    model = HBertForPreTraining.from_encoder(encoder, SAMPLES / "tokenizer")
    table = model.get_input_embeddings().weight
    assert (len(table), model.config.text_config.vocab_size, encoder.config.vocab_size) == (len(TINY), len(TINY), 186)
    assert torch.equal(table[:186], encoder.get_input_embeddings().weight)
    model.resize_token_embeddings(len(TINY) + 5)
    batch = HBertCollator(TINY)(pages().to_list())
    targets = sum(int((batch[key] != -100).sum()) for key in ("token_labels", "node_labels"))
    assert model(**batch).logits.shape == (targets, len(TINY) + 5)


def test_stored_masks_and_random_trees(bert):
    rows = padloom.load_dataset(
        "hbert", data_files=write("rows", jsonl(random_row(seed, layers=1 + seed % 5) for seed in range(8)))
    )
    model = HBertForPreTraining.from_encoder(
        tiny_model("bert", "", vocab_size=len(bert)), padloom.add_html_tags(copy.deepcopy(bert))
    )
    assert 9 < model(**HBertCollator(bert)(rows["train"].to_list())).loss < 20


def gradients(model, batch, autocast=False):
    model.train().zero_grad()
    with torch.autocast("cpu", enabled=autocast):
        model(**batch).loss.backward()
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def test_checkpointing_and_autocast_give_the_same_gradients():
    model, batch = made(HBertForPreTraining), HBertCollator(TINY, seed=0)(pages().to_list())
    expected = gradients(model, batch)
    assert_close(gradients(model, batch, autocast=True), expected, 0.1)
    model.gradient_checkpointing_enable()
    assert model.hbert.encoder.is_gradient_checkpointing
    assert_close(gradients(model, batch), expected)


def trainer_for(model, rows, **settings):
    arguments = TrainingArguments(
        "out", save_strategy="no", **{"learning_rate": 3e-3, "num_train_epochs": 12} | settings
    )
    return Trainer(model, arguments, HBertCollator(TINY), rows)


@pytest.mark.slow
def test_pre_training_starts_both_classifiers():
    rows, model = pages(), made(HBertForPreTraining)
    trainer = trainer_for(model, rows, num_train_epochs=4)
    assert padloom.check(trainer) == []
    before = trainer.evaluate(rows)["eval_loss"]
    trainer.train()
    assert trainer.evaluate(rows)["eval_loss"] < before - 0.3
    trainer.save_model("pre")
    bare, batch = AutoModel.from_pretrained("pre"), HBertCollator(TINY)(rows.to_list())
    assert_close(bare(**batch).pooler_output, model.hbert.eval()(**batch).pooler_output)

    def in_article(row):
        count = len(row["leaf_text"]) // 2
        return {"leaf_labels": [0] * (1 + count) + [1] * count}

    rows = rows.map(in_article).cast_column("leaf_labels", Sequence(ClassLabel(names=["other", "content"])))
    for auto, column in ((AutoModelForSequenceClassification, None), (AutoModelForTokenClassification, "leaf_labels")):
        classifier = auto.from_pretrained("pre", **padloom.label_options(rows, column))
        torch.testing.assert_close(classifier.hbert.state_dict(), model.hbert.state_dict())
        trainer = trainer_for(classifier, rows, num_train_epochs=40)
        assert padloom.check(trainer) == []
        trainer.train()
        found = padloom.predictions(trainer, rows)
        if column is None:
            assert list(found["prediction"]) == ["one", "two"] * 8
        else:
            assert [(leaf["leaf_text"], leaf["prediction"]) for leaf in found.take(5)] == [
                ("new", "other"),
                ("lamp 0", "other"),
                ("tent 1", "other"),
                ("lamp 0", "content"),
                ("tent 1", "content"),
            ]


@torch.no_grad()
def test_a_page_gets_one_answer_from_all_its_parts():
    rows = pages(max_leaves=3, max_layers=3)
    model = made(HBertForPageClassification, **padloom.label_options(rows)).eval()
    own = [row for row in rows if row["source"] == "p1"]
    batch, weights = HBertCollator(TINY)(own), torch.tensor([float(len(row["leaf_text"])) for row in own])
    found = padloom.predictions(trainer_for(model, rows), rows)
    assert len(own) > 1 and list(found["source"]) == [f"p{n}" for n in range(16)]
    assert found[1]["score"] == pytest.approx(
        (weights @ model(**batch).logits / weights.sum()).softmax(0).max().item(), abs=1e-5
    )
    embedding = padloom.predictions(trainer_for(model.hbert, rows), rows)[1]["embedding"]
    assert_close(torch.tensor(embedding), weights @ model.hbert(**batch).pooler_output / weights.sum())
    with pytest.raises(ValueError, match="windows of a record are not adjacent"):
        padloom.predictions(trainer_for(model, rows), rows.shuffle(seed=0))


def test_leaves_come_in_document_order():
    path = write("a.html", "<ul><li>a<li>b</ul>c<ol><li>d<li>e</ol>f")
    rows = padloom.load_dataset("hbert", "html", data_files=path, tokenizer=TINY, keep_text=True, split="train")
    assert rows[0]["leaf_text"] == list("cfabde")
    assert list(padloom.predictions(trainer_for(made(HBertForLeafClassification), rows), rows)["leaf_text"]) == list(
        "abcdef"
    )


def test_a_checkpoint_from_before_the_layout_gives_its_old_outputs():
    folder = ROOT / "tests/checkpoints/page-model-1"
    model, info = HBertForLeafClassification.from_pretrained(folder, output_loading_info=True)
    rows = padloom.load_dataset("hbert", "html", data_files=SAMPLES / "hbert/lamp.html", tokenizer=TINY, layout=True)
    logits = model(**HBertCollator(TINY)(rows["train"].to_list())).logits
    assert not any(info.values())
    assert_close(logits, torch.tensor(json.loads((folder / "logits.json").read_text())))
