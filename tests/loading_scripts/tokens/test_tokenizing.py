import pytest
from tokenizers import normalizers
from transformers import ByT5Tokenizer

import padloom
from tests.helpers import jsonl, sentences


def load(texts, tokenizer, **options):
    records = [{"sentence": text, "b": "and then " + text} for text in texts]
    return sentences("data.jsonl", jsonl(records), tokenizer=tokenizer, label_key=None, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "distilbert/distilgpt2",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_special_tokens_in_a_text_stay_text(name):
    tokenizer = padloom.load_tokenizer(name)
    plain = "Ordinary words, 한국어 and 中文 ☃ <b>too</b>."
    rows = load(["a " + " b ".join(tokenizer.all_special_tokens), plain], tokenizer)
    framing = tokenizer("")["input_ids"]
    assert [token for token in rows[0]["input_ids"] if token in tokenizer.all_special_ids] == framing
    assert rows[1]["input_ids"] == tokenizer(plain)["input_ids"]


@pytest.mark.parametrize("pair", [None, "b"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["rust", "python"])
def test_truncated_rows_are_counted(tiny, kind, side, pair, caplog):
    tokenizer = tiny if kind == "rust" else ByT5Tokenizer()
    tokenizer.truncation_side = side
    texts = ["abcdefghijklmnopqrst"[:length] for length in range(1, 21)]
    inputs = [texts, ["and then " + text for text in texts]] if pair else [texts]
    rows = load(texts, tokenizer, max_length=16, text_pair_key=pair)
    assert list(rows["input_ids"]) == tokenizer(*inputs, truncation=True, max_length=16)["input_ids"]
    too_long = sum(len(ids) > 16 for ids in tokenizer(*inputs)["input_ids"])
    assert 0 < too_long < 20
    assert padloom.report(rows).splits["train"].counts == {"read": 20, "rows": 20, "truncated": too_long}
    assert f"train: {too_long} truncated" in caplog.text


def test_the_callers_tokenizer_is_neither_changed_nor_followed_in_its_padding(tiny):
    tiny(["a"], padding="max_length", truncation=True, max_length=4)
    before = tiny.backend_tokenizer.to_str(), tiny.backend_tokenizer.encode_special_tokens
    rows = load(["i love it , i love it", "i"], tiny)
    assert list(map(len, rows["input_ids"])) == [9, 3]
    assert (tiny.backend_tokenizer.to_str(), tiny.backend_tokenizer.encode_special_tokens) == before


@pytest.mark.parametrize("streaming", [False, True])
def test_tokenizer_of_gives_the_tokenizer_as_it_was(tiny, streaming):
    tiny.add_tokens(["<new>"])
    tiny.padding_side = "left"
    tiny.backend_tokenizer.normalizer = normalizers.Replace("lamp", "tent")
    rows = load(["a lamp <new>"], tiny, streaming=streaming).map(lambda row: row).shuffle(seed=0)
    expected = tiny("a tent <new>")["input_ids"]
    tiny.add_tokens(["later"])
    stored = padloom.tokenizer_of(rows)
    assert stored("a lamp <new>")["input_ids"] == next(iter(rows))["input_ids"] == expected
    assert (stored.padding_side, len(stored)) == ("left", len(tiny) - 1)


def test_without_a_tokenizer_rows_hold_only_text():
    rows = load(["a"], None)
    assert rows.to_list() == [{"sentence": "a"}]
    with pytest.raises(ValueError, match="without a tokenizer"):
        padloom.tokenizer_of(rows)


def test_max_length_must_leave_room_for_text(tiny):
    with pytest.raises(ValueError, match="max_length must be a whole number, 3 or more"):
        load(["a"], tiny, max_length=2)
