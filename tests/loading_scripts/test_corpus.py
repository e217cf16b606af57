import gzip
import json
import math
from collections import defaultdict

import pytest
import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import padloom
from collators import CausalCollator, MaskedCollator
from loading_scripts.fields import documents
from loading_scripts.files.readers import whole_files
from loading_scripts.tokens import pieces
from padloom.demo import SAMPLES
from tests.helpers import jsonl, refusal, three_ways, write

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(tokenizer, **options):
    return padloom.load_dataset("corpus", tokenizer=tokenizer, max_unknown_share=1, **options)


def assert_every_token_once(rows, texts, tokenizer, max_length):
    """`texts` are by source."""
    joined, masked = defaultdict(list), tokenizer.mask_token_id is not None
    for row in rows:
        ids, earlier = row["input_ids"], joined[row["source"]]
        assert len(earlier) == row["part"] * (max_length - 2 * masked) and len(ids) <= max_length
        assert not masked or (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
        earlier += ids[1:-1] if masked else ids
    expected = tokenizer(
        list(texts.values()), add_special_tokens=False, split_special_tokens=True, verbose=False
    ).input_ids
    assert list(joined.items()) == list(
        zip(texts, (ids + [tokenizer.eos_token_id] * (not masked) for ids in expected), strict=True)
    )


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", SMOL, "google-bert/bert-base-uncased"])
def test_real_documents(name, real):
    with gzip.open(real / "wcxb_text/documents.jsonl.gz") as file:
        texts = {record["id"]: record["text"] for record in map(json.loads, file)}
    tokenizer = padloom.load_tokenizer(name)
    rows = load(tokenizer, data_dir=real / "wcxb_text")["train"].to_list()
    assert_every_token_once(rows, texts, tokenizer, min(tokenizer.model_max_length, 1024))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", "google-bert/bert-base-multilingual-cased", "google-t5/t5-small"]
)
@pytest.mark.parametrize("file", ["a.txt", "a.jsonl"])
def test_a_long_text_in_pieces_has_the_ids_of_the_whole(name, file, monkeypatch):
    monkeypatch.setattr(whole_files, "BLOCK_SIZE", 7001)
    for module in (pieces, documents):
        monkeypatch.setattr(module, "PIECE", 3000)
    text = "".join(f"Word{n}  isn't\n\n unpronounceable, {n * 7919} " for n in range(900)) + "".join(
        f"中文{'字' * (n % 9)}，" for n in range(2000)
    )
    tokenizer = padloom.load_tokenizer(name)
    rows = load(tokenizer, data_files=write(file, text if file == "a.txt" else jsonl([{"text": text}])), max_length=99)
    assert_every_token_once(rows["train"], {file + ":1" * (file != "a.txt"): text}, tokenizer, 99)
    assert padloom.report(rows).splits["train"].counts["read"] == 1


def test_a_folder_of_documents_loads_whole(gpt2):
    texts = {"how-to-train-a-dog.txt": "Sit.\n", "notes.md": "# <|endoftext|>", "test.txt": "a b c d e"}
    for name, text in (texts | {"README.md": "About", "empty.txt": " \n"}).items():
        write(f"d/{name}", text)
    assert_every_token_once(three_ways("corpus", data_dir="d", tokenizer=gpt2, max_length=3)["train"], texts, gpt2, 3)
    report = padloom.report(load(gpt2, data_dir="d"))
    assert (report.left_out_files, report.splits["train"].losses) == (["d/README.md"], {"left out as empty": 1})
    write("d/train.txt", "x")
    assert "look like splits" in refusal(load, gpt2, data_dir="d")


@pytest.mark.parametrize(
    ("document", "texts"), [("paragraph", {1: "a\nb", 5: " c"}), ("line", {1: "a", 2: "b", 5: " c"})]
)
def test_paragraphs_and_lines(document, texts, gpt2):
    write("a.txt", "a\r\nb\r\n \r\n\r\n c\r\n\r\n" * 6000)
    rows = three_ways("corpus", data_files="a.txt", tokenizer=gpt2, document=document)["train"]
    expected = {f"a.txt:{6 * n + line}": text for n in range(6000) for line, text in texts.items()}
    assert_every_token_once(rows, expected, gpt2, 1024)


