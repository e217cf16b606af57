"""Peak private memory of a build, each in a process of its own. Linux only."""

import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Bench, Result


class Cost(NamedTuple):
    megabytes: float
    seconds: float


def cost(bench: Bench, format_name: str, path: Path, **options: Any) -> Cost:
    arguments = {"path": format_name, "data_files": str(path), "cache_dir": bench.new_cache(), **options}
    command = [sys.executable, "-m", "benchmarks.memory", json.dumps(arguments)]
    return Cost(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def growth(bench: Bench, format_name: str, small: Path, big: Path, **options: Any) -> Result:
    before, after = (cost(bench, format_name, path, **options).megabytes for path in (small, big))
    sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (small, big)]
    measure = f"{format_name}: build memory, {sizes[1]} file / {sizes[0]} file"
    return Result(measure, [after / before], f"{after:.0f} MB, {before:.0f} MB", at_most=1.3)


def _private_megabytes() -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _measure(arguments: dict[str, Any]) -> Cost:
    """The peak above what the imports and the tokenizer take, which would hide any growth."""
    from padloom import add_html_tags, load_dataset, load_tokenizer

    if "tokenizer" in arguments:
        arguments["tokenizer"] = load_tokenizer(arguments["tokenizer"])
    if arguments.get("name") == "html":
        add_html_tags(arguments["tokenizer"])
    peak = start = _private_megabytes()

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, _private_megabytes())
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    load_dataset(**arguments)
    return Cost(peak - start, time.perf_counter() - began)


if __name__ == "__main__":
    print(json.dumps(_measure(json.loads(sys.argv[1]))))
