"""What a build did, and how that record travels with its datasets."""

import logging
from dataclasses import dataclass, field
from typing import Any

from datasets import DatasetInfo

from loading_scripts.core.errors import printable

SKIPPED = "skipped: "
"""In a build's counts, this marks the error message of a record that was left out for it."""
TOKENS, UNKNOWN = "tokens of text", "unknown tokens"


@dataclass
class SplitReport:
    """One split's part of a `Report`."""

    files: list[str]
    counts: dict[str, int]
    """`read` (records in the files), `rows` (rows stored), and one entry for each way in which records were
    cut or left out, such as `truncated`. Empty for a stream, which has not been read yet."""
    skipped: list[str] = field(default_factory=list)
    """The error of each page that `bad_pages="skip"` left out."""
    unknown_share: float | None = None
    """How many of the texts' tokens are the unknown token. For a stream, those at its start."""

    @classmethod
    def of(cls, files: list[str], counts: dict[str, int]) -> "SplitReport":
        skipped = [key.removeprefix(SKIPPED) for key in counts if key.startswith(SKIPPED) for _ in range(counts[key])]
        plain = {key: count for key, count in counts.items() if not key.startswith(SKIPPED)}
        if skipped:
            plain["left out as bad"] = plain.get("left out as bad", 0) + len(skipped)
        unknown, tokens = plain.pop(UNKNOWN, 0), plain.pop(TOKENS, 0)
        return cls(files, plain, skipped, unknown / tokens if tokens else None)

    @property
    def losses(self) -> dict[str, int]:
        return {name: count for name, count in self.counts.items() if name not in ("read", "rows") and count}


@dataclass
class Report:
    """The files, options and counts of a load. `print` it, or pass it to `dataclasses.asdict`."""

    format: str
    options: dict[str, Any]
    splits: dict[str, SplitReport]
    left_out_files: list[str]
    notes: list[str]

    def __str__(self) -> str:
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
        return (
            skipped + ([f"Files left out: {_some(self.left_out_files)}."] if self.left_out_files else []) + self.notes
        )


def warn_of_losses(counts: dict[str, int]) -> None:
    """Log what a stream has cut or left out. It has no report to keep that in."""
    split = SplitReport.of([], counts)
    if split.losses:
        Report("", {}, {"stream": split}, [], []).warn()


def plain_option(option: Any) -> Any:
    """An option as JSON can hold it: tokenizers and functions by name."""
    if isinstance(option, list | tuple):
        return [plain_option(item) for item in option]
    if option is None or isinstance(option, bool | int | float | str):
        return option
    if callable(option):
        return getattr(option, "name_or_path", "") or getattr(option, "__name__", type(option).__name__)
    return str(option)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


@dataclass(frozen=True)
class Build:
    """The record of a load."""

    report: Report
    tokenizer: Any
    """The folder that a cached build saved its tokenizer in, a stream's tokenizer itself, or `None`."""
    builder: Any = None
    """To find a row in its file again. It stays in this process: its options may not be picklable."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Build, (self.report, self.tokenizer)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Build":
        return self


class BuildInfo(DatasetInfo):
    """A `DatasetInfo` with a `Build`.

    `datasets` copies the info into every derived dataset, so the build follows `select`, `map` and the rest.
    It is no dataclass field, so it stays out of whatever `datasets` saves or uploads.
    """

    def __init__(self, *, build: Build | None = None, **info: Any) -> None:
        super().__init__(**info)
        self.build = build
