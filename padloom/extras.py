"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: if one fails, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs padloom's {extra} extra ({error}). In padloom's folder, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None
