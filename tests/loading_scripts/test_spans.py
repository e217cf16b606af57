import gzip
import json
import random
from collections import defaultdict

import pytest

import padloom
from padloom.demo import SAMPLES
from tests.helpers import delimited, jsonl, parquet, refusal, three_ways, write

TINY = SAMPLES / "tokenizer"
NAMES = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
TEXT, LAMP, NOISY = "my lamp is noisy", (3, 7, "thing"), (11, 16, "view")


def load(records, name="a.jsonl", **options):
    content = jsonl(records) if name.endswith("l") else json.dumps(records) if name.endswith("json") else records
    return padloom.load_dataset(
        "spans", data_files=write(name, content), split="train", **{"tokenizer": TINY} | options
    )


def decoded(rows):
    """Each record's spans, from its labels and offsets alone."""
    names, tags = padloom.report(rows).label_names, defaultdict(dict)
    for row in rows:
        own = tags[row["source"]]
        for label, place in zip(row["labels"], row["offsets"], strict=True):
            if label != -100 and place[1] > place[0] and not own.get(tuple(place), "").startswith("B"):
                own[tuple(place)] = names[label]
    found = []
    for own in tags.values():
        found.append(spans := [])
        for (start, end), tag in sorted(own.items()):
            if tag != "O":
                spans.append((start if tag[0] == "B" else spans.pop()[0], end, tag[2:]))
    return found


def losses(rows):
    return padloom.report(rows).splits["train"].losses


def as_objects(*keys):
    return [dict(zip(keys, span, strict=True)) for span in (LAMP, NOISY)]


def results(*spans):
    values = [{"start": s, "end": e, "text": TEXT[s:e], "labels": [label]} for s, e, label in spans]
    return [{"type": "labels", "from_name": "label", "to_name": "text", "value": value} for value in values]


