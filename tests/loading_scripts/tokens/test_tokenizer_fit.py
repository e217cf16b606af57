"""A tokenizer's own limit, a tokenizer that doesn't fit the text, and texts far longer than a row."""

import random

import pytest

import padloom
from tests.helpers import jsonl, refusal, sample, sentences, write

KOREAN = "sentence,label\n" + "안녕 하세요 반갑 습니다 lamp,1\n" * 3


def test_rows_keep_to_the_tokenizers_limit(tiny):
    def longest(**options):
        return len(sentences("a.csv", f"sentence,label\n{'a ' * 700},1\n", tokenizer=tiny, **options)[0]["input_ids"])

    tiny.model_max_length = 128
    assert [longest(), longest(max_length=200), longest(max_length=None)] == [128, 200, 702]
    tiny.model_max_length = 16
    articles = sample("articles", tokenizer=tiny)
    assert max(map(len, articles["train"]["input_ids"])) <= padloom.report(articles).options["max_length"] == 16
    tiny.model_max_length = 4096
    assert longest() == 512


@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"num_proc": 2}])
def test_too_many_unknown_tokens(tiny, options, own_cache):
    message = refusal(sentences, "a.csv", KOREAN, tokenizer=tiny, **options)
    assert message.startswith("80% of the tokens of 'a.csv' are the unknown") and "max_unknown_share=1" in message
    assert not list(own_cache.rglob("*.arrow"))
    rows = sentences("a.csv", KOREAN, tokenizer=tiny, max_unknown_share=0.9, **options)
    assert padloom.report(rows).splits["train"].unknown_share == 0.8
    assert "80.00% unknown tokens" in str(padloom.report(rows))
    padloom.export(rows, "out")
    assert padloom.report(padloom.load_dataset("out")).splits["train"].unknown_share == 0.8


def test_a_sentencepiece_model_of_another_corpus_and_pages(tiny, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "not" / "there")
    sample("sentiment", tokenizer="a.model", vocab_size=70)
    assert "delete a SentencePiece model" in refusal(sentences, "a.csv", KOREAN, tokenizer="a.model")
    page = write("a.html", f"<p>{KOREAN}</p>")
    assert "unknown token" in refusal(
        padloom.load_dataset, "hbert", "html", data_files=page, tokenizer=padloom.add_html_tags(tiny)
    )


def test_a_tokenizer_that_starts_each_text_with_its_unknown_token(gpt2):
    tokenizer = type(gpt2).from_pretrained(gpt2.name_or_path, add_bos_token=True)
    rows = sentences("a.csv", "sentence,label\n" + "a,1\n" * 9, tokenizer=tokenizer)
    assert rows[0]["input_ids"][0] == tokenizer.unk_token_id


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "bytes"])
def test_a_long_text_is_cut_as_the_tokenizer_would(name, side):
    tokenizer, rng = padloom.load_tokenizer(name), random.Random(0)
    tokenizer.truncation_side = side
    words = ["lamp", "it's", "12345", "unheard-of", "é"]
    longish, long, longer = (" ".join(rng.choices(words, k=k)) for k in (200, 12_000, 15_000))
    firsts, seconds = [long, "short", longer, longish, longish], ["short", long, longish, longer, longish]
    content = jsonl({"sentence": a, "b": b} for a, b in zip(firsts, seconds, strict=True))
    for pair, texts in ((None, [firsts]), ("b", [firsts, seconds])):
        rows = sentences("a.jsonl", content, tokenizer=tokenizer, max_length=129, text_pair_key=pair, label_key=None)
        for key, expected in tokenizer(*texts, truncation=True, max_length=129, return_attention_mask=False).items():
            assert list(rows[key]) == expected
        assert padloom.report(rows).splits["train"].counts["truncated"] == 4 + bool(pair)


def test_a_long_text_whose_first_tokens_are_out_of_reach(tiny):
    message = refusal(sentences, "a.csv", f"sentence,label\na,0\n{' ' * (3 << 20)}b,1\n", tokenizer=tiny)
    assert message.startswith("a.csv:3: padloom could not fill a row") and "2 million characters" in message
