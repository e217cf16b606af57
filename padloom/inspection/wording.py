"""What the terminal and the page both say about an inspection."""

from itertools import accumulate
from typing import TYPE_CHECKING

from loading_scripts.files.errors import listed
from padloom.inspection.figures import Bin, SplitFigures
from padloom.inspection.repeats import Repeat, Repeats

if TYPE_CHECKING:
    from padloom.inspection import Inspection

MOST_BARS = 20


def facts(inspection: "Inspection", name: str) -> list[str]:
    split = inspection.splits[name]
    median = f", with a median of {split.median_length:g} {split.length_unit}" if split.length_unit else ""
    lines = [f"{split.rows:,} rows{median}"]
    if split.cut_or_left_out is not None:
        lines += [f"{count:,} {what}" for what, count in split.cut_or_left_out.items()] or ["Nothing cut or left out"]
    if split.unlabelled:
        lines.append(f"{split.unlabelled:,} without a label")
    if split.empty_classes:
        lines.append(f"Classes with no rows: {listed(split.empty_classes, 10)}")
    if split.unknown_share is not None:
        lines.append(f"{split.unknown_share:.2%} unknown tokens")
    if split.padding_share is not None:
        # Pages and vectors go to models that are not from `transformers`.
        remedy = ", which padloom.unpad(model) removes" if split.length_unit == "tokens" and split.padding_share else ""
        lines.append(f"{split.padding_share:.1%} padding at batch size {inspection.batch_size}{remedy}")
    if split.prefix_share is not None:
        remedy = ", which padloom.unpad(model) computes once" * (split.prefix_share >= 0.05)
        lines.append(f"{split.prefix_share:.1%} of the tokens in a batch repeat the start of another row{remedy}")
    return [*lines, f"Duplicate rows: {_counted(inspection.duplicates[name])}"]


def leaks(inspection: "Inspection") -> dict[str, Repeats]:
    """Each kind, by its title."""
    kinds = {"Texts": inspection.leaks} | (
        {"Sources": inspection.shared_sources} if inspection.shared_sources.count else {}
    )
    kinds |= {"Groups": inspection.shared_groups} if inspection.shared_groups else {}
    return {f"{kind} in more than one split: {_counted(found)}": found for kind, found in kinds.items()}


def plots(split: SplitFigures) -> dict[str, list[tuple[str, int]]]:
    """Each plot's title, and the name and height of its bars."""
    classes = list(split.labels.items())
    if rest := classes[MOST_BARS:]:
        classes = [*classes[:MOST_BARS], (f"{len(rest):,} more classes", sum(count for _, count in rest))]
    fitting = accumulate(part.count for part in split.lengths)
    lengths = [
        (f"{name} ({100 * fit // split.rows}% fit)", n)
        for (name, n), fit in zip(_bars(split.lengths), fitting, strict=True)
    ]
    bars = {f"Length in {split.length_unit}": lengths, "Labels": classes or _bars(split.label_values)}
    return {title: plot for title, plot in bars.items() if plot}


def where(repeat: Repeat) -> str:
    return "; ".join(f"{split}: {', '.join(places)}" for split, places in repeat.places.items())


def shapes(inspection: "Inspection") -> str:
    return ", ".join(f"{key} {tuple(shape)}" for key, shape in inspection.batch_shapes.items())


def _counted(repeats: Repeats) -> str:
    return f"{repeats.count:,}" if repeats.count else "none"


def _bars(bins: list[Bin]) -> list[tuple[str, int]]:
    def number(value: float) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"

    return [(" to ".join(dict.fromkeys(map(number, (part.low, part.high)))), part.count) for part in bins]
