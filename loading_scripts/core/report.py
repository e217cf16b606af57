"""What a load did."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loading_scripts.core.counts import Counts
from loading_scripts.files.errors import listed, printable


@dataclass
class SplitReport:
    """One split's part of a `Report`."""

    files: list[str]
    counts: dict[str, int]
    """`read` (records in the files), `rows` (rows stored), and one entry for each way in which records were
    cut or left out, such as `truncated`. Empty for a stream, which has not been read yet."""
    skipped: list[str] = field(default_factory=list)
    """The errors of the first records that were left out for being bad."""
    unknown_share: float | None = None
    """How many of the texts' tokens are the unknown token. For a stream, those at its start."""
    cut_lengths: dict[str, int] = field(default_factory=dict)
    """For the rows that were cut: how many had been up to 512 tokens long, up to 768, up to 1,024, and so on."""

    @classmethod
    def of(cls, files: list[str], counts: Counts) -> "SplitReport":
        plain = {"read": counts.read, "rows": counts.rows, **dict(sorted(counts.losses.items()))}
        tokens = counts.tokens.total()
        unknown = counts.unknown_tokens.total() / tokens if tokens else None
        return cls(files, plain, counts.skipped, unknown, dict(counts.cut_lengths))

    @property
    def losses(self) -> dict[str, int]:
        return {name: count for name, count in self.counts.items() if name not in ("read", "rows") and count}


@dataclass
class Report:
    """The files, options and counts of a load. `print` it, or pass it to `dataclasses.asdict`."""

    format: str | None
    options: dict[str, Any]
    splits: dict[str, SplitReport]
    left_out_files: list[str]
    notes: list[str]
    sources: list["Report"] = field(default_factory=list)
    """For rows of several loads, the report of each. This one then holds only what they share."""
    label_names: list[str] | None = None
    """The name of each place in a vector of labels, or of each tag."""
    mixture: dict[str, dict[str, float]] | None = None
    """After `padloom.mix`, each source's `rows`, its `share` of the rows or tokens, and its `repeats`."""
    unused_columns: list[str] = field(default_factory=list)
    """What the records hold that was neither used nor kept. For a stream, those at its start."""

    @classmethod
    def joined(cls, reports: Sequence["Report | None"]) -> "Report":
        """`None` stands for rows that padloom did not build."""
        sources = [source for report in reports if report for source in report.sources or [report]]
        shared = {k: v for k, v in sources[0].options.items() if all(s.options.get(k, ...) == v for s in sources)}
        names = sources[0].label_names if all(s.label_names == sources[0].label_names for s in sources) else None
        formats = {report.format if report else None for report in reports}
        notes = ["Some rows were not built by padloom."] if None in reports else []
        return cls(sources[0].format if len(formats) == 1 else None, shared, {}, [], notes, sources, names)

    def as_streamed(self) -> "Report":
        return replace(
            self, splits={name: replace(split, counts={}, cut_lengths={}) for name, split in self.splits.items()}
        )

    def __str__(self) -> str:
        if self.sources:
            shares = [
                printable(
                    f"{name}: {part['rows']:,} rows, a share of {part['share']:.1%}, {part['repeats']:.2f} times over"
                )
                for name, part in (self.mixture or {}).items()
            ]
            return "\n".join([*map(str, self.sources), *shares, *self.notes])
        lines = [f"{self.format}({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"]
        for name, split in self.splits.items():
            counts = ", ".join(f"{count:,} {what}" for what, count in split.counts.items()) or "streamed"
            counts += f", {split.unknown_share:.2%} unknown tokens" if split.unknown_share else ""
            lines.append(f"{name}: {counts}, from {_some(split.files)}")
        return "\n".join(map(printable, [*lines, *self.remarks()]))

    def warn(self) -> None:
        """Log what a user should see without asking: all that was cut or left out."""
        lines = [
            f"{name}: {count:,} {what} ({split.counts['read']:,} records read)."
            for name, split in self.splits.items()
            for what, count in split.losses.items()
        ]
        for line in (*lines, *self.remarks()):
            logging.getLogger("padloom").warning("padloom: %s", line)

    def remarks(self) -> list[str]:
        """All that is not a count."""
        skipped = [f"Left out {message}" for split in self.splits.values() for message in split.skipped[:5]]
        files = [f"Files left out: {_some(self.left_out_files)}."] if self.left_out_files else []
        columns = [f"Columns not used: {listed(self.unused_columns)}."] if self.unused_columns else []
        return skipped + files + columns + self.notes


def warn_of_losses(counts: Counts, name: str = "stream") -> None:
    """Log what a stream has cut or left out. It has no report to keep that in."""
    split = SplitReport.of([], counts)
    if split.losses:
        Report("", {}, {name: split}, [], []).warn()


def plain_option(option: Any) -> Any:
    """An option as JSON can hold it: tokenizers and functions by name."""
    if isinstance(option, list | tuple):
        return [plain_option(item) for item in option]
    if isinstance(option, dict):
        return {str(name): plain_option(item) for name, item in option.items()}
    if option is None or isinstance(option, bool | int | float | str):
        return option
    if callable(option):
        return getattr(option, "name_or_path", "") or getattr(option, "__name__", type(option).__name__)
    return str(option)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
