"""A finding of `padloom.check`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    kind: str
    """One of the names in docs/checking.md."""
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"
