"""The byte tokenizer: id = UTF-8 byte + 1, and 0 pads.

It is a stock byte-level BPE without merges, so a saved one loads wherever `transformers` is installed.
"""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

PAD = "<pad>"


@cache
def byte_alphabet() -> dict[str, int]:
    """The byte that each character of a byte-level token stands for."""
    # It keeps visible Latin-1 characters, and moves the other bytes to 256 and up.
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    moved = (char for char in alphabet if ord(char) > 255)
    return {chr(byte) if chr(byte) in alphabet else next(moved): byte for byte in range(256)}


def byte_tokenizer() -> Any:
    from transformers import TokenizersBackend

    vocabulary = {PAD: 0} | {char: byte + 1 for char, byte in byte_alphabet().items()}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.post_processor = processors.ByteLevel(trim_offsets=False)
    backend.decoder = decoders.ByteLevel()
    return TokenizersBackend(
        tokenizer_object=backend,
        pad_token=PAD,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )


def is_byte_tokenizer(tokenizer: Any) -> bool:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    return (
        backend is not None
        and len(tokenizer) == 257
        and backend.to_str() == byte_tokenizer().backend_tokenizer.to_str()
    )


def encode_bytes(texts: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The flat ids and the lengths of texts, straight from Arrow's buffer of their UTF-8."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    ids = np.add(np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], 1, dtype=np.int32)
    return ids, np.diff(bounds).astype(np.int64)
