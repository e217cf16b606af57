"""The `padloom` command."""

import atexit
import gc
import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

import padloom
from loading_scripts.files.errors import printable
from padloom.cli import cache, models
from padloom.cli.errors import plain_errors
from padloom.cli.flags import EachFlagOnce, Pairs, ToLoad, parse_pairs, per_format
from padloom.formats.registry import format_named, format_names

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(cache.app, name="cache")


@app.callback()
def main() -> None:
    """From raw files to a trained model and its answers, fast and never silently wrong."""
    # torch and transformers make a million objects as they load. Searching those for cycles would take over a second.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Triton, which comes with torch, would then print fifty lines about its objects that were not freed."""
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


@app.command(cls=EachFlagOnce)
def demo(
    format_name: Annotated[
        str | None, typer.Option("--format", help="The format to show. By default, each one in turn.")
    ] = None,
    data: Annotated[str | None, typer.Option(help="Your own file, glob or folder, in place of the sample.")] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="A Hub name, a folder, bytes, or a SentencePiece .model file.")
    ] = None,
    option: Pairs = None,
) -> None:
    """Load a format, show a batch, and train a small model on it. The samples need no network."""
    if format_name is not None and format_name not in format_names():
        raise typer.BadParameter(f"choose one of {', '.join(format_names())}.", param_hint="--format")
    if format_name is None and (data or option):
        raise typer.BadParameter("--data and --option need it.", param_hint="--format")
    options = parse_pairs(option)

    from padloom.demo.run import run_demo

    with plain_errors():
        formats = [format_named(name) for name in ([format_name] if format_name else format_names())]
        for format in (format for format in formats if format.demo or format_name):
            try:
                run_demo(format, data, tokenizer, options)
            except ModuleNotFoundError as error:  # A missing extra is no reason to skip the other formats.
                if format_name:
                    raise
                typer.echo(f"{error}\n")


License = Annotated[str | None, typer.Option(help="The licence for the dataset card, such as cc-by-4.0.")]
Replace = Annotated[bool, typer.Option("--replace", help="Replace other splits or data that are already there.")]


def inspect(
    source: ToLoad,
    batch_size: Annotated[
        int, typer.Option(min=1, help="The batch size for the padding figures and the sample batch.")
    ] = 8,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write the report to this HTML file.")] = None,
) -> None:
    """Show each split's labels, lengths, losses, duplicates and leaks, and one batch. Name a format or a script."""
    arguments = source.arguments
    has_own_ids = source.format and not source.format.takes_tokenizer(arguments["name"])
    tokenizer = arguments.pop("tokenizer", None) if has_own_ids else None
    with plain_errors():
        dataset = padloom.load_dataset(source.path, **arguments)
        found = padloom.inspect(dataset, batch_size=batch_size, tokenizer=tokenizer)
        if html:
            html.write_text(found.to_html(), encoding="utf-8")
    typer.echo(json.dumps(found.to_dict()) if as_json else str(found))


def build(
    source: ToLoad,
    output: Annotated[str, typer.Option(help="The folder or fsspec URL to write to.")],
    license: License = None,
    replace: Replace = False,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to build on.")] = None,
    shard_megabytes: Annotated[
        float, typer.Option(min=0.001, help="The megabytes of input for each cluster task.")
    ] = 256,
) -> None:
    """Load files and export them as Parquet with a dataset card. Name a format, or a script to convert."""
    with plain_errors():
        if source.format is None and not scheduler:
            from padloom.sharing.converting import convert_script

            rows = convert_script(source.path, output=output, license=license, replace=replace, **source.arguments)
            for config, splits in rows.items():
                typer.echo(printable(f"{config}: {', '.join(f'{n:,} rows of {split}' for split, n in splits.items())}"))
            return
        if scheduler:
            from padloom import cluster

            if source.arguments.pop("num_proc"):
                raise ValueError("--num-proc is for a local build. Start more workers instead.")
            options: dict[str, Any] = source.arguments | {
                "shard_bytes": int(shard_megabytes * 2**20),
                "license": license,
                "replace": replace,
            }
            report = cluster.build(source.path, output=output, scheduler=scheduler, **options)
        else:
            dataset = padloom.load_dataset(source.path, **source.arguments)
            padloom.export(dataset, output, license=license, replace=replace)
            report = padloom.report(dataset)
    typer.echo(report)


app.command(cls=EachFlagOnce)(models.predict)
app.command(cls=EachFlagOnce)(models.evaluate)
for _command in (models.train, inspect, build):
    app.add_typer(
        typer.Typer(cls=per_format(_command)), name=_command.__name__, help=_command.__doc__, no_args_is_help=True
    )


@app.command(cls=EachFlagOnce)
def publish(
    folder: Annotated[str, typer.Argument(help="What padloom build wrote.")],
    repo_id: Annotated[str, typer.Argument(help="Such as team/reviews.")],
    public: Annotated[
        bool, typer.Option("--public", help="Make the dataset public. By default it is private.")
    ] = False,
    license: License = None,
    replace: Replace = False,
) -> None:
    """Send an export to the Hugging Face Hub."""
    with plain_errors(Exception):  # The client's network errors share no other base.
        repo_id = padloom.publish(folder, repo_id, private=not public, license=license, replace=replace)
    typer.echo(f"Published {repo_id}")
