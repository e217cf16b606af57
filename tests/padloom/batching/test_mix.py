import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import padloom
from collators import CausalCollator
from tests.helpers import jsonl, sample, sentences, write


def numbered(name, count, words=lambda n: 1 + n % 5, **options):
    records = ({"text": "lamp " * words(n), "label": n % 2, "id": f"{name} {n}"} for n in range(count))
    return sentences(f"{name}.jsonl", jsonl(records), keep_columns="id", **{"tokenizer": "bytes"} | options)


def test_the_shares_hold_in_every_stretch_and_repeats_are_even():
    sources = {"a": numbered("a", 700), "b": numbered("b", 90).shuffle(seed=0).select(range(40))}
    mixed = padloom.mix(sources, weights=[7, 3])
    ids = list(mixed["id"])
    assert set(np.convolve([key[0] == "a" for key in ids], np.ones(10), "valid")) <= {6, 7, 8}
    counts = Counter(ids)
    assert {counts[key] for key in sources["a"]["id"]} == {1} and {counts[key] for key in sources["b"]["id"]} == {7, 8}
    assert padloom.report(mixed).mixture == {
        "a": {"rows": 700, "share": 0.7, "repeats": 1},
        "b": {"rows": 300, "share": 0.3, "repeats": 7.5},
    }
    assert "b: 300 rows, a share of 30.0%, 7.50 times over" in str(padloom.report(mixed))
    assert ids == list(padloom.mix(sources, {"b": 3, "a": 7})["id"]) != list(padloom.mix(sources, [7, 3], seed=1)["id"])
    for size in (5, 3000):
        assert (
            list(padloom.mix(sources, [7, 3], size=size)["id"])[:5] == ids[:5]
            and len(padloom.mix(sources, size=size)) == size
        )


def test_by_tokens():
    mixed = padloom.mix({"a": numbered("a", 300), "b": numbered("b", 300, lambda n: 20 + n % 9)}, by="tokens")
    lengths = np.array([len(row["input_ids"]) * (1 if row["id"][0] == "a" else -1) for row in mixed.to_list()])
    assert abs(lengths.cumsum()).max() <= abs(lengths).max() and len(set(mixed["id"])) == 600


def test_documents_and_conversations_keep_their_targets_and_the_fast_fetch():
    chat, corpus = sample("chat")["train"], sample("corpus", objective="causal", max_length=32)["train"]
    before = pa.total_allocated_bytes()
    mixed = padloom.mix({"corpus": corpus, "chat": chat})
    assert pa.total_allocated_bytes() - before < 3000 + 8 * len(mixed)
    mixed = pickle.loads(pickle.dumps(mixed))
    expected = {(*ids, *ids) for ids in corpus["input_ids"]} | {(*row["input_ids"], *row["labels"]) for row in chat}
    assert {(*row["input_ids"], *row["labels"]) for row in mixed} == expected
    collator, rows = padloom.make_loaders({"train": mixed}, 4)["train"].collate_fn, mixed.__getitems__([0, 1])
    assert type(collator) is CausalCollator and len(collator(rows)["labels"]) == 2 and rows.unread_columns
    padloom.export(padloom.pack(mixed, 64), "out")
    assert list(padloom.report(padloom.load_dataset("out")).mixture) == ["corpus", "chat"]


def test_topic_weights():
    topics = {topic: sample("articles", topics=[topic])["train"] for topic in ("home", "shop")}
    assert Counter(padloom.mix(topics, [3, 1], size=80)["topic"]) == {0: 60, 1: 20}


def test_refusals(tiny):
    rows = numbered("a", 4)
    corpus = padloom.load_dataset("corpus", data_files=write("a.txt", "lamp"), tokenizer=tiny, split="train")
    for sources, options, words in [
        ([rows, numbered("b", 4, tokenizer=tiny)], {}, "one tokenizer"),
        ([rows, numbered("b", 4, label_names=[1, 0])], {}, "one label mapping"),
        ([numbered("b", 4, tokenizer=tiny), corpus], {}, "need different collators"),
        ([rows, numbered("b", 4, streaming=True)], {}, "cached splits"),
        ([rows, rows], {"weights": [1, 0]}, "above 0"),
        ([rows, rows], {"weights": [1, 1e-12]}, "Pass size="),
    ]:
        with pytest.raises(ValueError, match=words):
            padloom.mix(dict(zip("ab", sources, strict=True)), **options)
