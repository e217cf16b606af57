"""How the commands end on a mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from loading_scripts.files.errors import printable


@contextmanager
def plain_errors(kinds: Any = (ValueError, OSError, ImportError)) -> Iterator[None]:
    """A user's mistake gives one line, and no traceback."""
    try:
        yield
    except kinds as error:
        typer.echo(f"Error: {printable(' '.join(str(error).splitlines()))}", err=True)
        raise typer.Exit(1) from None
