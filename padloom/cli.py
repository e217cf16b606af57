"""The `padloom` command."""

import json
from typing import Annotated, Any

import typer

from padloom.formats import BUILDERS

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Raw files into Hugging Face Trainer, fast and never silently wrong."""


@app.command()
def demo(
    format_name: Annotated[
        str | None, typer.Option("--format", help=f"One of {', '.join(BUILDERS)}. By default, each in turn.")
    ] = None,
    data: Annotated[str | None, typer.Option(help="Your own file, glob or folder, in place of the sample.")] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="A Hub name, a folder, bytes, or a SentencePiece .model file.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the format. May be repeated.")
    ] = None,
) -> None:
    """Load a format, show a batch, and train a small model on it. The samples need no network."""
    if format_name is not None and format_name not in BUILDERS:
        raise typer.BadParameter(f"choose one of {', '.join(BUILDERS)}.", param_hint="--format")
    if format_name is None and (data or option):
        raise typer.BadParameter("--data and --option need it.", param_hint="--format")
    options = dict(map(_parse_option, option or []))

    from loading_scripts.core.errors import printable
    from padloom.demo.run import run_demo

    try:
        for name in [format_name] if format_name else BUILDERS:
            run_demo(name, data, tokenizer, options)
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {printable(' '.join(str(error).splitlines()))}", err=True)
        raise typer.Exit(1) from None


def _parse_option(text: str) -> tuple[str, Any]:
    """A value is JSON, such as `128` or `["a", "b"]`, or else plain text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter("write it as NAME=VALUE.", param_hint="--option")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
