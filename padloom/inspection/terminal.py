"""An inspection as plain text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from loading_scripts.files.errors import printable, shown
from padloom.inspection import wording
from padloom.inspection.repeats import Repeats

if TYPE_CHECKING:
    from padloom.inspection import Inspection

MARKS = {"input": "{}", "target": "«{}»", "masked": "⟦{}⟧", "padding": "({})", "note": "{}"}
BAR = 30
MOST_SHOWN = 5


def as_text(inspection: "Inspection") -> str:
    return "\n".join(map(printable, _lines(inspection)))


def _lines(inspection: "Inspection") -> Iterator[str]:
    for name, split in inspection.splits.items():
        yield f"== {name}"
        yield from wording.facts(inspection, name)
        yield from _examples(inspection.duplicates[name], MOST_SHOWN)
        for title, bars in wording.plots(split).items():
            yield title
            width = min(max(cell_len(printable(label)) for label, _ in bars), 30)
            tallest = max(count for _, count in bars) or 1
            for label, count in bars:
                bar = "█" * -(-BAR * count // tallest)
                yield f"  {set_cell_size(printable(label), width)} {bar} {count:,}"
        yield ""
    for title, leaks in wording.leaks(inspection).items():
        yield from [f"== {title}", *_examples(leaks, None)]
    yield from ["", "== Notes", *inspection.notes] if inspection.notes else []
    yield from ["", "== The first batch: «target», ⟦masked target⟧, (padding)", wording.shapes(inspection)]
    for line in inspection.batch:
        yield "  " * line.depth + " ".join(MARKS[piece.role].format(piece.text) for piece in line.pieces)


def _examples(repeats: Repeats, limit: int | None) -> Iterator[str]:
    for repeat in repeats.examples[:limit]:
        yield f"  {wording.where(repeat)}" + ("" if repeat.text is None else f"  {shown(repeat.text)}")
