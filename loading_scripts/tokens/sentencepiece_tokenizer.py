"""A SentencePiece model as a `transformers` tokenizer: id = piece + 1, and 0 pads."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizer

MODEL_FILE = "pieces.model"


class SentencePieceTokenizer(PreTrainedTokenizer):
    """It runs SentencePiece itself, so all four model types give exactly its pieces. It adds no BOS or EOS."""

    vocab_files_names = {"vocab_file": MODEL_FILE}  # noqa: RUF012
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(self, vocab_file: str, **kwargs: Any) -> None:
        if not Path(vocab_file).is_file():
            raise FileNotFoundError(
                f"There is no SentencePiece model at {vocab_file}. The sentiment format trains one there "
                "if you pass vocab_size=."
            )
        self.pieces = pieces = SentencePieceProcessor(model_proto=Path(vocab_file).read_bytes())
        self._pad_piece = "<pad>" if pieces.is_unknown(pieces.piece_to_id("<pad>")) else "<padding>"
        ids = {"unk_token": pieces.unk_id(), "bos_token": pieces.bos_id(), "eos_token": pieces.eos_id()}
        defaults = {name: pieces.id_to_piece(piece) for name, piece in ids.items() if piece >= 0}
        super().__init__(**defaults | {"pad_token": self._pad_piece, "special_tokens_pattern": "none"} | kwargs)

    @property
    def vocab_size(self) -> int:
        return len(self.pieces) + 1

    @property
    def has_only_pieces(self) -> bool:
        """Whether `encode_flat` gives all ids: nobody has added a token that a text could hold."""
        return all(token.special for token in self.added_tokens_decoder.values())

    def encode_flat(self, texts: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.pieces.encode(texts.to_pylist())
        return np.fromiter(chain.from_iterable(rows), np.int32) + 1, np.fromiter(map(len, rows), np.int64)

    def get_vocab(self) -> dict[str, int]:
        return {self._convert_id_to_token(index): index for index in range(self.vocab_size)} | self.added_tokens_encoder

    def _tokenize(self, text: str, **kwargs: Any) -> list[str]:
        return self.pieces.id_to_piece(self.pieces.encode(text))

    def _convert_token_to_id(self, token: str) -> int:
        return 0 if token == self._pad_piece else self.pieces.piece_to_id(token) + 1

    def _convert_id_to_token(self, index: int) -> str:
        return self.pieces.id_to_piece(index - 1) if index else self._pad_piece

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self.pieces.decode_pieces(tokens)

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str]:
        path = Path(save_directory, f"{filename_prefix}-{MODEL_FILE}" if filename_prefix else MODEL_FILE)
        path.write_bytes(self.pieces.serialized_model_proto())
        return (str(path),)


class _NoModelConfig(PreTrainedConfig):
    """`AutoTokenizer` registers a tokenizer class only together with a config class."""

    model_type = "padloom-sentencepiece"


AutoTokenizer.register(_NoModelConfig, SentencePieceTokenizer, exist_ok=True)