def test_a_hold_out_keeps_a_documents_rows_together(gpt2):
    write("a.jsonl", jsonl({"text": f"document {n} " * 9, "year": n} for n in range(40)))
    splits = three_ways(
        "corpus", data_files="a.jsonl", tokenizer=gpt2, max_length=4, split_ratios="1/1", keep_columns="year"
    )
    train, validation = ({row["year"] for row in rows} for rows in splits.values())
    assert train and validation and sorted([*train, *validation]) == list(range(40))


def test_a_document_begins_with_bos_if_the_tokenizer_adds_one(roberta):
    rows = load(roberta, data_files=write("a.txt", "a b c d"), objective="causal", max_length=4)["train"]
    assert list(map(roberta.decode, rows["input_ids"])) == ["<s>a b c", " d</s>"]


def test_perplexity_equals_a_plain_computation(gpt2):
    write("a.txt", "\n".join(f"The lamp number {n} is bright." + " It works." * n for n in range(9)))
    rows = load(gpt2, data_files="a.txt", document="line", max_length=24)["train"]
    model, total, count = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval(), 0, 0
    with torch.no_grad():
        for ids in map(torch.tensor, rows["input_ids"]):
            total += torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="sum").item()
            count += len(ids) - 1
    arguments = TrainingArguments("out", per_device_eval_batch_size=len(rows))
    loss = Trainer(padloom.unpad(model), arguments, CausalCollator(gpt2)).evaluate(rows)["eval_loss"]
    assert math.exp(loss) == pytest.approx(math.exp(total / count), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_masks_cover_whole_words(name, request):
    tokenizer, text = request.getfixturevalue(name), "An unpronounceable hippopotamus, outmanoeuvred. " * 25
    rows = load(tokenizer, data_files=write("a.txt", f"{text}\nShort"), document="line")["train"]
    first, second = (MaskedCollator(tokenizer)(rows.__getitems__([0, 1])) for _ in range(2))
    chosen, words = (first["labels"] != -100), tokenizer(text).word_ids()
    masked = {word for word, is_chosen in zip(words, chosen[0].tolist(), strict=True) if is_chosen}
    assert None not in masked and [word in masked for word in words] == chosen[0].tolist()
    assert 0.08 < len(masked) / max(filter(None, words)) < 0.25 and chosen[1].sum() == 1
    assert torch.where(chosen, first["labels"], first["input_ids"])[0].tolist() == rows[0]["input_ids"]
    assert not torch.equal(first["labels"], second["labels"])
    seeded = MaskedCollator(tokenizer, seed=1)
    assert torch.equal(seeded(list(rows))["labels"][0], seeded([rows[0]])["labels"][0])


def sources(**options):
    rows = padloom.load_dataset("corpus", tokenizer=SAMPLES / "tokenizer", split="train", **options)
    return sorted(rows["source"]), sorted(padloom.report(rows).left_out_files)


@pytest.mark.parametrize(
    "names",
    [
        ["ptb.train.txt", "ptb.test.txt", "other.txt"],
        ["stories-train.txt", "stories-valid.txt"],
        ["stories-1.txt", "stories-valid.txt", "other.txt"],
        ["stories.txt", "stories_test.txt"],
    ],
)
def test_names_that_differ_only_in_a_split_are_refused(names):
    for name in names:
        write(f"d/{name}", "lamp")
    for files in ({"data_dir": "d"}, {"data_files": "d/*.txt"}):
        message = refusal(sources, **files)
        assert names[0] in message and names[1] in message and "look like splits" in message


def test_titles_that_hold_a_splits_word_still_load():
    names = ["blood-test.txt", "blood.txt", "how-to-train-a-dog.txt", "is-it-valid.txt"]
    for name in names:
        write(f"d/{name}", "lamp")
    assert sources(data_dir="d") == (names, [])


def test_what_a_glob_names_is_loaded_and_the_rest_is_reported():
    for name in ("__init__.py", "train.py", "test_lamp.py", "guide.rst", "README.md", "_build/a.py", ".git/b.py"):
        write(f"d/{name}", "lamp")
    assert sources(data_files="d/**/*.py") == (["__init__.py", "test_lamp.py", "train.py"], ["d/_build/a.py"])
    left_out = ["d/README.md", "d/__init__.py", "d/_build", "d/test_lamp.py", "d/train.py"]
    assert sources(data_dir="d") == (["guide.rst"], left_out)
