import math
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import padloom
from collators import ArticleCollator
from padloom.demo import SAMPLES
from tests.helpers import assert_same_batch, refusal, write


def load(data_dir="d", **options):
    return padloom.load_dataset("articles", data_dir=data_dir, **options)


def partition(topic, paragraphs, label="train", root="d", name="part-0.parquet"):
    folder = Path(root, f"topic={topic}", f"label={label}")
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"paragraph": paragraphs}), folder / name)
    return folder


def articles_in(folder, label):
    for path in sorted(Path(folder).glob(f"*/label={label}/*.parquet")):
        for paragraph in pq.ParquetFile(path).read()["paragraph"].to_pylist():
            yield path.parts[-3].removeprefix("topic="), paragraph


@pytest.fixture(params=["sample", "real"])
def corpus(request, tiny):
    if request.param == "sample":
        return SAMPLES / "articles", tiny, 12
    tokenizer = padloom.load_tokenizer("google-bert/bert-base-multilingual-cased")
    return request.getfixturevalue("real") / "articles", tokenizer, 96


def pieces(tokenizer, text):
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


@pytest.mark.slow
def test_with_drop_a_row_is_the_whole_sentences_that_fit(corpus):
    folder, tokenizer, length = corpus
    rows = load(folder, tokenizer=tokenizer, max_length=length, overflow="drop", split="train")
    cut = 0
    for row, (topic, paragraph) in zip(rows, articles_in(folder, "train"), strict=True):
        lines = [[tokenizer.cls_token_id, *pieces(tokenizer, text), tokenizer.sep_token_id] for text in paragraph]
        lines[0][1:1] = pieces(tokenizer, topic)
        expected = []
        while lines and len(expected + lines[0]) <= length:
            expected += lines.pop(0)
        cut += bool(lines)
        assert row["input_ids"] == (expected or [*lines[0][: length - 1], tokenizer.sep_token_id])
        assert rows.features["topic"].int2str(row["topic"]) == topic
    assert padloom.report(rows).splits["train"].counts["truncated"] == cut > 0


@pytest.mark.slow
@pytest.mark.parametrize("way", [{}, {"streaming": True}, {"num_proc": 2}], ids=str)
def test_with_continue_every_token_appears_once_and_in_order(corpus, way):
    folder, tokenizer, length = corpus
    length -= 4
    rows = load(folder, tokenizer=tokenizer, max_length=length, split="train", **way)
    start, end, remaining = tokenizer.cls_token_id, tokenizer.sep_token_id, iter(rows)
    long_sentences = 0
    for topic, paragraph in articles_in(folder, "train"):
        head = [start, *pieces(tokenizer, topic)]
        for_this_article, sentences = [], [pieces(tokenizer, text) for text in paragraph]
        while sum(map(len, for_this_article)) < sum(map(len, sentences)):
            ids = next(remaining)["input_ids"]
            assert len(ids) <= length and ids[: len(head)] == head and ids[-1] == end
            for_this_article.append([])
            for token in ids[len(head) : -1]:
                if token == end:
                    for_this_article.append([])
                elif token != start:
                    for_this_article[-1].append(token)
        room = length - len(head) - 1
        long_sentences += sum(len(ids) > room for ids in sentences)
        assert for_this_article == [ids[at : at + room] for ids in sentences for at in range(0, len(ids), room)]
    assert next(remaining, None) is None and long_sentences


@pytest.mark.slow
@pytest.mark.parametrize("packed", [False, True])
def test_a_causal_model_trains_and_evaluates(corpus, packed):
    folder, tokenizer, length = corpus
    splits = load(folder, tokenizer=tokenizer, max_length=length)
    splits = padloom.pack(splits, length) if packed else splits
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=4, n_layer=1, n_head=1))
    collator = ArticleCollator(tokenizer, packed=packed, model=model)
    trainer = Trainer(model, TrainingArguments("out"), collator, splits["train"].take(2), splits["validation"].take(2))
    trainer.train()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(math.log(len(tokenizer)), rel=0.02)


