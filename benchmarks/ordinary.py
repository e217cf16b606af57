"""Files as people have them, with no tokenizer, beside the stock loader of their type."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd

import padloom
from benchmarks.builds import short_texts
from benchmarks.harness import Bench, Result, speedup

ROWS = 400_000


def cases(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any], float]]:
    """Each one's name, records, options and target."""
    rng, texts, index = np.random.default_rng(0), frame["text"], frame.index
    broken = texts.str.replace(r"^((?:\S+ ){3}\S+) ", "\\1\n", regex=True)
    yield "CSV, a line break in one row of 2,000", frame.assign(text=texts.where(index % 2000 > 0, broken)), {}, 0.55
    yield "CSV, a line break in each row", frame.assign(text=broken), {}, 0.55
    yield "TSV, a line break in one row of 2,000", frame.assign(text=texts.where(index % 2000 > 0, broken)), {}, 0.35
    yield "CSV, float labels", frame.assign(label=rng.normal(size=len(frame)).round(6)), {}, 0.5
    several = [",".join(f"class {n}" for n in sorted({*own})) for own in rng.integers(0, 12, (len(frame), 2)).tolist()]
    yield "CSV, several labels", frame.assign(label=several), {"label_separator": ","}, 0.5
    notes = pd.DataFrame({"note": np.where(index % 50, "", "checked")})
    yield "CSV, a mostly empty first column", notes.join(frame), {}, 0.5
    yield "CSV, 90,000 classes", frame.assign(label=[f"item-{n}" for n in rng.integers(0, 90_000, len(frame))]), {}, 0.4
    nested = pd.DataFrame({"review": [{"text": text} for text in texts], "label": frame["label"]})
    yield "JSON Lines, a nested key", nested, {"text_key": "review.text"}, 0.67


def run(bench: Bench) -> Iterator[Result]:
    frame = short_texts(bench, ROWS)
    for name, records, options, target in cases(frame):
        path = Path(bench.new_cache(), f"a.{name.partition(',')[0].split()[0].lower()}")
        loader, reading = ("json" if path.suffix == ".json" else "csv"), {"sep": "\t"} if path.suffix == ".tsv" else {}
        if loader == "csv":
            records.to_csv(path, index=False, **reading)
        else:
            records.to_json(path, orient="records", lines=True)
        ours = partial(_load, bench, padloom, "sentence", path, **options)
        stock = partial(_load, bench, datasets, loader, path, **reading)
        yield speedup(f"no tokenizer: {name}", bench.race({"ours": ours, "stock": stock}), "stock", at_least=target)
        if "classes" in name:  # Stock leaves the labels as strings, which no model takes.
            times = bench.race({"ours": ours, "stock": partial(_with_class_ids, stock)})
            yield speedup(f"no tokenizer: {name}, stock with `class_encode_column`", times, "stock", at_least=None)
    frame[:5000].to_csv(path := Path(bench.new_cache(), "a.csv"), index=False)
    alone = partial(_load, bench, padloom, "sentence", path)
    times = bench.race({"ours": partial(alone, num_proc=2), "alone": alone})
    yield speedup("5,000 rows: num_proc=2, one process", times, "alone", at_least=0.95)


def _load(bench: Bench, library: Any, name: str, path: Path, **options: Any) -> Any:
    return library.load_dataset(name, data_files=str(path), cache_dir=bench.new_cache(), **options)


def _with_class_ids(load: Callable[[], Any]) -> Any:
    return load().class_encode_column("label")
