"""Peak private memory and time of a build, and of what follows it, each load in a process of its own. Linux only."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import datasets

from benchmarks.harness import Bench, Result


class Cost(NamedTuple):
    peak: float
    """Megabytes of the whole process."""
    added: float
    """Those above what the imports and the tokenizer take."""
    seconds: float


def costs(bench: Bench, format_name: str, path: Path, *phases: str, **options: Any) -> dict[str, Cost]:
    """Of the `build`, and of the further phases: `open`, `epoch`, `pack`, `export` or `inspect`."""
    where = "records" if (path / "state.json").exists() else "data_files"
    arguments = {"path": format_name, where: str(path), "cache_dir": bench.new_cache(), **options}
    command = [sys.executable, "-m", "benchmarks.memory", json.dumps(arguments), *phases]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return {phase: Cost(*cost) for phase, cost in json.loads(output).items()}


def growth(bench: Bench, format_name: str, small: Path, big: Path, **options: Any) -> Result:
    before, after = (costs(bench, format_name, path, **options)["build"].added for path in (small, big))
    sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (small, big)]
    measure = f"{format_name}: build memory above imports, {sizes[1]} / {sizes[0]}"
    return Result(measure, [after / before], f"{after:.0f} MB, {before:.0f} MB", at_most=1.3)


def peak_of(work: Callable[[], object]) -> float:
    """The megabytes that `work` adds at most."""
    with _watching() as seen:
        work()
    return max(seen) - seen[0]


def peak_in_a_process(*command: object) -> float:
    """The megabytes of `python -m` with these arguments."""
    process, peak = subprocess.Popen([sys.executable, "-m", *map(str, command)], stdout=subprocess.DEVNULL), 0.0
    while process.poll() is None:
        with suppress(IndexError):  # It has just ended.
            peak = max(peak, _private_megabytes(process.pid))
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{command} failed.")
    return peak


@contextmanager
def _watching() -> Iterator[list[float]]:
    seen, done = [_private_megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            seen.append(_private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield seen
    finally:
        done.set()


def _private_megabytes(process: object = "self") -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def _measure(arguments: dict[str, Any], phases: list[str]) -> dict[str, Cost]:
    from padloom import FormatError, add_html_tags, export, inspect, load_dataset, load_tokenizer, make_loaders, pack

    if "records" in arguments:
        arguments["records"] = datasets.load_from_disk(arguments["records"])
    if "tokenizer" in arguments:
        arguments["tokenizer"] = load_tokenizer(arguments["tokenizer"])
    if arguments.get("name") == "html":
        add_html_tags(arguments["tokenizer"])
    rows_tokenizer = load_tokenizer("google-bert/bert-base-uncased") if "epoch" in phases else None
    start, results = _private_megabytes(), {}

    def run(phase: str, work: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        with _watching() as seen:
            try:
                return work()
            finally:
                results[phase] = Cost(max(seen), max(seen) - start, time.perf_counter() - began)

    if phases == ["refusal"]:
        with suppress(FormatError):
            run("build", lambda: load_dataset(**arguments))
            raise SystemExit("The file was not refused.")
        return {"refusal": results["build"]}
    splits = run("build", lambda: load_dataset(**arguments))
    is_hbert = arguments["path"] == "hbert"
    works = {
        "open": lambda: load_dataset(**arguments),
        "epoch": lambda: sum(
            1 for _ in make_loaders(splits, 16 if is_hbert else 256, tokenizer=rows_tokenizer)["train"]
        ),
        "pack": lambda: pack(splits, arguments.get("max_length", 1024)),
        "export": lambda: export(splits, Path(arguments["cache_dir"], "export")),
        "inspect": lambda: inspect(splits),
    }
    for phase in phases:
        run(phase, works[phase])
    return results


if __name__ == "__main__":
    print(json.dumps(_measure(json.loads(sys.argv[1]), sys.argv[2:])))
