"""Whole `Trainer` runs with `unpad`, beside the stock pipeline on the same rows. They use the GPU, if there is one."""

import copy
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, PrinterCallback, Trainer, TrainingArguments

import padloom
from benchmarks import workloads
from benchmarks.harness import Bench, Result, speedup
from benchmarks.memory import peak_of
from benchmarks.workloads import Workload

ON_GPU = torch.cuda.is_available()
STEPS = 200 if ON_GPU else 8
GROUP = 50
"""The batches that `group_by_length` sorts together, in a dataset that is large enough."""
TRL_MODES = ("padded", "padding_free")
TARGETS = [
    (workloads.sst, 1.6, 0.9),
    (workloads.nsmc, 2.2, 0.9),
    (workloads.masked, 5, 1.3),
    (workloads.answers, 1.95, 1.15),
]
"""Beside stock, and beside `group_by_length`."""


def run(bench: Bench) -> Iterator[Result]:
    for make, beside_stock, beside_groups in TARGETS:
        pair = Pair(bench, make(bench))
        yield pair.race("train", "stock", STEPS, at_least=beside_stock)
        yield pair.race_groups(at_least=beside_groups)
        if make in (workloads.sst, workloads.nsmc):
            yield pair.race("predict", "stock", 3 * STEPS)
    yield pair.race_trl()
    yield Pair(bench, workloads.equal_rows(bench)).race("train", "stock", 3 * STEPS, at_least=0.97)
    base = replace(workloads.sst(bench), name="`binary_sst`, BERT base", model=_base_model)
    yield Pair(bench, base).race("train", "stock", STEPS // 2)
    for name in ("sst", "masked") * (not ON_GPU):
        yield peak_memory(bench, name, STEPS // 2)


def peak_memory(bench: Bench, workload: str, steps: int) -> Result:
    """Each side trains in a new process."""
    command = [sys.executable, "-m", "benchmarks.training", str(bench.data), str(bench.scratch), workload, str(steps)]
    ours, stock = (float(subprocess.check_output([*command, side])) for side in ("ours", "stock"))
    measure = f"{getattr(workloads, workload)(bench).name}: peak memory of training / stock"
    return Result(measure, [ours / stock], f"{ours:.0f} MB, {stock:.0f} MB")


class Pair:
    """An unpadded model and a stock one."""

    def __init__(self, bench: Bench, work: Workload) -> None:
        self.bench, self.work, self.stock = bench, work, work.model()
        self.ours = padloom.unpad(copy.deepcopy(self.stock))
        self.output = bench.new_cache()

    def race(self, call: str, baseline: str, steps: int, at_least: float | None = None) -> Result:
        """Each round has other rows."""
        parts = [self.sample(steps, seed) for seed in range(min(self.bench.rounds, 3))]
        times = self._in_turns(parts, lambda side, rows: self.job(side, call, rows), baseline)
        return speedup(f"{self.work.name}: {call}, {baseline}", times, baseline, at_least=at_least)

    def race_groups(self, at_least: float) -> Result:
        """The batches of one whole group, dealt into five runs so that both sides meet the same noise."""
        rows = self.sample(GROUP, 0)
        lengths = np.array([len(ids) for ids in self.work.rows[rows]["input_ids"]])
        batches = rows[np.argsort(-lengths, kind="stable")].reshape(GROUP, -1)
        parts = [batches[start::5].ravel() for start in range(5)]
        times = self._in_turns(parts, lambda side, rows: self.job(side, "train", rows), "sorted")
        totals = {side: [sum(seconds)] for side, seconds in times.items()}
        return speedup(f"{self.work.name}: train, `group_by_length`", totals, "sorted", at_least=at_least)

    def race_trl(self) -> Result:
        parts = [self.sample(STEPS // 2, seed) for seed in range(min(self.bench.rounds, 3))]
        times = self._in_turns(parts, lambda side, rows: self.job(side, "train", rows), *TRL_MODES)
        return speedup(f"{self.work.name}: train, TRL", times, *TRL_MODES, at_least=None)

    def race_others(self, steps: int, at_least: float) -> Result:
        others = ("group_by_length", "batch_rebalance", *TRL_MODES)
        parts = [self.sample(steps, seed) for seed in range(min(self.bench.rounds, 3))]
        times = self._in_turns(parts, lambda side, rows: self.job(side, "train", rows), *others)
        return speedup(f"{self.work.name}: train, the best sampler or TRL", times, *others, at_least=at_least)

    def sample(self, steps: int, seed: int) -> np.ndarray:
        return np.resize(np.random.default_rng(seed).permutation(len(self.work.rows)), steps * self.work.batch_size)

    def job(self, side: str, call: str, rows: np.ndarray) -> Callable[[], object]:
        if side in TRL_MODES:
            return self._trl_job(side, rows)
        work, order = self.work, {"sorted": "sequential", "ours": "random", "stock": "random"}.get(side, side)
        arguments = TrainingArguments(**self._settings(), train_sampling_strategy=order)
        if side == "ours":
            model, collator, chosen = self.ours, work.collator, work.rows.select(rows)
        else:
            model, collator, chosen = self.stock, work.stock_collator, work.stock_rows.select(rows)
        trainer = Trainer(model, arguments, collator, chosen)
        trainer.remove_callback(PrinterCallback)
        return trainer.train if call == "train" else lambda: trainer.predict(chosen)

    def _trl_job(self, mode: str, rows: np.ndarray) -> Callable[[], object]:
        """It trains a model of its own, as it patches it."""
        from trl import SFTConfig, SFTTrainer

        fast: dict[str, Any] = {
            "gradient_checkpointing": False,
            "padding_free": mode == "padding_free",
            "max_length": None,
        }
        model, tokenizer = copy.deepcopy(self.stock), self.work.collator.tokenizer
        arguments, chosen = SFTConfig(**self._settings() | fast), self.work.stock_rows.select(rows)
        trainer = SFTTrainer(model, arguments, None, chosen, processing_class=tokenizer)
        trainer.remove_callback(PrinterCallback)
        return trainer.train

    def _settings(self) -> dict[str, Any]:
        sizes = {f"per_device_{kind}_batch_size": self.work.batch_size for kind in ("train", "eval")}
        quiet = {"output_dir": self.output, "save_strategy": "no", "disable_tqdm": True}
        return sizes | quiet | {"num_train_epochs": 1, "bf16": ON_GPU}

    def _in_turns(
        self, parts: list[np.ndarray], job: Callable[[str, np.ndarray], Callable[[], object]], *baselines: str
    ) -> dict[str, list[float]]:
        """The seconds of each side on each part, after one step of warm-up."""
        times: dict[str, list[float]] = {side: [] for side in ("ours", *baselines)}
        for turn, rows in enumerate([parts[0][-self.work.batch_size :], *parts]):
            for side in reversed(times) if turn % 2 else times:
                work, start = job(side, rows), time.perf_counter()
                work()
                times[side].append(time.perf_counter() - start)
        return {side: seconds[1:] for side, seconds in times.items()}


def _base_model() -> Any:
    return BertForSequenceClassification(BertConfig())


if __name__ == "__main__":
    data, scratch, workload, steps, side = sys.argv[1:]
    own = Bench(Path(data), Path(scratch), 1)
    both = Pair(own, getattr(workloads, workload)(own))
    print(peak_of(both.job(side, "train", both.sample(int(steps), 0))))
