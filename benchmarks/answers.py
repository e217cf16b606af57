"""`padloom predict`: its time from CSV to CSV, its memory, and the time of generated answers."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline, set_seed

import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.memory import peak_in_a_process
from benchmarks.texts import paragraphs

ENCODER, CHAT = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, QUESTIONS, NEW_TOKENS = 20_000, 64, 16


def run(bench: Bench) -> Iterator[Result]:
    for part in (generated, labelled, one_row, memory):
        yield from part(replace(bench, rounds=1))


def _classifier(bench: Bench, **config: Any) -> str:
    set_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=5, **config)
    for part in (model, AutoTokenizer.from_pretrained(ENCODER)):
        part.save_pretrained(folder := bench.scratch / f"model-{model.config.num_hidden_layers}")
    return str(folder)


def _race(bench: Bench, rows: int, *baselines: str) -> dict[str, list[float]]:
    model, folder = _classifier(bench), Path(bench.new_cache())
    pd.DataFrame({"text": paragraphs(bench)[:rows]}).to_csv(source := folder / "texts.csv", index=False)

    def job(side: str) -> None:
        command = ["padloom", "predict", model, source, "--output"]
        command = command if side == "ours" else ["benchmarks.stock_answers", side, model, source]
        subprocess.run(
            [sys.executable, "-m", *map(str, command), folder / f"{side}.csv"], check=True, capture_output=True
        )

    times = bench.race({side: partial(job, side) for side in ("ours", *baselines)}, warm_up=False)
    if len({tuple(pd.read_csv(folder / f"{side}.csv")["prediction"]) for side in times}) > 1:
        raise RuntimeError("The labels differ.")
    return times


def labelled(bench: Bench) -> Iterator[Result]:
    times = _race(bench, ROWS, "loop", "pipeline")
    yield speedup(f"`predict`: {ROWS:,} paragraphs, `pipeline`", times, "pipeline", at_least=2.5)
    yield speedup(f"`predict`: {ROWS:,} paragraphs, a sorted loop", times, "loop", at_least=0.95)


def one_row(bench: Bench) -> Iterator[Result]:
    yield speedup("`predict`: one row, a loop", _race(replace(bench, rounds=3), 1, "loop"), "loop", at_least=1)


def generated(bench: Bench) -> Iterator[Result]:
    lines = (bench.data / "gsm8k/problems.jsonl").read_text().splitlines()[:QUESTIONS]
    chats = [[{"role": "user", "content": json.loads(line)["question"]}] for line in lines]

    def stock() -> None:
        generator: Any = pipeline("text-generation", CHAT)
        generator(chats, max_new_tokens=NEW_TOKENS, do_sample=False)

    pipeline("text-generation", CHAT)  # The download is not timed.
    ours = partial(padloom.predict, CHAT, records=[{"messages": chat} for chat in chats], max_new_tokens=NEW_TOKENS)
    times = bench.race({"ours": ours, "stock": stock}, warm_up=False)
    yield speedup(f"`predict`: {QUESTIONS} generated answers, `pipeline`", times, "stock", at_least=3)


def memory(bench: Bench) -> Iterator[Result]:
    """A model without layers gets through many rows, and its activations would hide no growth."""
    model, texts, peaks = _classifier(bench, num_hidden_layers=0), paragraphs(bench)[:ROWS], []
    for times in (1, 10):
        pd.DataFrame({"text": texts * times}).to_csv(source := Path(bench.new_cache(), "texts.csv"), index=False)
        peaks.append(
            peak_in_a_process("padloom", "predict", model, source, "--output", source.with_name("answers.csv"))
        )
    measure = f"`predict`: memory, {10 * ROWS:,} / {ROWS:,} paragraphs"
    yield Result(measure, [peaks[1] / peaks[0]], f"{peaks[1]:.0f} MB, {peaks[0]:.0f} MB", at_most=1.3)
