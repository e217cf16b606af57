"""Times contenders in turns, and turns the times into ratios."""

import gc
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle
from math import prod
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader


@dataclass
class Result:
    """One row of the table: a ratio for each round, and the target for their median."""

    measure: str
    ratios: list[float]
    figures: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least or 0) <= median(self.ratios) <= (self.at_most or float("inf"))

    def row(self) -> str:
        target = f">= {self.at_least:g}" if self.at_least else f"<= {self.at_most:g}" if self.at_most else ""
        spread = f"{min(self.ratios):.2f}-{max(self.ratios):.2f}" if len(self.ratios) > 1 else ""
        cells = [self.measure, f"{median(self.ratios):.2f}", spread, target + ("" if self.met else " MISSED")]
        return f"| {' | '.join(cells)} | {self.figures} |"


@dataclass
class Bench:
    """What every benchmark is given."""

    data: Path
    scratch: Path
    rounds: int

    def race(self, contenders: Mapping[str, Callable[[], object]], warm_up: bool = True) -> dict[str, list[float]]:
        """Seconds a run for each contender in each round, after a round of warm-up. The order turns each round.

        A turn repeats its run for at least a second, so that short and long runs meet the same noise.
        """
        names = list(contenders)
        times: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(self.rounds + warm_up):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                gc.collect()
                runs: list[float] = []
                while sum(runs) < 1:
                    runs.append(self._time(contenders[name]))
                times[name].append(sum(runs) / len(runs))
        return {name: seconds[-self.rounds :] for name, seconds in times.items()}

    def _time(self, work: Callable[[], object]) -> float:
        """One run. The caches that it makes are removed afterwards, or they would slow the next one's writes."""
        before = set(self.scratch.iterdir())
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        for folder in set(self.scratch.iterdir()) - before:
            shutil.rmtree(folder)
        return seconds

    def new_cache(self) -> str:
        return tempfile.mkdtemp(dir=self.scratch)

    def repeated(self, source: str, times: int, *, header: bool = False) -> Path:
        """A real file with its lines repeated."""
        lines = (self.data / source).read_bytes().splitlines()
        head, body = lines[: int(header)], b"\n".join(lines[int(header) :]) + b"\n"
        path = Path(self.new_cache(), Path(source).name)
        with path.open("wb") as file:
            file.writelines([*(line + b"\n" for line in head), *[body] * times])
        return path


def speedup(measure: str, times: Mapping[str, list[float]], *baselines: str, at_least: float | None) -> Result:
    """How many times as fast as the fastest of `baselines` the contender `ours` is."""
    theirs = min((times[name] for name in baselines), key=median)
    ratios = [slow / fast for slow, fast in zip(theirs, times["ours"], strict=True)]
    return Result(
        measure, ratios, f"{median(times['ours']):#.3g} s, {median(theirs):#.3g} s".replace(". ", " "), at_least
    )


def slowdown(measure: str, times: Mapping[str, list[float]], baseline: str, at_most: float) -> Result:
    """How many times as long as the baseline `ours` takes."""
    found = speedup(measure, times, baseline, at_least=None)
    return Result(measure, [1 / ratio for ratio in found.ratios], found.figures, at_most=at_most)


def epoch(dataset: Any, collator: Callable[..., Any], batch_size: int, shuffle: bool = True) -> Callable[[], None]:
    """One pass of a `DataLoader` with no workers, up to finished tensors."""

    def run() -> None:
        for _ in DataLoader(dataset, batch_size, shuffle=shuffle, collate_fn=collator):
            pass

    return run


def limit(dataset: Any, collator: Callable[..., Any], batch_size: int) -> Callable[[], None]:
    """The same pass with no data: a `DataLoader` whose batches are allocated and filled, in the shapes of real ones."""
    loader = DataLoader(dataset, batch_size, shuffle=True, collate_fn=collator)
    shapes = cycle([[value.shape for value in batch.values()] for batch in loader])

    def fill(_: object) -> list[torch.Tensor]:
        batch, start = next(shapes), 0
        block = np.full(sum(map(prod, batch)), 1, np.int64)  # One allocation takes the fewest page faults.
        return [torch.from_numpy(block[start : (start := start + prod(shape))].reshape(shape)) for shape in batch]

    return epoch(_Nothing(len(dataset)), fill, batch_size)


@dataclass
class _Nothing:
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitems__(self, keys: list[int]) -> list[int]:
        return keys


def cache_size(dataset: Any) -> int:
    return sum(Path(file["filename"]).stat().st_size for file in dataset.cache_files)
