"""Turns a command into one subcommand for each format, with a typed flag for each field of that format's config."""

import ast
import inspect
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from padloom.formats import BUILDERS, builder_class, config_name

OPTIONS, FILES = "Options of the format", "Files"


@dataclass
class Source:
    """What a command is to load."""

    format: str
    arguments: dict[str, Any]
    """For `padloom.load_dataset`."""


def per_format(command: Callable[..., None]) -> type[TyperGroup]:
    """A group whose subcommands call `command(source, ...)`. The formats are imported only once it is used."""

    class Formats(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(BUILDERS)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            return _subcommand(cmd_name, command) if cmd_name in BUILDERS else None

    return Formats


def _subcommand(format_name: str, command: Callable[..., None]) -> Any:
    builder = builder_class(format_name)
    own = list(inspect.signature(command).parameters.values())[1:]
    files = [p for p in inspect.signature(_files).parameters.values() if p.name != "name" or builder.CONFIG_NAMES[1:]]
    options = list(_option_flags(builder.BUILDER_CONFIG_CLASS))

    def run(**values: Any) -> None:
        def take(parameters: list[inspect.Parameter]) -> dict[str, Any]:
            return {parameter.name: values[parameter.name] for parameter in parameters}

        given = {name: value for name, value in take(options).items() if value is not None}
        given |= {name.removeprefix("no_"): None for name in given if name.startswith("no_") and given[name]}
        arguments = _files(**take(files)) | {name: v for name, v in given.items() if not name.startswith("no_")}
        if arguments.get("delim") == "\\t":
            arguments["delim"] = "\t"
        paths = [path for split in (arguments["data_files"] or {}).values() for path in split]
        arguments["name"] = arguments["name"] or config_name(format_name, paths or [arguments["data_dir"]])
        if arguments["data_files"] and None in arguments["data_files"]:
            arguments["data_files"] = paths
        command(Source(format_name, arguments), **take(own))

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*files, *own, *options)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode="markdown")
    app.command(format_name, help=inspect.getdoc(builder))(run)
    return typer.main.get_command(app)


def _flag(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=FILES, **settings)


def _files(
    more_files: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    data_files: Annotated[
        list[str] | None, _flag("Files, globs, folders or URLs. `test=FILE` names a split.", metavar="FILE...")
    ] = None,
    data_dir: Annotated[str | None, _flag("A folder whose file names give the splits.")] = None,
    name: Annotated[str | None, _flag("`html` for raw pages; the default for `.html` files.")] = None,
    cache_dir: Annotated[str | None, _flag("Where the Arrow cache goes.")] = None,
    num_proc: Annotated[int | None, _flag("Processes that build the cache.", min=1)] = None,
) -> dict[str, Any]:
    """The flags that all formats have. `data_files` comes back by split, with `None` for no split."""
    from loading_scripts.core.discovery import SPLIT_WORDS, refuse_mixed_splits

    if more_files and not data_files:
        raise typer.BadParameter(f"{more_files[0]!r} needs a flag before it.", param_hint="--data-files")
    if not data_files and not data_dir:
        raise typer.BadParameter("give one of them.", param_hint="--data-files or --data-dir")
    by_split: dict[str | None, list[str]] = {}
    for text in (*(data_files or ()), *(more_files or ())):
        split, _, path = text.partition("=")
        named = path and split in SPLIT_WORDS
        by_split.setdefault(split if named else None, []).append(path if named else text)
    if None in by_split and len(by_split) > 1:
        raise typer.BadParameter("name the split of every file, or of none.", param_hint="--data-files")
    try:  # The shell has made a list of any glob.
        refuse_mixed_splits({path: "/".join(path.split("/")[-2:]) for path in by_split.get(None, ())})
    except ValueError:
        message = "these files look like different splits. Name the split of each, as in train=FILE."
        raise typer.BadParameter(message, param_hint="--data-files") from None
    return {
        "name": name,
        "data_dir": data_dir,
        "data_files": by_split or None,
        "cache_dir": cache_dir,
        "num_proc": num_proc,
    }


def _option_flags(config: Any) -> Iterator[inspect.Parameter]:
    """Each flag's default is `None`, which leaves the choice to the config."""
    hints, texts = typing.get_type_hints(config), _field_docs(config)

    def parameter(name: str, kind: Any, *names: str, **settings: Any) -> inspect.Parameter:
        annotation = Annotated[kind | None, typer.Option(*names, rich_help_panel=OPTIONS, **settings)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    for field in (field for field in fields(config) if field.name in config.option_names()):
        kinds = typing.get_args(hints[field.name]) or (hints[field.name],)
        is_list = typing.get_origin(kinds[0]) is list
        kind = list[str] if is_list else kinds[0] if kinds[0] in (int, float) else str
        text = texts[field.name] + (" Repeat the flag for each." if is_list else "")
        yield parameter(field.name, kind, help=text, show_default=field.default is not None and str(field.default))
        if field.default is not None and type(None) in kinds:
            flag = f"--no-{field.name.replace('_', '-')}"
            yield parameter(f"no_{field.name}", bool, flag, help=f"Sets `{field.name}` to `None`.")


def _field_docs(config: type) -> dict[str, str]:
    """The string under each field, which Python keeps only in the source."""
    texts = {}
    for cls in reversed([cls for cls in config.__mro__ if hasattr(cls, "option_names")]):
        body: Any = ast.parse(inspect.getsource(cls)).body[0]
        for field, text in pairwise(body.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                texts[ast.unparse(field.target)] = " ".join(ast.literal_eval(text.value).split())
    return texts
