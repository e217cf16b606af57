"""`padloom cache` and `padloom cache prune`."""

import time
from typing import Annotated, Any

import typer

from loading_scripts.files.errors import printable
from padloom.cli.flags import EachFlagOnce

app = typer.Typer()
CacheDir = Annotated[str | None, typer.Option(help="The cache folder. By default, that of `datasets`.")]


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, cache_dir: CacheDir = None) -> None:
    """List the cached builds with their last use, size, format and files."""
    from loading_scripts.pipeline.cache_folder import cache_root
    from padloom.caches import builds_in

    context.obj = cache_dir
    if context.invoked_subcommand is None:
        builds = builds_in(root := cache_root(cache_dir))
        _show(builds)
        typer.echo(printable(f"{len(builds):,} builds, {_size(sum(build.size for build in builds))} in {root}"))


@app.command(cls=EachFlagOnce)
def prune(
    context: typer.Context,
    days: Annotated[
        float, typer.Option(min=0, help="Remove the builds that were last used this many days ago, or earlier.")
    ] = 30,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
    cache_dir: CacheDir = None,
) -> None:
    """Remove old builds, with the results of `map` on them, and stray locks. A build that is in use stays."""
    from loading_scripts.pipeline.cache_folder import cache_root
    from padloom.caches import builds_in, remove_strays, strays_in

    root, old = cache_root(cache_dir or context.obj), []
    for build in builds_in(root):
        with build.unused() as unused:
            old += [build] if unused and build.last_use <= time.time() - days * 86_400 else []
    strays = strays_in(root)
    if not old and not strays:
        typer.echo("There is nothing to remove.")
        return
    _show(old)
    for path in strays:
        typer.echo(printable(f"stray: {path}"))
    if yes or typer.confirm("Remove these?", abort=True):
        removed = [build for build in old if build.remove()]
        remove_strays(root)
        typer.echo(f"Removed {len(removed):,} builds, {_size(sum(build.size for build in removed))}")


def _show(builds: list[Any]) -> None:
    for build in builds:
        files = ", ".join(build.sources[:3]) + (f" and {len(build.sources) - 3:,} more" if build.sources[3:] else "")
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(build.last_use))
        typer.echo(printable(f"{used}  {_size(build.size):>10}  {build.format:<10}  {files}"))


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
