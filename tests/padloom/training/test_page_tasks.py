"""Main content, fields and page types, from labelled pages to the answers for a crawl."""

import io
import random

import pytest
import torch
from typer.testing import CliRunner
from warcio import StatusAndHeaders, WARCWriter

import padloom
from collators import HBertCollator
from padloom.cli import app
from padloom.models import HBertConfig, HBertForLeafClassification, HBertForPageClassification, HBertForPreTraining
from tests.bases import assert_same_weights, base, trained
from tests.helpers import jsonl, write

pytestmark = pytest.mark.slow
WORDS = ["lamp", "tent", "radio", "chair", "kettle", "teapot", "umbrella", "bicycle", "blender", "keyboard"]


def page(seed):
    """Only the classes tell what is wanted."""
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices(WORDS, k=rng.randint(4, 9)))

    first, second, prices = text(), f"{text()}\n  {text()}", [f"${rng.randint(1, 99)}" for _ in range(2)]
    parts = [f'<div class="story"><p>{first}</p><pre>{second}</pre></div>', f'<div class="ad"><p>{text()}</p></div>']
    offer = "".join(f'<span class="price">{price}</span>' for price in prices)
    parts.append(f'<p><span class="brand">{WORDS[seed % 10]}</span>{offer}<span>buy</span></p>')
    rng.shuffle(parts)
    fields = {"brand": WORDS[seed % 10], "price": " ".join(prices)}
    html = f'<body class="{"ab"[seed % 2]}">{"".join(parts)}'
    return {"html": html, "main": f"{first}\n\n{second}", "kind": "ab"[seed % 2], "fields": fields}


def command(flags):
    write("pages.jsonl", jsonl(map(page, range(60))))
    result = CliRunner().invoke(app, f"train hbert --data-files pages.jsonl --model {base()} --output model {flags}")
    assert result.exit_code == 0, result.output


def load(**options):
    options = {"tokenizer": "base", "layout": True, "content_key": "main", "max_seq_len": 32} | options
    return padloom.load_dataset("hbert", "html", records=list(map(page, range(8))), **options)["train"]


def test_two_commands_give_the_main_text_of_a_warc_file():
    command("--content-key main")
    new = list(map(page, range(100, 110)))
    with open("new.warc.gz", "wb") as file:
        writer, headers = WARCWriter(file), StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
        for at, html in enumerate([*(own["html"] for own in new), "<script></script>"]):
            payload = io.BytesIO(html.encode())
            writer.write_record(
                writer.create_warc_record(f"http://shop.test/{at}", "response", payload, http_headers=headers)
            )
    found = padloom.predict("model", "new.warc.gz", output="a.csv")
    assert list(found["prediction"]) == [*(own["main"] for own in new), None] and found[0]["id"] == "http://shop.test/0"
    assert padloom.evaluate("model", records=new)["word_f1"] > 0.95


def test_fields():
    command("--selectors price=.price --selectors brand=.brand")
    new = list(map(page, range(100, 110)))
    found = padloom.predict("model", records=[{"html": own["html"]} for own in new])
    assert list(found["prediction"]) == [own["fields"] for own in new]
    assert padloom.evaluate("model", records=new)["accuracy"] == 1
    assert HBertConfig.from_pretrained("model").rare_classes == {"brand": 1, "price": 2}


def test_page_types():
    command("--label-key kind")
    assert list(padloom.predict("model", records=list(map(page, range(100, 110))))["prediction"]) == list("ab" * 5)


@pytest.mark.parametrize("light", [False, True])
@pytest.mark.parametrize("kind", [HBertForLeafClassification, HBertForPageClassification])
def test_a_page_does_not_depend_on_its_batch_mates(kind, light):
    base()
    rows = [*load(), *load(max_layers=1), *load(max_leaves=2)][::3]
    tokenizer, options = padloom.tokenizer_of(load()), {"layout": True, "rare_classes": {"LABEL_1": 1}}
    model, collator = kind.from_encoder("base", tokenizer, light=light, **options).eval(), HBertCollator(tokenizer)
    together = model(**collator(rows)).logits
    for row, logits in zip(rows, together, strict=True):
        (alone,) = model(**collator([row])).logits
        torch.testing.assert_close(logits[: len(alone)], alone)
    with torch.autocast("cpu"):
        torch.testing.assert_close(model(**collator(rows)).logits.float(), together, atol=0.05, rtol=0)
    with pytest.raises(ValueError, match="layout=True"):
        model(**collator(load(layout=False).to_list()))


def test_a_model_that_was_pre_trained_without_a_layout_takes_one_on():
    trained({"train": load(tokenizer=base(), layout=False)}, "base", "plain", task="pretraining", max_steps=1)
    config = trained({"train": load()}, "plain", max_steps=1).model.config
    assert config.layout and not config.light and len(padloom.predict("model", records=[page(0)])) == 1
    assert isinstance(trained({"train": load()}, "base", task="pretraining", max_steps=1).model, HBertForPreTraining)
    assert len(padloom.predict("model", records=[page(0)])[0]["embedding"]) == 32


def test_accumulated_gradients_add_up(monkeypatch):
    monkeypatch.setattr("padloom.models.layout.NAME_DROPOUT", 0)
    rows, models = load(tokenizer=base(), max_leaves=3), []
    for size, steps in ((4, 1), (1, 4)):
        torch.manual_seed(0)
        model = HBertForLeafClassification.from_encoder("base", padloom.tokenizer_of(rows), light=True, node_dropout=0)
        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps, "warmup_steps": 0}
        splits = {"train": rows.take(4), "validation": rows}
        models.append(trained(splits, model, max_steps=1, optim="sgd", learning_rate=1, **sizes).model)
    assert_same_weights(*models)


def test_predictions_say_which_leaf_each_is_for():
    def nested(record):
        return record | {"html": record["html"].replace("</pre>", "</pre>the end")}

    rows = load(tokenizer=base(), keep_text=True, max_leaves=3, record_fn=nested)
    found = padloom.predictions(trained({"train": rows}, "base", max_steps=1), rows)
    texts = {(row["source"], row["part"], at): text for row in rows for at, text in enumerate(row["leaf_text"])}
    assert {(leaf["source"], leaf["part"], leaf["leaf"]): leaf["leaf_text"] for leaf in found} == texts
    assert list(found["leaf_text"]) != list(texts.values())
