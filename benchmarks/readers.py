"""Builds without a tokenizer from each type of file, beside the usual way to get that file into `datasets`."""

import bz2
import json
import lzma
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa

import padloom
from benchmarks.harness import Bench, Result, speedup
from benchmarks.texts import paragraphs

Load = Callable[[], Any]


def run(bench: Bench) -> Iterator[Result]:
    texts = [" ".join(text.split()) for text in paragraphs(bench)]
    frame = pd.DataFrame({"text": [text[:30_000] for text in texts], "label": [n % 5 for n in range(len(texts))]})
    for name, ours, stock in _cases(bench, frame[frame.text.map(str.isprintable)], Path(bench.new_cache())):
        yield speedup(f"no tokenizer: {name}", bench.race({"ours": ours, "stock": stock}), "stock", at_least=None)


def _cases(bench: Bench, frame: pd.DataFrame, folder: Path) -> Iterator[tuple[str, Load, Load]]:
    def ours(path: Path, **options: Any) -> Load:
        where: dict[str, Any] = {"data_dir" if path.is_dir() else "data_files": path}
        return lambda: padloom.load_dataset("sentence", cache_dir=bench.new_cache(), **where, **options)

    def stock(loader: str, files: Any, **options: Any) -> Any:
        return datasets.load_dataset(loader, data_files=files, split="train", cache_dir=bench.new_cache(), **options)

    def saved(name: str, content: bytes | str) -> Path:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def through_pandas(read: Callable[[], pd.DataFrame]) -> Load:
        return lambda: datasets.Dataset.from_pandas(read(), preserve_index=False).save_to_disk(bench.new_cache())

    plain = frame.to_csv(index=False).encode()
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", plain)
    packed = {"zst": pa.compress(plain, "zstd", asbytes=True), "bz2": bz2.compress(plain), "xz": lzma.compress(plain)}
    for path in (*(saved(f"a.csv.{suffix}", data) for suffix, data in packed.items()), folder / "a.zip"):
        yield f"CSV in `{path.suffix}`", ours(path), partial(stock, "csv", str(path))

    frame.to_excel(path := folder / "a.xlsx", index=False)
    yield "a workbook", ours(path), through_pandas(partial(pd.read_excel, path, engine="calamine"))
    frame.reset_index(drop=True).to_feather(path := folder / "a.feather")
    yield "Feather", ours(path), partial(stock, "arrow", str(path))
    path = saved("field.json", json.dumps({"data": frame.to_dict("records")}))
    yield "JSON with `field`", ours(path, field="data"), partial(stock, "json", str(path), field="data")
    path = saved("pandas.json", frame.to_json())
    yield "pandas' JSON", ours(path), through_pandas(partial(pd.read_json, path))

    def parted(path: Path) -> Any:
        return stock("text", str(path)).map(_label_and_text, batched=True)

    for name, mark, options in (
        ("label, space, text", "", {"delim": " ", "column_names": ["label", "text"]}),
        ("fastText", "__label__", {}),
    ):
        path = saved(f"{mark}a.txt".lstrip("_"), "".join(f"{mark}{label} {text}\n" for text, label in frame.values))
        yield name, ours(path, **options), partial(parted, path)

    sides = [
        str(saved(f"two/train_{name}.txt", "\n".join(map(str, frame[key])) + "\n"))
        for key, name in (("text", "text"), ("label", "labels"))
    ]
    yield (
        "labels in a second file",
        ours(folder / "two"),
        lambda: stock("text", sides[0]).add_column("label", list(map(int, stock("text", sides[1])["text"]))),
    )
    for number, (text, label) in enumerate(frame.values[:5000]):
        saved(f"classes/{label}/{number}.txt", text)
    yield (
        "5,000 files in class folders",
        ours(folder / "classes", label_from="folder"),
        partial(stock, "text", f"{folder}/classes/*/*.txt", sample_by="document"),
    )


def _label_and_text(rows: dict[str, list[str]]) -> dict[str, list[Any]]:
    parts = [line.removeprefix("__label__").split(" ", 1) for line in rows["text"]]
    return {"label": [int(label) for label, _ in parts], "text": [text for _, text in parts]}