VALUES = [result["value"] for result in results(LAMP, NOISY)]
LAYOUTS = {
    "doccano": {"id": 1, "text": TEXT, "label": [NOISY, LAMP], "Comments": []},
    "doccano 1.4": {"id": 1, "data": TEXT, "label": [LAMP, NOISY]},
    "doccano 1.0": {"text": TEXT, "annotations": as_objects("start_offset", "end_offset", "label")},
    "doccano relations": {"text": TEXT, "entities": as_objects("start_offset", "end_offset", "label"), "relations": []},
    "Prodigy": {"text": TEXT, "spans": as_objects("start", "end", "label"), "answer": "accept", "label": "a class"},
    "Doc.to_json": {"text": TEXT, "ents": as_objects("start", "end", "label"), "spans": {}, "tokens": [{"id": 0}]},
    "span group": {"text": TEXT, "ents": [], "spans": {"sc": as_objects("start", "end", "label")}},
    "spaCy": [TEXT, {"entities": [LAMP, NOISY]}],
    "datasets": {"text": TEXT, "spans": {"start": [3, 11], "end": [7, 16], "label": ["thing", "view"]}},
    "JSON-MIN": {"text": TEXT, "id": 1, "annotation_id": 4, "label": VALUES},
    "Label Studio": {
        "id": 1,
        "data": {"text": TEXT},
        "annotations": [
            {"result": results(LAMP), "was_cancelled": True},
            {"result": [*results(LAMP, NOISY), {"type": "relation", "from_id": "a", "to_id": "b"}]},
            {"result": results(NOISY, LAMP)},
        ],
        "predictions": [{"result": results(LAMP)}],
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tools_export(layout):
    rows = load([LAYOUTS[layout]], "a.json")
    assert rows[0]["labels"] == [-100, 0, 1, 0, 3, -100] and rows[0]["text"] == TEXT
    assert padloom.report(rows).label_names == ["O", "B-thing", "I-thing", "B-view", "I-view"]
    assert losses(rows) == {}


def test_tables():
    files = [("a.csv", delimited([{"text": TEXT, "label": cell}])) for cell in (json.dumps(VALUES), [LAMP, NOISY])]
    for name, content in [*files, ("a.parquet", parquet([LAYOUTS["Prodigy"]]))]:
        assert decoded(load(content, name)) == [[LAMP, NOISY]]


def test_what_an_annotator_rejected_or_skipped_is_left_out():
    rows = load(
        [LAYOUTS["Prodigy"] | {"answer": answer} for answer in ("reject", "accept", "ignore")] + [{"text": "a"}]
    )
    assert decoded(rows) == [[LAMP, NOISY], []] and list(losses(rows).values()) == [2]
    annotations = [[], [{"result": [], "was_cancelled": True}], [{"result": []}], [{"result": results(LAMP)}]]
    rows = load([{"data": {"text": TEXT}, "annotations": own} for own in annotations])
    assert decoded(rows) == [[], [LAMP]] and list(losses(rows).values()) == [2]
    assert len(load([LAYOUTS["JSON-MIN"]] * 2)) == 1


def one(*spans, text=TEXT):
    return [{"text": "a", "spans": []}, {"text": text, "spans": list(spans)}]


@pytest.mark.parametrize(
    ("records", "words"),
    [
        (one([11, 17, "x"]), "has 16 characters"),
        (one([-1, 2, "x"]), "does not lie within its text"),
        (one([3, 3, "x"]), "does not lie within its text"),
        (one([2, 3, "x"]), "only white space"),
        (one([3.5, 7, "x"]), "not a whole number"),
        (one([3, 7]), "is not a span"),
        (one({"start": 3, "end": 7}), "has no label"),
        (one({"start": 2, "end": 6, "text": "lamp", "label": "x"}), "' lam'. Fix it, or pass misplaced="),
        (one({"start": 3, "end": 7, "text": "lamp", "label": "x"}, text="😀 lamp"), 'offsets="utf16"'),
        (one([3, 7, "x"], text="😀 lamp is"), 'offsets="utf16"'),
        (one([0, 7, "x"], [3, 10, "y"]), "'my lamp' and 'lamp is' overlap"),
        (one([3, 5, "x"], [5, 7, "y"]), "share a token"),
        ([{"text": "a"}, {"text": TEXT, "spans": [LAMP], "label": [NOISY]}], "spans_key="),
        ([{"text": "a"}, {"text": TEXT, "spans": "3-7"}], "not a list of spans"),
        ([LAYOUTS["JSON-MIN"], LAYOUTS["JSON-MIN"] | {"label": VALUES[:1]}], "two annotators"),
        (
            [
                {"data": {"text": TEXT}, "annotations": [{"result": results(LAMP)}, {"result": results(span)}]}
                for span in (LAMP, NOISY)
            ],
            "two annotators",
        ),
    ],
)
def test_bad_spans(records, words):
    message = refusal(load, records, max_unknown_share=1)
    assert message.startswith("a.jsonl:2: ") and words in message


def test_labels_that_differ_by_a_slip():
    assert decoded(load(one(LAMP, [11, 16, " thing "])))[1] == [LAMP, (11, 16, "thing")]
    assert "(a.jsonl:2) differ only in case" in refusal(load, one(LAMP, [11, 16, "Thing"]))


def test_bad_records_can_be_skipped():
    records = [{"text": TEXT, "spans": own} for own in ([LAMP], [[0, 99, "thing"]], [LAMP, [0, 7, "thing"]], [[1]], [])]
    assert decoded(load(records, bad_records="skip")) == [[LAMP], []]


def test_the_options_that_mend_spans():
    moved = {"start": 9, "end": 13, "text": "lamp", "label": "x"}
    rows = load(one(moved, moved | {"text": "tent"}, text="lamp is a lamp"), misplaced="search")
    assert decoded(rows)[1] == [(10, 14, "x")] and list(losses(rows).values()) == [1, 1]
    assert decoded(load(one([3, 7, "x"], text="😀 lamp is"), offsets="utf16"))[1] == [(2, 6, "x")]
    rows = load(one([0, 2, "a"], [0, 7, "b"], [3, 16, "c"]), overlaps="longest")
    assert decoded(rows)[1] == [(0, 2, "a"), (3, 16, "c")] and list(losses(rows).values()) == [1]
    rows = load(one([4, 8, "x"], [10, 16, "x"]))
    assert decoded(rows)[1] == [(3, 7, "x"), (11, 16, "x")] and losses(rows) == {"spans widened to whole tokens": 1}
    spelled = {"start": 0, "end": 4, "text": "a\\nb", "labels": ["x"]}
    assert decoded(load(one(spelled, text="a\r\nb"), misplaced="search"))[1] == [(0, 4, "x")]


def test_files_without_spans():
    assert "spans_key=None" in refusal(load, [{"text": TEXT, "marks": [LAMP]}])
    assert "labels" not in load([{"text": TEXT}], spans_key=None).features
    files = {"train": write("a.jsonl", jsonl(one(LAMP))), "test": write("b.jsonl", jsonl([{"text": TEXT}]))}
    assert set(padloom.load_dataset("spans", data_files=files, tokenizer=TINY)["test"][0]["labels"]) == {-100}


def test_equal_texts_keep_their_own_spans():
    assert decoded(load([{"text": TEXT, "spans": own} for own in ([LAMP], [], [NOISY])])) == [[LAMP], [], [NOISY]]


@pytest.mark.slow
def test_three_ways():
    rows = three_ways("spans", data_dir=SAMPLES / "spans", tokenizer=TINY, max_length=9, stride=2)
    assert max(row["part"] for row in rows["train"]) > 0


WORDS = [
    "lamp",
    "Straße",
    "cafe\u0301",
    "e\u0301a\u0308",
    "😀",
    "👩\u200d💻",
    "🇩🇪",
    "中文",
    "हिन्दी",
    "(a)",
    "ﬁne",
    "<s>",
    "x" * 30,
]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_random_spans_decode_back(name):
    rng, records, tokenizer = random.Random(0), [], padloom.load_tokenizer(name)
    for _ in range(200):
        text, spans = rng.choice(["", " ", "\r\n"]), []
        for _ in range(rng.randint(1, 12)):
            words = rng.choice([" ", "\r\n"]).join(rng.choices(WORDS, k=rng.randint(1, 3)))
            spans += [(len(text), len(text) + len(words), rng.choice("ab"))] * (rng.random() < 0.4)
            text += words + rng.choice([" ", "  ", "\r\n", " \t", "\xa0"])
        records.append({"text": text, "spans": spans})
    options = {"tokenizer": tokenizer, "max_length": 24, "max_unknown_share": 1, "offsets": "codepoints"}
    rows = load(records, **options)
    assert decoded(rows) == [record["spans"] for record in records] and losses(rows) == {}

    def units(text):
        return len(text.encode("utf-16-le")) // 2

    shifted = [
        {"text": (text := r["text"]), "spans": [(units(text[:s]), units(text[:e]), k) for s, e, k in r["spans"]]}
        for r in records
    ]
    assert load(shifted, **options | {"offsets": "utf16"}).to_list() == rows.to_list()


@pytest.mark.parametrize("name", NAMES)
def test_real_spans_decode_back(real, name):
    path, tokenizer = real / "fashion_spans/train.jsonl.gz", padloom.load_tokenizer(name)
    records = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    for length in (512, 64):
        rows = padloom.load_dataset("spans", data_files=path, tokenizer=tokenizer, max_length=length, stride=20)[
            "train"
        ]
        stock = tokenizer(
            [r["text"] for r in records], max_length=length, stride=20, truncation=True, return_overflowing_tokens=True
        )
        assert list(rows["input_ids"]) == stock["input_ids"]
        wider = 0
        for record, found in zip(records, decoded(rows), strict=True):
            for span, (start, end, _) in zip(sorted(record["spans"], key=lambda s: s["start"]), found, strict=True):
                assert start <= span["start"] and span["end"] <= end <= span["end"] + 3
                wider += record["text"][start:end] != record["text"][span["start"] : span["end"]].strip()
        assert wider == losses(rows).get("spans widened to whole tokens", 0) < 5


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_offsets_are_those_of_the_tokenizer(name):
    rng, tokenizer = random.Random(0), padloom.load_tokenizer(name)
    words = [
        "lamp",
        "Unbelievably,",
        "##a",
        "(it's)",
        "Ġo",
        "Straße",
        "İstanbul",
        "ПРИВЕТ",
        "中文",
        "a-b",
        "3.14",
        "Ã©",
        "é",
    ]
    texts = [" ".join(rng.choices(words, k=6)) for _ in range(100)]
    rows = load([{"text": text} for text in texts], tokenizer=tokenizer, spans_key=None, max_unknown_share=1)
    for text, ours, theirs in zip(
        texts, rows["offsets"], tokenizer(texts, return_offsets_mapping=True)["offset_mapping"], strict=True
    ):
        assert [text[slice(*place)] for place in ours] == [text[slice(*place)].strip() for place in theirs]
