"""An inspection as HTML, with no script and nothing to fetch."""

import html
from typing import TYPE_CHECKING

from loading_scripts.files.errors import printable
from padloom.formats.showing import Line, Segment
from padloom.inspection import wording
from padloom.inspection.repeats import Repeats

if TYPE_CHECKING:
    from padloom.inspection import Inspection

STYLE = """
.padloom { font: 14px/1.5 system-ui, sans-serif; max-width: 76em; margin: auto; overflow-wrap: anywhere }
.padloom h2 { border-bottom: 1px solid #8884; margin-top: 1.4em }
.padloom .columns { display: grid; grid-template-columns: repeat(auto-fill, minmax(20em, 1fr)); gap: 1em 2em }
.padloom ul { margin: 0; padding-left: 1.2em }
.padloom figure { margin: 0 }
.padloom figcaption { font-weight: 600 }
.padloom .plot { display: grid; grid-template-columns: fit-content(40%) 1fr max-content; gap: 2px 8px }
.padloom .plot > span { text-align: right; font-size: 12px }
.padloom .bar { background: #4c84c4; height: 100%; border-radius: 2px }
.padloom .line { font: 13px/1.7 ui-monospace, monospace; white-space: pre-wrap }
.padloom .nested { border-left: 1px solid #8886; padding-left: .6em }
.padloom .target { background: #3a94; border-radius: 3px }
.padloom .masked { background: #e835; outline: 1px dashed #d72; border-radius: 3px }
.padloom .padding, .padloom .note { opacity: .6; font-style: italic }
.padloom .padding { background: #8883; border-radius: 3px }
.padloom .alarm { color: #d33 }
"""
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>padloom inspect</title>
"""


def as_html(inspection: "Inspection", *, whole_page: bool) -> str:
    parts = [f"<h1>{_text(inspection.format or 'Dataset')}</h1>"]
    for name, split in inspection.splits.items():
        plots = "".join(_plot(title, bars) for title, bars in wording.plots(split).items())
        parts.append(
            f'<h2>{_text(name)}</h2><div class="columns">{_list(wording.facts(inspection, name))}{plots}</div>'
        )
        if inspection.duplicates[name].count:
            parts.append(f"<details><summary>Duplicates</summary>{_examples(inspection.duplicates[name])}</details>")
    for title, leaks in wording.leaks(inspection).items():
        alarm = ' class="alarm"' if leaks.count else ""
        parts.append(f"<h2{alarm}>{title}</h2>{_examples(leaks)}")
    if inspection.notes:
        parts.append(f"<h2>Notes</h2>{_list(inspection.notes)}")
    legend = Line(0, [Segment("target", "target"), Segment("masked target", "masked"), Segment("padding", "padding")])
    parts += [f"<h2>The first batch</h2><p>{_text(wording.shapes(inspection))}</p>", _line(legend), "<br>"]
    parts += map(_line, inspection.batch)
    # Without these classes, a notebook would take the text between two dollar signs for a formula.
    body = '<div class="padloom tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"
    return f"{HEAD if whole_page else ''}<style>{STYLE}</style>\n{body}\n"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _list(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>"


def _examples(repeats: Repeats) -> str:
    return _list([wording.where(r) + ("" if r.text is None else f" — “{r.text}”") for r in repeats.examples])


def _plot(title: str, bars: list[tuple[str, int]]) -> str:
    tallest = max(count for _, count in bars) or 1
    rows = "".join(
        f'<span>{_text(label[:80])}</span><div class="bar" style="width:{count / tallest:.1%}"></div>'
        f"<span>{count:,}</span>"
        for label, count in bars
    )
    return f'<figure><figcaption>{_text(title)}</figcaption><div class="plot">{rows}</div></figure>'


def _line(line: Line) -> str:
    pieces = " ".join(f'<span class="{piece.role}">{_text(piece.text)}</span>' for piece in line.pieces)
    nested = f' nested" style="margin-left:{1.5 * line.depth}em' if line.depth else ""
    return f'<div class="line{nested}">{pieces}</div>'
