"""The faster engines give the ids of `tokenizers`, and are dropped when they do not."""

import gzip
import json
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

import padloom
from loading_scripts.tokens import engines
from loading_scripts.tokens.encoder import Encoder
from tests.helpers import jsonl, sentences

SERVED = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilgpt2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
TEXTS = [f"Lamp {n}, zoë's tent [SEP] newword" for n in range(9000)]


@pytest.fixture(scope="module", params=SERVED)
def engine(request):
    engine = Encoder(request.param).engine_with()
    engine.load_faster()
    assert engine.faster
    return engine


def assert_agrees(engine, texts):
    texts = pa.array(texts, pa.string())
    ours, theirs = (np.split(ids, lengths.cumsum()) for ids, lengths in (engine.faster(texts), engine.exact(texts)))
    assert [text for text, a, b in zip(texts.to_pylist(), ours, theirs, strict=False) if not np.array_equal(a, b)] == []


@pytest.mark.slow
def test_every_code_point(engine):
    """Each one of the planes that have characters stands alone, within a word and after a space."""
    points = [*range(0xD800), *range(0xE000, 0x33480), *range(0xE0000, 0xE01F0), *range(0x33480, sys.maxunicode, 257)]
    texts = [f"{chr(point)} a{chr(point)}B {chr(point)}" for point in points]
    assert_agrees(engine, ["\n".join(texts[start : start + 16]) for start in range(0, len(texts), 16)])


def test_real_text_in_many_scripts(engine, real):
    pages = [path.read_text(errors="replace")[-30_000:] for path in sorted((real / "html_trafilatura").iterdir())]
    lines = [(real / name).read_text()[:100_000] for name in ("nsmc/validation.txt", "fewclue_tnews/test.json")]
    with gzip.open(real / "wcxb_text/documents.jsonl.gz") as file:
        assert_agrees(engine, pages + lines + [json.loads(next(file))["text"] for _ in range(30)])


