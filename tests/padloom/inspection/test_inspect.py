import json
import pickle
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DataLoader

import padloom
from collators import SentenceCollator
from padloom.demo import SAMPLES
from tests.helpers import jsonl, sample, sentences, write
from tests.plain_hbert import random_row

TINY = SAMPLES / "tokenizer"


@pytest.fixture
def leaky():
    write("train.csv", 'sentence,label\n"two\nlines",pos\nlamp,pos\n\na tent,neg\nlamp,neg\n한 a b c d e f,pos\n')
    write("dev.jsonl", jsonl([{"sentence": "new", "label": "pos"}, {"sentence": " a  tent", "label": None}]))
    return padloom.load_dataset("sentence", data_dir=".", tokenizer=TINY, max_length=8)


def test_the_figures(leaky):
    found = padloom.inspect(leaky, batch_size=5).to_dict()
    train = found["splits"]["train"]
    assert (train["rows"], train["labels"], train["cut_or_left_out"]) == (5, {"pos": 3, "neg": 2}, {"truncated": 2})
    assert {part["low"]: part["count"] for part in train["lengths"]} == {3: 3, 9: 2}  # Before the cut.
    (batch,) = DataLoader(leaky["train"], 5, collate_fn=SentenceCollator(TINY))
    assert train["padding_share"] == pytest.approx(1 - batch["attention_mask"].float().mean().item())
    assert train["unknown_share"] == 1 / 26
    assert found["splits"]["validation"]["unlabelled"] == 1
    assert found["duplicates"]["train"] == {
        "count": 1,
        "examples": [{"text": "lamp", "places": {"train": ["train.csv:4", "train.csv:7"]}}],
    }
    assert found["leaks"] == {
        "count": 1,
        "examples": [{"text": "a tent", "places": {"train": ["train.csv:6"], "validation": ["dev.jsonl:2"]}}],
    }
    assert "row 1: [CLS] lamp [SEP] (5 of padding) label «pos»" in str(padloom.inspect(leaky))


def test_the_lengths_show_how_many_rows_fit_each_max_length(tiny):
    texts = ["lamp " * (1 + at * at // 8) for at in range(80)]
    rows = sentences("a.csv", "text\n" + "\n".join(texts), label_key=None, tokenizer=TINY, max_length=64)
    lengths = [len(ids) for ids in tiny(texts)["input_ids"]]
    bins = padloom.inspect({"train": rows}).to_dict()["splits"]["train"]["lengths"]
    assert {64, 128, 256, 512} <= {part["high"] for part in bins}
    assert [part["count"] for part in bins] == [sum(p["low"] <= n <= p["high"] for n in lengths) for p in bins]


def test_it_looks_at_the_rows_as_they_are_now(leaky):
    assert padloom.inspect(leaky.filter(lambda row: row["label"] is not None)).leaks.count == 0
    assert padloom.inspect(leaky.shuffle(seed=1)).leaks.examples[0].places["train"] == ["train.csv:6"]
    by_row = {"train": ["row 2"], "validation": ["row 1"]}
    assert padloom.inspect(pickle.loads(pickle.dumps(leaky))).leaks.examples[0].places == by_row
    Path("train.csv").unlink()
    assert padloom.inspect(leaky).leaks.examples[0].places["train"] == ["row 2"]


def leak(name, config=None, **options):
    (example,) = padloom.inspect(padloom.load_dataset(name, config, **options)).leaks.examples
    return example.places


def test_leaks_in_the_other_formats_have_their_places():
    write("rows/train", jsonl([random_row(0), random_row(1)]))
    write("rows/test", "\n\n" + jsonl([random_row(1)]))
    assert leak("hbert", data_dir="rows") == {"train": ["rows/train:2"], "test": ["rows/test:3"]}

    pages = {"train": SAMPLES / "hbert", "test": shutil.copy(SAMPLES / "hbert/lamp.html", "copy.html")}
    places = leak("hbert", "html", data_files=pages, tokenizer=TINY)
    assert places == {"train": ["lamp.html, part 0"], "test": ["copy.html, part 0"]}

    files = {"train": [write("a", "[[1]]\n[[2], [3]]"), write("b", "[[0]]\n[[0]]")]}
    files["test"] = [write("c", "[[2], [3]]"), write("d", "[[9]]")]
    assert leak("vectors", data_files=files) == {"train": ["a:2"], "test": ["c:1"]}

    for split, paragraphs in {"train": [[], ["a b c", "d e f"], ["lamp"]], "test": [["lamp"]]}.items():
        Path(f"topic=t/label={split}").mkdir(parents=True)
        pq.write_table(pa.table({"paragraph": paragraphs}), f"topic=t/label={split}/0.parquet")
    for options in ({}, {"tokenizer": TINY, "max_length": 7}):
        assert leak("articles", data_dir=".", **options) == {
            "train": ["topic=t/label=train/0.parquet, row 3"],
            "test": ["topic=t/label=test/0.parquet, row 1"],
        }


def test_a_page_is_shown_as_a_tree_with_its_masks():
    write("a.html", "<h1>lamp</h1>tent<ul><li>new<li>shop</ul>")
    found = padloom.inspect(padloom.load_dataset("hbert", "html", data_files="a.html", tokenizer=TINY))
    lines = [(line.depth, " ".join(p.text for p in line.pieces if p.role != "padding")) for line in found.batch[1:]]
    assert lines == [
        *[(1, "<body>"), (2, "<h1>"), (3, "[CLS] lamp"), (2, "[CLS] tent"), (2, "<ul>")],
        *[(3, "<li>"), (4, "[CLS] new"), (3, "<li>"), (4, "[CLS] shop")],
    ]
    assert {"masked", "target"} & {piece.role for line in found.batch for piece in line.pieces}
    assert found.splits["train"].padding_share == 1 - 8 / (4 * 256)


def test_causal_targets_float_labels_and_vectors():
    assert "row 0: [CLS] «" in str(padloom.inspect(sample("articles")))
    assert "row 0: [CLS] «" in str(padloom.inspect(padloom.pack(sample("articles"), 512)))
    assert "] «[[" in str(padloom.inspect(sample("vectors"), batch_size=1))
    bins = padloom.inspect(sentences("a.csv", "sentence,label\na,0.5\nb,2\nc,2\n")).splits["train"].label_values
    assert (bins[0].low, bins[0].count, bins[-1].high, bins[-1].count) == (0.5, 1, 2, 2)


def test_markup_and_escapes_stay_text():
    text = "<script>x</script><img src=x> \x1b[2J [red]a[/red] \u202e"
    content = jsonl([{"sentence": text, "label": text}] * 2)
    found = padloom.inspect(sentences("<b>\x1b.jsonl", content, tokenizer="bytes"))
    assert not {"\x1b", "\u202e"} & set(str(found) + found.to_html()) and "[red]a[/red]" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["duplicates"]["train"]["examples"][0]["text"] == text

    tags, data, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), data.append
    parser.feed(found.to_html())
    assert not tags & {"script", "img", "b", "link"}
    assert sum("<script>x</script>" in part for part in data) == 6
