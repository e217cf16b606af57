"""Trains a SentencePiece model once, and checks later loads against it."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash
from datasets import config
from filelock import FileLock
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from loading_scripts.files.atomic import replacing

MODEL_TYPES = ("bpe", "unigram", "char", "word")
MOST_LINES = 1_000_000
"""SentencePiece holds its input in memory, so a bigger corpus is sampled."""

# A `char` model may have fewer pieces than were asked for, so the request is stored with it: in field 200 of
# the model's protocol buffer, which SentencePiece leaves to third parties.
EXTENSION_FIELD = b"\xc2\x0c"
REQUEST = re.compile(rb"padloom (\w+) (\d+);")


def ensure_model(
    where: str | os.PathLike[str], vocab_size: int | None, model_type: str | None, texts: Iterable[str]
) -> None:
    """Train the model if it does not exist, reading `texts` only then. It is written whole or not at all."""
    path = Path(where).expanduser().absolute()
    if not path.exists() and vocab_size:
        Path(config.HF_DATASETS_CACHE).mkdir(parents=True, exist_ok=True)
        with FileLock(Path(config.HF_DATASETS_CACHE, f"sentencepiece-{xxhash.xxh3_64_hexdigest(bytes(path))}.lock")):
            if not path.exists():
                model = _train(texts, vocab_size, model_type or "bpe")
                with replacing(path) as draft:
                    draft.write_bytes(model)
    if path.exists():
        _check(path, {"vocab_size": vocab_size, "model_type": model_type})


def _train(texts: Iterable[str], vocab_size: int, model_type: str) -> bytes:
    model, failures = io.BytesIO(), []

    def lines() -> Iterator[str]:
        try:
            for text in texts:
                yield from filter(None, text.splitlines())
        except BaseException as error:  # The trainer would replace it with one of its own.
            failures.append(error)
            raise

    try:
        SentencePieceTrainer.train(
            sentence_iterator=lines(),
            model_writer=model,
            model_type=model_type,
            vocab_size=vocab_size,
            character_coverage=1.0,
            input_sentence_size=MOST_LINES,
            max_sentence_length=1 << 30,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        cause = str(error).rpartition("] ")[2].strip() or "The train split has no text."
        failures.append(ValueError(f"SentencePiece cannot train with vocab_size={vocab_size}. {cause}"))
    if failures:
        raise failures[0]
    request = f"padloom {model_type} {vocab_size};".encode()
    return model.getvalue() + EXTENSION_FIELD + bytes([len(request)]) + request


def _check(path: Path, wanted: dict[str, object]) -> None:
    model = path.read_bytes()
    found: dict[str, object] = {"vocab_size": len(SentencePieceProcessor(model_proto=model))}
    if request := REQUEST.search(model):
        found = {"vocab_size": int(request[2]), "model_type": request[1].decode()}
    for option, value in found.items():
        if wanted[option] not in (None, value):
            raise ValueError(
                f"{path} was trained with {option}={value!r}, not {wanted[option]!r}. "
                f"Leave {option} out to use it, or name a new path to train another."
            )
