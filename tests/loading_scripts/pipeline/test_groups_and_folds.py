"""`group_key`, `stratify` and `fold`."""

import random
from collections import Counter

import pytest

import padloom
from padloom.demo import SAMPLES
from tests.helpers import delimited, refusal, three_ways, write

RNG = random.Random(0)
TICKETS = [
    {"text": f"ticket {n}", "label": "rare" if n % 100 == 0 else "ab"[n % 3 > 0], "customer": RNG.randrange(60), "n": n}
    for n in range(600)
]


def load(records=TICKETS, **options):
    return padloom.load_dataset("sentence", records=records, **{"keep_columns": ["n"]} | options)


def of(split, key):
    return [TICKETS[n][key] for n in split["n"]]


@pytest.mark.parametrize("options", [{"split_ratios": "8/2"}, {"fold": "2/5"}, {"fold": "1/4", "stratify": True}])
def test_a_group_stays_in_one_split_whatever_the_file_type(options):
    options |= {"group_key": "customer", "keep_columns": "n"}
    splits = load(**options)
    assert set(of(splits["train"], "customer")).isdisjoint(of(splits["validation"], "customer"))
    assert sum(splits.num_rows.values()) == 600 and 50 < len(splits["validation"]) < 200
    assert splits["train"].column_names == ["sentence", "label", "n"] and padloom.report(splits).unused_columns == []
    rows = three_ways("sentence", data_files=write("a.csv", delimited(TICKETS)), **options)["validation"]
    assert [int(row["n"]) for row in rows] == list(splits["validation"]["n"])
    assert padloom.inspect(splits).shared_groups.count == 0


def test_records_without_a_group_go_by_their_text_and_a_wrong_key_is_an_error():
    nameless = [record | {"customer": None} for record in TICKETS]
    by_text = list(load(split_ratios="8/2")["validation"]["n"])
    assert list(load(nameless, split_ratios="8/2", group_key="customer")["validation"]["n"]) == by_text
    assert "Name the right one with group_key=" in refusal(load, split_ratios="8/2", group_key="client")


@pytest.mark.parametrize("stratify", [False, True])
def test_each_record_is_in_the_validation_of_one_fold(stratify):
    folds = [load(fold=f"{n}/5", stratify=stratify) for n in range(1, 6)]
    assert sorted(n for fold in folds for n in fold["validation"]["n"]) == list(range(600))
    assert all(sorted([*fold["train"]["n"], *fold["validation"]["n"]]) == list(range(600)) for fold in folds)
    assert not stratify or [len(fold["validation"]) for fold in folds] == [120] * 5


def test_each_class_gets_its_shares_and_an_absent_one_is_named():
    totals, chosen, noted = Counter(record["label"] for record in TICKETS), set(), 0
    for seed in range(6):
        splits = load(split_ratios="8/1/1", stratify=True, seed=seed)
        for name, share in (("validation", 0.1), ("test", 0.1)):
            found = Counter(of(splits[name], "label"))
            assert all(found[label] and abs(found[label] - share * total) < 1 for label, total in totals.items())
        assert padloom.report(splits).notes == []
        chosen.add(tuple(splits["test"]["n"]))
        plain = load(split_ratios="9/1", seed=seed)
        is_absent = "rare" not in of(plain["validation"], "label")
        assert is_absent == ("gives validation no record of 'rare'" in str(padloom.report(plain)))
        assert is_absent == ("Classes with no rows: 'rare'" in str(padloom.inspect(plain)))
        noted += is_absent
    assert len(chosen) == 6 and noted


def test_groups_of_mixed_classes_come_as_near_as_those_of_scikit_learn():
    from sklearn.model_selection import StratifiedGroupKFold

    labels, groups = ([record[key] for record in TICKETS] for key in ("label", "customer"))

    def error(folds):
        counts = [Counter(labels[n] for n in fold) for fold in folds]
        return sum(abs(own[label] / total - 0.2) for own in counts for label, total in Counter(labels).items())

    ours = [load(fold=f"{n}/5", group_key="customer", stratify=True)["validation"]["n"] for n in range(1, 6)]
    assert error(ours) <= 1.2 * error(fold for _, fold in StratifiedGroupKFold(5).split(labels, labels, groups))


def test_stratifying_several_labels_tags_and_topics():
    options = {"split_ratios": "3/1", "stratify": True}
    lists = [{"text": f"t{n}", "label": ["x", "y"] if n < 4 else ["x"] * (n % 2)} for n in range(80)]
    held = padloom.load_dataset("sentence", records=lists, **options)["validation"]["label"]
    assert [sum(column) for column in zip(*held, strict=True)] in ([10, 1], [11, 1])
    tagged = [{"tokens": [f"w{n}", "a"], "tags": ["B-X" if n < 4 else "O", "O"]} for n in range(80)]
    rows = padloom.load_dataset("tags", records=tagged, tokenizer="bytes", **options)["validation"]
    assert (len(rows), sum(1 in labels for labels in rows["labels"])) == (20, 1)
    articles = [{"topic": "ab"[n < 8], "paragraph": f"p{n}"} for n in range(80)]
    assert Counter(padloom.load_dataset("articles", records=articles, **options)["validation"]["topic"]) == {
        0: 18,
        1: 2,
    }


def test_inspect_finds_a_group_in_two_splits():
    parts = {"train": TICKETS[:20], "test": TICKETS[20:40]}
    shared = {r["customer"] for r in parts["train"]} & {r["customer"] for r in parts["test"]}
    files = {split: write(f"{split}.csv", delimited(records)) for split, records in parts.items()}
    found = padloom.inspect(padloom.load_dataset("sentence", data_files=files, group_key="customer"))
    assert f"Groups in more than one split: {len(shared)}" in str(found) and shared
    example = found.shared_groups.examples[0]
    line = 2 + [str(r["customer"]) for r in parts["test"]].index(example.text)
    assert example.places["test"] == [f"test.csv:{line}"]
    kept = load(parts, keep_columns="customer")
    assert padloom.inspect(kept).shared_groups is None
    assert padloom.inspect(kept, group_key="customer").shared_groups.count == len(shared)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": "0/5"}, 'fold must be like "2/5"'),
        ({"fold": "6/5"}, "fold must be like"),
        ({"fold": 0.4}, "fold must be like"),
        ({"fold": "1/5", "split_ratios": "9/1"}, "only one of them"),
        ({"fold": "1/5", "records": {"train": TICKETS, "dev": TICKETS}}, "also gave validation files"),
        ({"stratify": True}, "stratify needs a hold-out"),
        ({"stratify": True, "fold": "1/2", "label_key": "n", "label_type": "float"}, "stratify needs classes"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(ValueError, match=message):
        load(**options)


def test_articles_and_rows_of_pages_keep_columns():
    from tests.helpers import jsonl, parquet
    from tests.plain_hbert import random_row

    write("topic=a/label=train/a.parquet", parquet([{"paragraph": "lamp " * 9, "year": 2020}]))
    rows = padloom.load_dataset(
        "articles", data_dir=".", keep_columns="year", tokenizer=SAMPLES / "tokenizer", max_length=9
    )
    assert list(rows["train"]["year"]) == [2020] * len(rows["train"]) and len(rows["train"]) > 1
    path = write("a.jsonl", jsonl(random_row(n) | {"url": f"u{n}", "meta": {"n": [n]}} for n in range(3)))
    rows = padloom.load_dataset("hbert", data_files=path, keep_columns=["url", "meta"])["train"]
    assert (rows[2]["url"], rows[2]["meta"]) == ("u2", {"n": [2]})
