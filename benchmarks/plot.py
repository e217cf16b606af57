"""Draws docs/performance.png from the table in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/performance.md"
ROW = re.compile(r"^\| (.*(?:stock|LitData|TRL|MarkupLM|blocks)) \| ([\d.]+) \| ([\d.]+)-([\d.]+) \|", re.MULTILINE)


def main() -> None:
    rows = [(name, *map(float, ratios)) for name, *ratios in ROW.findall(PAGE.read_text())]
    figure = Figure(figsize=(8, 0.3 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    for name, median, low, high in sorted(rows, key=lambda row: row[1]):
        axes.plot([low, high], [name, name], color="#9bb8d9", linewidth=3)
        axes.plot(median, name, "o", color="#1f4e85")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="Times as fast as the baseline (median and spread)")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], list(map(str, ticks)))
    axes.grid(alpha=0.25)
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
