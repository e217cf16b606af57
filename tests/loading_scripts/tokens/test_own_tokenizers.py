"""The byte tokenizer and SentencePiece."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import padloom
from collators import LeftToRightCollator
from tests.helpers import jsonl, refusal, write

ODD = ["é 中 😀", "", "a <pad> </s> <unk>", "\x00\x7f\t two  spaces\n"]
SIZES = {"bpe": 40, "unigram": 30, "char": 100, "word": 50}


def load(train, validation=ODD, **options):
    files = {
        split: write(f"{split}.jsonl", jsonl({"sentence": text} for text in texts))
        for split, texts in (("train", train), ("validation", validation))
    }
    return padloom.load_dataset("sentiment", data_files=files, label_key=None, **options)


def words(count=200):
    rng = random.Random(0)
    return [" ".join("".join(rng.choices("abcdefg", k=rng.randint(2, 4))) for _ in range(6)) for _ in range(count)]


def test_bytes_are_ids_less_one():
    texts = [*ODD, "".join(map(chr, range(0x800))) + "\uffff\U0010ffff"]
    tokenizer = padloom.load_tokenizer("bytes")
    expected = [[byte + 1 for byte in text.encode()] for text in texts]
    assert list(load(texts)["train"]["input_ids"]) == tokenizer(texts)["input_ids"] == expected
    assert [tokenizer.decode(ids) for ids in expected] == texts
    assert (len(tokenizer), tokenizer.pad_token_id) == (257, 0)


@pytest.mark.parametrize("side", ["left", "right"])
def test_bytes_are_truncated_as_the_tokenizer_would(side):
    tokenizer = padloom.load_tokenizer("bytes")
    tokenizer.truncation_side = side
    rows = load(ODD, tokenizer=tokenizer, max_length=11)["train"]
    assert list(rows["input_ids"]) == tokenizer(ODD, truncation=True, max_length=11)["input_ids"]
    assert padloom.report(rows).splits["train"].counts["truncated"] == 2


def test_a_token_added_to_the_byte_tokenizer_is_used():
    tokenizer = padloom.load_tokenizer("bytes")
    tokenizer.add_tokens(["hello"])
    assert load(["hello!"], tokenizer=tokenizer)["train"][0]["input_ids"] == [257, ord("!") + 1]


@pytest.mark.parametrize("model_type", SIZES)
def test_sentencepiece_is_trained_on_train_alone_and_ids_are_pieces_plus_one(model_type):
    options = {"tokenizer": "m/pieces.model", "vocab_size": SIZES[model_type], "model_type": model_type}
    options["max_unknown_share"] = 1
    held_out = ["xyz zyx"] * 300 + ODD
    splits = load(words(), held_out, **options)
    pieces = SentencePieceProcessor(model_file="m/pieces.model")
    assert not set("xyz") & set("".join(pieces.id_to_piece(list(range(len(pieces))))))
    tokenizer = padloom.tokenizer_of(splits)
    for split, texts in (("train", words()), ("validation", held_out)):
        expected = [[piece + 1 for piece in row] for row in pieces.encode(texts)]
        assert list(splits[split]["input_ids"]) == tokenizer(texts, split_special_tokens=True)["input_ids"] == expected
    assert (len(tokenizer), tokenizer.pad_token_id, tokenizer.eos_token_id) == (len(pieces) + 1, 0, pieces.eos_id() + 1)
    assert tokenizer.decode(splits["train"][0]["input_ids"]) == pieces.decode(pieces.encode(words()[0]))

    written = os.stat("m/pieces.model").st_mtime_ns
    assert load(words(), held_out, **options)["train"].cache_files == splits["train"].cache_files
    assert (
        load(words(), held_out, tokenizer="m/pieces.model", max_unknown_share=1)["train"].cache_files
        == splits["train"].cache_files
    )
    assert os.stat("m/pieces.model").st_mtime_ns == written
    with pytest.raises(ValueError, match=f"trained with vocab_size={SIZES[model_type]}, not 99"):
        load(words(), **options | {"vocab_size": 99})


def test_the_shares_of_split_ratios_stay_out_of_training():
    texts = [f"{chr(0x4E00 + number)} ab" for number in range(60)]
    options = {"tokenizer": "a.model", "vocab_size": 99, "model_type": "char", "split_ratios": "1/0/1"}
    splits = load(texts, max_unknown_share=1, **options)
    unknown = padloom.tokenizer_of(splits).unk_token_id
    assert {unknown in ids for ids in splits["train"]["input_ids"]} == {False}
    assert {unknown in ids for ids in splits["test"]["input_ids"]} == {True}


def test_a_failed_training_leaves_no_model():
    with pytest.raises(ValueError, match="cannot train with vocab_size=5000"):
        load(words(), tokenizer="a.model", vocab_size=5000)
    assert "train.jsonl:2" in refusal(load, ["a", None], tokenizer="a.model", vocab_size=5)
    with pytest.raises(FileNotFoundError, match="vocab_size="):
        load(words(), tokenizer="a.model")
    assert not Path("a.model").exists()


@pytest.mark.slow
def test_both_come_back_from_a_trainer_checkpoint_in_a_new_process():
    expected = []
    for name, options in (("bytes", {}), ("pieces", {"tokenizer": "a.model", "vocab_size": 40})):
        rows = load(words(), words(), **options)["train"].take(4)
        tokenizer = padloom.tokenizer_of(rows)
        model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=4, n_layer=1, n_head=1))
        Trainer(model, TrainingArguments(f"out-{name}"), LeftToRightCollator(tokenizer), rows).train()
        expected.append(f"{rows[0]['input_ids']} 0")
    os.remove("a.model")
    program = (
        "import sys, transformers\n"
        "def show(tokenizer): print(tokenizer(sys.argv[1])['input_ids'], tokenizer.pad_token_id)\n"
        "show(transformers.AutoTokenizer.from_pretrained('out-bytes/checkpoint-3'))\n"
        "import padloom\n"
        "show(padloom.load_tokenizer('out-pieces/checkpoint-3'))\n"
    )
    assert subprocess.check_output([sys.executable, "-c", program, words()[0]], text=True).splitlines() == expected