def of_the_kind(family):
    """A small tokenizer with that family's pipeline."""
    digits = {"Qwen": r"\p{N}", "Llama 3": r"\p{N}{1,3}"}.get(family)
    backend = Tokenizer(models.BPE(ignore_merges=family == "Llama 3", byte_fallback=not digits))
    if digits:
        words = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*"
        split = pre_tokenizers.Split(Regex(words + r"|\s*[\r\n]+|\s+(?!\S)|\s+"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
        backend.normalizer = normalizers.NFC() if family == "Qwen" else None
        first = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        backend.normalizer = normalizers.Replace(" ", "▁")
        backend.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        first = {"special_tokens": [f"<0x{byte:02X}>" for byte in range(256)]}
    backend.train_from_iterator(TEXTS[:500], trainers.BpeTrainer(vocab_size=600, show_progress=False, **first))
    return Tokenizer.from_str(json.dumps(json.loads(backend.to_str()) | {"added_tokens": []}))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Qwen", "Llama 3", "Gemma"])
def test_the_pipelines_of_chat_models(family):
    engine = engines.Engine(of_the_kind(family))
    engine.load_faster()
    assert engine.faster
    assert_agrees(engine, [*TEXTS, *(f"{chr(point)} a{chr(point)}'S 1{chr(point)}\n " for point in range(0xD800))])


@pytest.mark.parametrize("side", ["left", "right"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(sizes=st.lists(st.tuples(st.integers(0, 14), st.integers(1, 14)), min_size=1), max_length=st.integers(6, 20))
def test_pairs_are_cut_and_framed_as_by_the_tokenizer(sizes, max_length, side, tiny_encoders):
    texts, pairs = ([" ".join("abcdefghijklmn"[:size]) for size in column] for column in zip(*sizes, strict=True))
    for encoder in tiny_encoders:
        encoder.tokenizer.truncation_side = side
        found = encoder.encode(pa.array(texts), pa.array(pairs), max_length=max_length)
        expected = encoder.tokenizer(texts, pairs, truncation=True, max_length=max_length)
        assert found.input_ids.to_pylist() == expected["input_ids"]
        assert (found.token_type_ids and found.token_type_ids.to_pylist()) == expected.get("token_type_ids")


@pytest.fixture(scope="module")
def tiny_encoders(bert, roberta):
    encoders = Encoder(bert), Encoder(roberta)
    for encoder in encoders:
        encoder.encode(pa.array(["a"]))  # Its engine is copied before a call of the tokenizer changes that.
    return encoders


def build(tokenizer, **options):
    rows = sentences("a.jsonl", jsonl({"text": text, "label": 0} for text in TEXTS * 2), tokenizer=tokenizer, **options)
    assert list(rows["input_ids"]) == tokenizer(TEXTS * 2, split_special_tokens=True)["input_ids"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SERVED[::2][:2], "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_build_with_added_tokens_also_in_workers_forked_after_it(name):
    tokenizer = padloom.load_tokenizer(name)
    tokenizer.add_tokens(["newword"])
    build(tokenizer)
    build(tokenizer, num_proc=2, download_mode="force_redownload")


@pytest.mark.parametrize("fault", ["missing", "wrong from the start", "wrong on this text"])
def test_an_engine_that_is_missing_or_wrong_is_not_used(fault, bert, monkeypatch):
    real, calls = engines._nanotoken, []

    def faulty(state):
        if fault == "missing":
            raise ImportError

        def encode(texts):
            calls.append(len(texts))
            ids, lengths = real(state)(texts)
            return ids + (fault == "wrong from the start" or "zoë" in texts[0].as_py()), lengths

        return encode

    monkeypatch.setattr(engines, "_nanotoken", faulty)
    build(bert)
    assert len(calls) == ["missing", "wrong from the start", "wrong on this text"].index(fault)


@pytest.mark.slow
def test_a_word_added_to_a_unigram_tokenizer_keeps_its_id():
    tokenizer = padloom.load_tokenizer("FacebookAI/xlm-roberta-base")
    tokenizer.add_tokens(["foo_bar"])
    plain, spelled = Encoder(tokenizer).encode(pa.array(["a foo_bar b", "</s>"])).input_ids.to_pylist()
    assert plain == tokenizer("a foo_bar b").input_ids and tokenizer.eos_token_id not in spelled[:-1]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["a</s>", "\uff1c/s\uff1e", "<unk>", "x <s>\U0010fffd"])
def test_a_unigram_model_reads_special_tokens_as_text_from_the_first_that_comes(text):
    tokenizer = padloom.load_tokenizer("FacebookAI/xlm-roberta-base")
    encoder, before = Encoder(tokenizer), tokenizer(text, split_special_tokens=True).input_ids
    assert encoder.bare(pa.array(["a lamp"]))[0].tolist() == tokenizer("a lamp", add_special_tokens=False).input_ids
    spelled = tokenizer.decode(encoder.bare(pa.array([text]))[0], skip_special_tokens=True)
    assert spelled == unicodedata.normalize("NFKC", text).removesuffix("\U0010fffd")
    assert tokenizer(text, split_special_tokens=True).input_ids == before


@pytest.mark.slow
@pytest.mark.parametrize("case", ["letters", "marks", "symbols", "lstrip"])
def test_what_the_faster_engine_gets_wrong_goes_to_tokenizers(case):
    """Each text lies past the start of its record, where the sample of a call does not look."""
    tokenizer, texts = padloom.load_tokenizer("distilbert/distilgpt2"), ["a\u088f's \ua7ce's", "\U0001f600's"]
    if case == "marks":
        tokenizer.backend_tokenizer.normalizer, texts = normalizers.NFC(), ["\u0c15\u0c4d\u0c3c", "e\u0301"]
    elif case == "symbols":  # DeepSeek's splitting, and signs from Unicode 17.
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in DEEPSEEK]
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, as_bytes])
        texts = [f"a{sign}'s {sign}b {sign}{sign}!\n\n 1{sign}  {sign}.\nx" for sign in "\u20c1\u2b96"]
    elif case == "lstrip":
        tokenizer.add_tokens([AddedToken("<x>", lstrip=True, rstrip=True, normalized=False), "   "])
        texts = ["a   <x>   b"]
    texts = [f"{'lamp ' * 50}{text}" for text in ["plain", *texts] * 600]
    encoder = Encoder(tokenizer)
    assert encoder.encode(pa.array(texts)).input_ids.to_pylist() == tokenizer(texts).input_ids
    assert (encoder._engine.faster is None) == (case == "lstrip")
