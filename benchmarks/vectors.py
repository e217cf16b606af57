"""`vectors` beside parsing each line on access."""

from ast import literal_eval
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

import padloom
from benchmarks.harness import Bench, Result, epoch, speedup
from collators import VectorCollator

MODES: dict[str, dict[str, Any]] = {"regression": {}, "classification/9": {"mode": "classification", "num_classes": 9}}


class ParsedOnAccess:
    def __init__(self, files: list[Path]) -> None:
        self.inputs, self.outputs = (file.read_text().splitlines() for file in files)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        output = literal_eval(self.outputs[index])
        parts = output if isinstance(output, tuple) else [output]
        return [torch.as_tensor(part) for part in (literal_eval(self.inputs[index]), *parts)]


def collate(rows: list[list[torch.Tensor]]) -> list[torch.Tensor]:
    padded = [pad_sequence(list(column), batch_first=True, padding_value=-100) for column in zip(*rows, strict=True)]
    return [*padded, *((vectors[..., 0] != -100).int() for vectors in padded[:2])]


def from_files(files: list[Path]) -> None:
    epoch(ParsedOnAccess(files), collate, 32)()


def build_and_pass(bench: Bench, files: list[Path], options: dict[str, Any]) -> Any:
    rows = padloom.load_dataset("vectors", data_files=files, split="train", cache_dir=bench.new_cache(), **options)
    epoch(rows, VectorCollator(), 32)()
    return rows


def run(bench: Bench) -> Iterator[Result]:
    for folder, options in MODES.items():
        files = [bench.repeated(f"vectors/{folder}/train_{role}.csv", 15) for role in ("input", "output")]
        first = partial(build_and_pass, bench, files, options)
        later = epoch(first(), VectorCollator(), 32)
        times = bench.race({"ours": first, "later": later, "stock": partial(from_files, files)})
        name = f"vectors, {folder.partition('/')[0]}"
        yield speedup(f"{name}: build and first epoch", times, "stock", at_least=8)
        yield speedup(f"{name}: later epochs", times | {"ours": times["later"]}, "stock", at_least=50)
