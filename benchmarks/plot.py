"""Draws docs/performance.png from the tables in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/performance.md"
PANELS = {"Builds": "Training starts sooner: a cold build", "Training": "Training ends sooner: Trainer with unpad"}


def main() -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    for axes, (heading, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        section = PAGE.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
        found = re.findall(r"(?m)^\| ([^|]*) \| ([\d.]+) \|$", section.replace("`", ""))
        ratios, names = zip(*sorted((float(ratio), name) for name, ratio in found), strict=True)
        axes.bar_label(axes.barh(names, ratios, color="#9bb8d9"), padding=3)
        axes.axvline(1, color="grey", linewidth=1)
        axes.set(title=title, xlabel="Times as fast as stock", xlim=(0, 1.1 * ratios[-1]))
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
