import json
from collections import defaultdict

import pytest

import padloom
from collators import QACollator
from padloom.demo import SAMPLES
from tests.helpers import delimited, jsonl, parquet, refusal, three_ways, write
from tests.loading_scripts.test_spans import NAMES, TINY, losses

CONTEXT = "my lamp is noisy, the tent is flimsy"
ASKED, ANSWER = {"question": "what is flimsy?", "context": CONTEXT}, {"text": "the tent", "answer_start": 18}
NESTED = {"context": CONTEXT, "qas": [{"question": ASKED["question"], "answers": [ANSWER]}]}
COLUMNS = {"answers": {"text": ["the tent"], "answer_start": [18]}}


def load(content, name="a.jsonl", **options):
    path = write(name, jsonl(content) if isinstance(content, list) else content)
    return padloom.load_dataset("qa", data_files=path, split="train", **{"tokenizer": TINY} | options)


def targets(rows):
    """For each question, the places that its windows point at."""
    found = defaultdict(set)
    for row in rows:
        start, end = row["offsets"][row["start_positions"]][0], row["offsets"][row["end_positions"]][1]
        found[row["source"]] |= {(start, end)} - {(0, 0)}
    return found


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"version": "v2.0", "data": [{"title": "Shop", "paragraphs": [NESTED]}]})),
        ("a.json", json.dumps({"data": [ASKED | COLUMNS]})),
        ("a.json", json.dumps([NESTED])),
        ("a.jsonl", [{"paragraphs": [NESTED]}]),
        ("a.jsonl", [ASKED | {"answers": [ANSWER, {"text": "tent", "answer_start": 22}]}]),
        ("a.jsonl", [ASKED | {"answers": ["the tent"]}]),
        ("a.parquet", parquet([ASKED | COLUMNS])),
        ("a.parquet", parquet([NESTED])),
        ("a.csv", delimited([ASKED | COLUMNS])),
        ("a.csv", delimited([ASKED | {"answer": "the tent", "answer_start": 18}])),
    ],
    ids=range(10),
)
def test_layouts(name, content):
    (row,) = load(content, name)
    assert (row["start_positions"], row["end_positions"], row["answers"][0]) == (11, 12, "the tent")
    assert row["token_type_ids"] == [0] * 6 + [1] * 10 and row["context"] == CONTEXT


def test_a_question_without_an_answer_points_at_the_first_token():
    unanswered = [{"answers": []}, {"answers": {"text": [], "answer_start": []}}, COLUMNS | {"is_impossible": True}]
    rows = load([ASKED | own for own in unanswered])
    assert list(rows["start_positions"]) == list(rows["end_positions"]) == [0] * 3


def test_only_a_window_with_the_whole_answer_points_at_it():
    context = " ".join("abcdefghijklmnopqrstuvwxyz")
    records = [{"question": "what", "context": context, "answer": answer} for answer in ("h i j", "a", context)]
    rows = load(records, max_length=12, stride=0)
    first = [(row["context"].strip(), row["start_positions"], row["end_positions"]) for row in rows][:3]
    assert first == [("a b c d e f g h", 0, 0), ("f g h i j k l m", 5, 7), ("i j k l m n o p", 0, 0)]
    assert list(targets(rows).values()) == [{(14, 19)}, {(0, 1)}, set()]
    assert losses(rows) == {"answers longer than a window": 1}


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (ASKED | {"answers": [ANSWER | {"answer_start": 17}]}, "'what is flimsy?': the answer 'the tent' is not at 17"),
        (ASKED | {"answers": [ANSWER, ANSWER | {"answer_start": -1}]}, 'misplaced="search"'),
        (ASKED | {"answers": ["is"]}, "has no offset, and occurs 3 times"),
        (ASKED | {"answers": {"text": ["a", "b"], "answer_start": [0]}}, "differ in length"),
        (ASKED | COLUMNS | {"question": "what " * 30}, "30 tokens, which leaves no room for its context"),
        (ASKED | COLUMNS | {"context": None}, "null or missing"),
    ],
)
def test_bad_records(record, words):
    message = refusal(load, [ASKED | COLUMNS, record], max_length=32)
    assert message.startswith("a.jsonl:2") and words in message
    assert len(load([ASKED | COLUMNS, record], max_length=32, bad_records="skip")) == 1


