"""Draws docs/performance.png from the tables in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/performance.md"
PANELS = {
    "Training starts sooner: a cold build": "cold build(?:, stock)?",
    "Training ends sooner: Trainer with unpad": "train, stock",
}


def main() -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    for axes, (title, measure) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        found = re.findall(rf"(?m)^\| ([^|]*): {measure} \| ([\d.]+) \| ([\d.]+)-([\d.]+) \|", PAGE.read_text())
        for name, *ratios in sorted(found, key=lambda row: float(row[1])):
            median, low, high = map(float, ratios)
            axes.barh(
                name.replace("`", ""), median, xerr=[[median - low], [high - median]], color="#9bb8d9", ecolor="#1f4e85"
            )
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(title=title, xlabel="Times as fast as stock (median and spread)")
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
