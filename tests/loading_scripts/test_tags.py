import json
from itertools import groupby

import datasets
import numpy as np
import pytest
from seqeval.metrics import f1_score
from transformers import AutoTokenizer, DataCollatorForTokenClassification, Trainer, TrainingArguments

import padloom
from collators import TagCollator
from padloom.demo import SAMPLES
from tests.families import tiny_model
from tests.helpers import assert_same_batch, delimited, jsonl, refusal, three_ways, write

SENTENCES = [[("#", "O"), ("New York", "B-LOC")], [("\u200b", "O"), ("1", "-")]]


def tagged(rows, names):
    """The sentences that the rows hold, as words with their tags."""
    sentences = []
    for row in rows:
        pairs = list(zip(row["words"], (names[label] for label in row["labels"] if label != -100), strict=True))
        sentences += [pairs if row["part"] == 0 else sentences.pop() + pairs]
    return sentences


def load(name, content, tokenizer="bytes", **options):
    return padloom.load_dataset("tags", data_files=write(name, content), tokenizer=tokenizer, split="train", **options)


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
)
def test_every_real_word_keeps_its_tag(name, real):
    tokenizer, expected = padloom.load_tokenizer(name), {}
    splitting = (
        AutoTokenizer.from_pretrained(name, add_prefix_space=True) if name.endswith("/roberta-base") else tokenizer
    )
    for split, file in (("train", "train"), ("validation", "dev")):
        runs = groupby((real / f"wnut17/{file}.conll").read_text().split("\n"), lambda line: not line.strip())
        expected[split] = [[tuple(line.split("\t")) for line in lines] for blank, lines in runs if not blank]
    expected["test"] = [[("a", "O"), ("\u200b", "B-person"), ("b", "I-person")]]
    files = {
        "train": real / "wnut17/train.conll",
        "dev": real / "wnut17/dev.conll",
        "test": write("a", "a\tO\n\u200b\tB-person\nb\tI-person"),
    }
    for max_length in (16, 512):
        splits = padloom.load_dataset("tags", data_files=files, tokenizer=tokenizer, max_length=max_length)
        names = padloom.label_options(splits)["id2label"]
        assert {split: tagged(rows.to_list(), names) for split, rows in splits.items()} == expected
        assert max(map(len, splits["train"]["input_ids"])) <= max_length
    assert splits.num_rows == {"train": 3394, "validation": 1009, "test": 1}
    encoded = splitting(list(splits["train"]["words"]), is_split_into_words=True, split_special_tokens=True)
    for number, row in enumerate(splits["train"].to_list()):
        if len(set(words := encoded.word_ids(number))) > len(row["words"]):  # Each word has a token.
            assert row["input_ids"] == encoded.input_ids[number]
            assert [label != -100 for label in row["labels"]] == [
                w not in (None, v) for v, w in zip([None, *words], words, strict=False)
            ]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.conll", "-DOCSTART-\tO\n\n#\tO\nNew York\tB-LOC\n \n\n\u200b\tO\n1\t-", {}),
        (
            "a.txt",
            "\ufeff# text = x\r\n#\tO\tx\r\nNew York\tB-LOC\tx\r\n\r\n\u200b\tO\tx\r\n1\t-\tx\t\r\n",
            {"tag_column": 1},
        ),
        (
            "a.conllu",
            "# newdoc\n1-2\tx\t_\t_{0}1\t#\t_\tO{0}2\tNew York\t_\tB-LOC{0}\n"
            "# a\tb\n1\t\u200b\t_\tO{0}1.1\tx\t_\t_{0}2\t1\t_\t-{0}".format("\t_" * 6 + "\n"),
            {},
        ),
        (
            "a.jsonl",
            jsonl({"w": [w for w, _ in s], "t": [t for _, t in s]} for s in SENTENCES),
            {"tokens_key": "w", "tags_key": "t"},
        ),
        (
            "a.jsonl",
            jsonl({"tokens": [w for w, _ in s], "tags": [0, 2 - n]} for n, s in enumerate(SENTENCES)),
            {"label_names": ["O", "-", "B-LOC"]},
        ),
    ],
    ids=range(5),
)
def test_every_layout_gives_the_same_sentences(name, content, options, tiny):
    rows = three_ways("tags", data_files=write(name, content), tokenizer=tiny, **options)["train"]
    names = padloom.report(load(name, content, tiny, **options)).label_names
    assert (names, tagged(rows, names)) == (["O", "-", "B-LOC"], SENTENCES)


