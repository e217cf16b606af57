"""Where a dataset's rows come from, and how that knowledge travels with it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from datasets import DatasetInfo

from loading_scripts.core.private_api import with_info
from loading_scripts.core.report import Report


@dataclass(frozen=True)
class Build:
    """One source of rows. One that padloom did not build has no report."""

    report: Report | None = None
    tokenizer: Any = None
    """The folder that a cached build saved its tokenizer in, a stream's tokenizer itself, or `None`."""
    pipeline: Any = field(default=None, compare=False)
    """To find a row in its file again. It stays in this process: its options may not be picklable."""

    @property
    def has_chats(self) -> bool:
        """If so, its tokenizer has the template that they were made with."""
        return bool(self.report and any("chat_template" in own.options for own in (self.report, *self.report.sources)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Build, (self.report, self.tokenizer)


@dataclass(frozen=True)
class Provenance:
    builds: tuple[Build, ...] = (Build(),)
    packed: bool = False
    edits: tuple[Callable[[], frozenset[int]], ...] = ()
    """For each step that may have tokenized the rows anew: what tells the ids that it brought in."""
    leases: tuple[object, ...] = ()
    """They keep `padloom cache prune` away from the builds for as long as a dataset reads them."""

    @classmethod
    def of(cls, dataset: Any) -> "Provenance":
        """That of a split, a stream or a dict of them."""
        if isinstance(dataset, dict) and dataset:
            return cls.joined(map(cls.of, dataset.values()))
        return getattr(getattr(dataset, "info", None), "provenance", cls())

    @classmethod
    def joined(cls, parts: Iterable["Provenance"]) -> "Provenance":
        parts = list(parts)
        builds = [build for part in parts for build in part.builds]
        distinct = tuple(build for at, build in enumerate(builds) if builds.index(build) == at)
        leases = tuple({lease for part in parts for lease in part.leases})
        edits = dict.fromkeys(edit for part in parts for edit in part.edits)
        return cls(distinct, any(part.packed for part in parts), tuple(edits), leases)

    @property
    def report(self) -> Report | None:
        """That of the one load, or one that lists several."""
        reports = [build.report for build in self.builds]
        return Report.joined(reports) if len(reports) > 1 and any(reports) else reports[0]

    @property
    def chats_first(self) -> list[Build]:
        return sorted(self.builds, key=lambda build: not build.has_chats)

    def warn(self) -> None:
        if report := self.report:
            report.warn()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Provenance":
        return self


class TracedInfo(DatasetInfo):
    """A `DatasetInfo` with a `Provenance`.

    `datasets` copies the info into every derived dataset, so the provenance follows `select`, `map` and the rest.
    It is no dataclass field, so it stays out of whatever `datasets` saves or uploads.
    """

    def __init__(self, *, provenance: Provenance, **info: Any) -> None:
        super().__init__(**info)
        self.provenance = provenance

    def __eq__(self, other: Any) -> bool:
        """Where infos are equal, a join of datasets takes the first for all."""
        return super().__eq__(other) is True and self.provenance.builds == other.provenance.builds


def traced(dataset: Any, provenance: Provenance) -> Any:
    """Give a dataset or a stream a new provenance, in place."""
    return with_info(dataset, TracedInfo(**vars(dataset.info) | {"provenance": provenance}))