def test_a_question_whose_answers_are_nowhere_does_not_become_unanswerable():
    absent = {"text": "radio", "answer_start": 3}
    rows = load(
        [ASKED | {"answers": own} for own in ([absent], [absent, ANSWER | {"answer_start": 0}])], misplaced="search"
    )
    assert targets(rows) == {"a.jsonl:2": {(18, 26)}} and sorted(losses(rows).values()) == [1, 1, 2]


def test_files_without_answers(tiny):
    assert "answers_key=None" in refusal(load, [ASKED])
    assert "start_positions" not in load([ASKED], answers_key=None).features
    files = {"train": write("a.jsonl", jsonl([ASKED | COLUMNS])), "test": write("b.jsonl", jsonl([ASKED]))}
    splits = padloom.load_dataset("qa", data_files=files, tokenizer=TINY)
    assert "start_positions" not in QACollator(tiny)(list(splits["test"]))
    with pytest.raises(ValueError, match="without answers"):
        QACollator(tiny)([splits["train"][0], splits["test"][0]])


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_positions_follow_the_padding(tiny, side):
    tiny.padding_side = side
    batch = QACollator(tiny)(list(load([ASKED | COLUMNS, {"question": "what", "context": "a tent", "answer": "tent"}])))
    ends = batch["input_ids"].gather(1, batch["end_positions"][:, None])
    assert tiny.batch_decode(ends) == ["tent", "tent"]


@pytest.mark.slow
def test_a_hold_out_keeps_a_contexts_questions_together():
    splits = three_ways("qa", data_files=SAMPLES / "qa/train.json", tokenizer=TINY, split_ratios="3/1")
    first, second = ({row["context"] for row in rows} for rows in splits.values())
    assert len(second) > 5 and not first & second


@pytest.mark.parametrize("name", NAMES)
def test_every_real_answer_decodes_back(real, name):
    path, tokenizer = real / "xquad/xquad.en.json", padloom.load_tokenizer(name)
    paragraphs = [own for article in json.loads(path.read_bytes())["data"] for own in article["paragraphs"]]
    asked = [(own["context"], question) for own in paragraphs for question in own["qas"]]
    for length in (64, 384):
        rows = padloom.load_dataset("qa", data_files=path, tokenizer=tokenizer, max_length=length)["train"]
        found, wider = targets(rows), 0
        for context, question in asked:
            ((start, end),), answer = found[question["id"]], question["answers"][0]
            assert start <= answer["answer_start"] and answer["text"].strip() in context[start:end]
            wider += context[start:end] != answer["text"].strip()
        assert wider == losses(rows).get("answers widened to whole tokens", 0) < 40
    pairs = [question["question"].lstrip() for _, question in asked], [context for context, _ in asked]
    stock = tokenizer(*pairs, max_length=384, stride=128, truncation="only_second", return_overflowing_tokens=True)
    assert list(rows["input_ids"]) == stock["input_ids"]


def test_real_misplaced_answers(real, bert, mbert):
    covid = {"data_dir": real / "covid_qa", "tokenizer": bert, "split": "train"}
    assert 'misplaced="search"' in refusal(padloom.load_dataset, "qa", **covid)
    rows = padloom.load_dataset("qa", misplaced="search", **covid)
    assert len(set(rows["source"])) == 1380 and losses(rows)["misplaced answers moved to the nearest occurrence"] == 234
    chinese = {"data_files": {"train": real / "cmrc2018/dev.json.gz"}, "tokenizer": mbert, "split": "train"}
    assert 'misplaced="search"' in refusal(padloom.load_dataset, "qa", **chinese)
    rows = padloom.load_dataset("qa", misplaced="search", **chinese)
    assert len(set(rows["source"])) == 3219 and losses(rows)["answers left out, as their text lacks them"] == 193