def test_spaces_comments_and_a_big_file_in_two_processes():
    sentence = "-DOCSTART- -X- O\n\n# sent_id = 1\n# NN O\nb  NN   B-x \n\n# a comment of many words\nc NN O\n\n"
    rows = three_ways("tags", data_files=write("a.txt", sentence * 2000), tokenizer="bytes")["train"]
    assert tagged(rows, ["O", "B-x"]) == [[("#", "O"), ("b", "B-x")], [("c", "O")]] * 2000


def test_the_names_of_a_parquet_class_label():
    rows = datasets.Dataset.from_dict({"tokens": [["a", "b"]], "tags": [[1, 0]]})
    rows.cast_column("tags", datasets.Sequence(datasets.ClassLabel(names=["z", "y", "x"]))).to_parquet("a.parquet")
    rows = padloom.load_dataset("tags", data_files="a.parquet", tokenizer="bytes")["train"]
    assert (padloom.report(rows).label_names, tagged(rows, "zyx")) == (["z", "y", "x"], [[("a", "y"), ("b", "z")]])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.conll", "a O\n\nb O\nc d O\n", "a.conll:4: the line 'c d O' has 3 cells, but the file's first has 2"),
        ("a.conll", "a\tO\nb\n", "a.conll:2: the line 'b' has 1 cells"),
        (
            "a.jsonl",
            jsonl([{"tokens": ["a"], "tags": ["O"]}, {"tokens": ["a", "b"], "tags": ["O"]}]),
            "a.jsonl:2: there are 2 words and 1 tags",
        ),
        ("a.jsonl", jsonl([{"tokens": ["a"], "tags": [None]}]), "a.jsonl:1: 'tags' holds a null"),
        ("a.jsonl", jsonl([{"tokens": "a b", "tags": ["O"]}]), "a.jsonl:1: 'tokens' is 'a b', not a list"),
        ("a.jsonl", jsonl([{"tokens": ["a"], "ner_tags": [0]}]), "Name the right one with tags_key="),
    ],
)
def test_bad_input_names_its_line(name, content, words):
    assert words in refusal(load, name, content)


@pytest.mark.parametrize("side", ["left", "right"])
def test_batches_are_the_stock_ones(side, tiny):
    tiny.padding_side = side
    rows = padloom.load_dataset("tags", data_dir=SAMPLES / "tags", tokenizer=tiny)["train"].select_columns(
        ["input_ids", "labels"]
    )
    assert_same_batch(
        TagCollator(tiny)(rows.__getitems__(range(9))), DataCollatorForTokenClassification(tiny)(list(rows.take(9)))
    )


@pytest.mark.slow
def test_predictions_go_straight_into_seqeval(tiny):
    files = {
        "train": SAMPLES / "tags/train.conll",
        "dev": SAMPLES / "tags/dev.conll",
        "test": write("a.txt", "xyz\nlamp\n"),
    }
    splits = padloom.load_dataset("tags", data_files=files, tokenizer=tiny, max_length=7)
    options = padloom.label_options(splits)
    model = padloom.unpad(tiny_model("bert", "TokenClassification", **options))
    trainer = Trainer(model, TrainingArguments("out", learning_rate=0.01), TagCollator(tiny), splits["train"])
    trainer.train()
    found = padloom.predictions(trainer, splits["validation"])[:]
    assert [list(zip(*pair, strict=True)) for pair in zip(found["words"], found["tags"], strict=True)] == tagged(
        splits["validation"], options["id2label"]
    )
    assert len(found["words"]) == 12 < len(splits["validation"])
    assert f1_score(found["tags"], found["prediction"]) > 0.9
    assert padloom.predictions(trainer, splits["test"])[0]["words"] == ["xyz", "lamp"]
    assert padloom.predictions(trainer, splits["test"]).column_names == ["words", "source", "prediction", "score"]
    assert "lamp «B-product»" in str(padloom.inspect(load("b.conll", "lamp B-product\n", tiny)))


OSLO = [[("In", "O"), ("Oslo", "B-LOC")], [("1", "O"), ("2", "O"), ("Bergen", "B-LOC")]]