def test_partitions_as_tools_write_them_give_the_same_rows():
    data = {"경제": [["하나", "둘"]], "world news": [["a"], ["b"]], "100%": [["c"]], "007": [["d"]]}
    for topic, paragraphs in data.items():
        partition(topic, paragraphs, root="plain")
        folder = partition(unicodedata.normalize("NFD", topic), paragraphs, root="nfd")
        write(folder / "_SUCCESS", "")
        write(folder / ".part-0.parquet.crc", "x")
        write(folder / "part-0.parquet.crc", "x")
    rows = [
        {"topic": topic, "label": "train", "paragraph": p} for topic, paragraphs in data.items() for p in paragraphs
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), "arrow", partition_cols=["topic", "label"])
    assert Path("arrow/topic=%EA%B2%BD%EC%A0%9C").exists()
    expected = [{"topic": rank, "paragraph": p} for rank, topic in enumerate(sorted(data)) for p in data[topic]]
    for root in ("plain", "nfd", "arrow"):
        rows = load(root, split="train", cache_dir=f"cache-{root}")
        assert (rows.features["topic"].names, rows.to_list()) == (sorted(data), expected)


def test_two_spellings_of_a_folder_are_one_topic():
    partition("world news", [["a"]])
    partition("world%20news", [["b"]])
    rows = load(split="train")
    assert (rows.features["topic"].names, list(rows["topic"])) == (["world news"], [0, 0])


def test_topics_open_no_other_partition_and_keep_their_ids():
    partition("b", [["kept"]])
    write("d/topic=a/label=train/part-0.parquet", "not Parquet")
    assert load(topics=["b"], split="train").to_list() == [{"topic": 1, "paragraph": ["kept"]}]
    Path("d/topic=a").rename("d/topic=c")
    assert load(topics="b", split="train")[0]["topic"] == 0
    assert "topic=c/label=train/part-0.parquet: the Parquet data is truncated" in refusal(load)
    with pytest.raises(ValueError, match=r"no topic 'z'\. The topics are 'b', 'c'"):
        load(topics=["z"])


def test_strings_are_split_at_line_breaks_and_empty_articles_are_counted():
    partition("a", ["one\r\n\r\ntwo\n", None, " "])
    partition("a", [[], None, ["three"]], name="part-1.parquet")
    rows = load(split="train")
    assert list(rows["paragraph"]) == [["one", "two"], ["three"]]
    assert padloom.report(rows).splits["train"].counts == {"read": 6, "rows": 2, "left out as empty": 4}
    partition("a", [["x"], ["y", None]])
    assert "part-0.parquet, row 2: paragraph is ['y', None]" in refusal(load)


def test_start_and_end_tokens(gpt2):
    partition("a", [["b", "c"]])
    a, b, c = (gpt2(text)["input_ids"][0] for text in "abc")
    eos = gpt2.eos_token_id
    assert load(tokenizer=gpt2, split="train")[0]["input_ids"] == [eos, a, b, eos, eos, c, eos]
    bare = padloom.load_tokenizer("bytes")
    with pytest.raises(ValueError, match="EOS or SEP"):
        load(tokenizer=bare)
    bare.add_special_tokens({"eos_token": "</s>"})
    assert load(tokenizer=bare, split="train")[0]["input_ids"] == [98, 99, 257, 100, 257]
    with pytest.raises(ValueError, match="leaves no room"):
        load(tokenizer=bare, max_length=2)


@pytest.mark.parametrize(
    ("side", "expected"),
    [
        ("right", {"input_ids": [1, 0, 0], "attention_mask": [1, 1, 0], "labels": [-100, 0, -100]}),
        (
            "left",
            {"input_ids": [0, 1, 0], "attention_mask": [0, 1, 1], "labels": [-100, -100, 0], "position_ids": [0, 0, 1]},
        ),
    ],
)
def test_eos_stays_a_target_where_it_also_pads(side, expected):
    tokenizer = padloom.load_tokenizer("bytes")
    tokenizer.padding_side, tokenizer.eos_token, tokenizer.pad_token = side, "<pad>", None
    batch = ArticleCollator(tokenizer)([{"input_ids": [1, 0], "topic": 3}, {"input_ids": [5, 6, 7]}])
    assert_same_batch(
        {key: value[0] for key, value in batch.items()}, {k: torch.tensor(v) for k, v in expected.items()}
    )
    assert batch["labels"][1].tolist() == [-100, 6, 7]