def written(line, before="", above=""):
    blocks = ("".join(line.format(n=n, word=word, tag=tag) + "\n" for n, (word, tag) in enumerate(s, 1)) for s in OSLO)
    return above + "\n".join(before + block for block in blocks)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (written("{n}\t{word}\t{tag}"), {}),
        (written("{n} {word} {tag}"), {}),
        (written("{tag}\t{word}"), {}),
        (written("{tag} {word} NN"), {"tag_column": 0}),
        (written("x\t{word}\t{tag}"), {"word_column": 1}),
        (written("doc\t0\t{n}\t{word}\t{tag}"), {}),
        (written("{word}\t{tag}", above="word\ttag\n"), {}),
        (written('{n}\t"{word}"\t"{tag}"', above='"id"\t" token "\t"tag"\n'), {}),
        (written("{word} {tag}", above="Token Label\n\n"), {}),
        (written("{n}\t{tag}\t{word}\tx", above="id\tner\ttoken\tnote\n"), {}),
        (written("# line = 1\n{word}\t{tag}\t_", above="TOKEN\tNE-COARSE\tMISC\n"), {"tag_column": 1}),
        (written("{word}\t{tag}", before="#\thttp://example.org\t[2009]\n"), {}),
        (written("{n}\t{word}\t{tag}\tO", before="#\thttp://example.org\t[2009]\t\t\n"), {"tag_column": 2}),
    ],
    ids=range(13),
)
def test_numbers_headers_and_comments_are_no_words(content, options):
    rows = load("a.tsv", content, **options)
    assert (padloom.report(rows).label_names, tagged(rows, ["O", "B-LOC"])) == (["O", "B-LOC"], OSLO)


def test_columns_that_leave_a_doubt():
    message = refusal(load, "a.tsv", written("{n}\t{word}\t{tag}\t-"))
    assert "column 2 ('O', 'B-LOC'), 3 ('-'). Choose one with tag_column=" in message
    assert padloom.report(load("a.tsv", written("{word}\tNN\t{tag}"))).unused_columns == ["column 1"]
    swapped = "".join(f"{('NOUN', 'VERB')[n % 2]}\tword{n}\n" for n in range(50))
    assert "word_column=" in refusal(load, "a.tsv", swapped)
    assert load("a.tsv", swapped, tag_column=0)[0]["words"][:2] == ["word0", "word1"]


@pytest.mark.parametrize(
    "text", ["Ada lives in Oslo\nBo left Rome today\n", "Ada lives in Oslo .\n\n Hi \nBo left .\n"]
)
def test_plain_sentences_keep_all_their_words(text):
    assert list(load("a.txt", text, tags_key=None)["words"]) == [line.split() for line in text.split("\n") if line]
    assert "pass tags_key=None" in refusal(load, "a.txt", text)


def test_a_real_numbered_file(real):
    path = real / "uner/en_pud-ud-test.iob2"
    assert "tag_column=" in refusal(padloom.load_dataset, "tags", data_files=path, tokenizer="bytes")
    rows = padloom.load_dataset("tags", data_files=path, tokenizer="bytes", tag_column=2, split="train")
    blocks = [[line.split("\t") for line in block.split("\n")] for block in path.read_text().strip().split("\n\n")]
    expected = [[(cells[1], cells[2]) for cells in block if cells[0].isdigit()] for block in blocks]
    assert tagged(rows, padloom.report(rows).label_names) == expected and len(expected) == 1000


@pytest.mark.parametrize(("odd", "words"), [("b-loc", "differ only in case"), ("0", "mix a number and a word")])
def test_tags_follow_the_rules_of_labels(odd, words):
    content = f"a O\nb B-LOC\n\nc {odd}\n"
    assert words in (message := refusal(load, "a.conll", content)) and "a.conll:4" in message
    assert tagged(load("a.conll", content, label_names=["O", "B-LOC", odd]), ["O", "B-LOC", odd])[1] == [("c", odd)]


def test_ids_stay_as_they_are_and_minus_100_is_no_tag():
    rows = load("a.jsonl", jsonl([{"tokens": list("abcd"), "tags": [10, -100, 2, 0]}]))
    assert rows[0]["labels"][::2] == [10, -100, 2, 0] and padloom.report(rows).label_names == list(map(str, range(11)))
    assert padloom.report(rows).splits["train"].losses == {"words without a tag": 1}
    content = jsonl([{"tokens": list("ab"), "tags": [-1, 0]}])
    assert "missing_label=-1" in refusal(load, "a.jsonl", content)
    assert load("a.jsonl", content, missing_label=-1)[0]["labels"][::2] == [-100, 0]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("spell", [json.dumps, str, lambda items: str(np.array(items))])
def test_lists_in_the_cells_of_a_table(spell, name):
    words, tags = ["It's", '"a, b"', "\\", "]"], [0, 1, 1, 0]
    content = delimited([{"tokens": spell(words), "tags": spell(tags)}], "\t" if name == "a.tsv" else ",")
    assert tagged(load(name, content), [0, 1]) == [list(zip(words, tags, strict=True))]
