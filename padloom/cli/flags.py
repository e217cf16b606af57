"""Turns a command into one subcommand for each format, with a typed flag for each field of that format's config."""

import inspect
import json
import types
import typing
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from padloom.formats.format import Format
from padloom.formats.registry import find_format, format_names

OPTIONS, FILES, TRAINING = "Options of the format", "Files", "Training arguments"
TrainingFlags = dict[str, Any]
"""A parameter of this type gets the fields of `TrainingArguments`, each of which is a flag."""
Pairs = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A loading option of the format. May be repeated.")
]


@dataclass
class ToLoad:
    """What a command is to load."""

    path: str
    format: Format | None
    """It is `None` for someone's script."""
    arguments: dict[str, Any]
    """For `padloom.load_dataset`."""


class EachFlagOnce(TyperCommand):
    """Left alone, a flag that is given twice would keep its last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [flag for flag in self.make_parser(ctx).parse_args(list(args))[2] if flag.param_type_name == "option"]
        names = Counter(str(flag.name).removeprefix("no_") for flag in given if not flag.multiple)
        names.update({flag.name for flag in given if flag.multiple})
        for name in (name for name, count in names.items() if count > 1):
            ctx.fail(f"--{name.replace('_', '-')} is given more than once. Keep the one that you mean.")
        return super().parse_args(ctx, args)


def per_format(command: Callable[..., None]) -> type[TyperGroup]:
    """A group whose subcommands call `command(source, ...)`. The formats are imported only once it is used."""

    class Formats(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return format_names()

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            """This is enough to list it. The flags of `train` would take seconds to import."""
            format = find_format(cmd_name)
            return TyperCommand(cmd_name, help=_help(format)) if format or cmd_name.endswith(".py") else None

        def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str, Any, list[str]]:
            super().resolve_command(ctx, args)
            return args[0], _subcommand(args[0], find_format(args[0]), command), args[1:]

    return Formats


def parse_pairs(texts: list[str] | None) -> dict[str, Any]:
    """A value is JSON, such as `128` or `["a", "b"]`, or else plain text."""
    options: dict[str, Any] = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not equals:
            raise typer.BadParameter("write it as NAME=VALUE.", param_hint="--option")
        if name in options:
            raise typer.BadParameter(f"{name!r} is given more than once.", param_hint="--option")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


def _subcommand(path: str, format: Format | None, command: Callable[..., None]) -> Any:
    builder = format.part("builder") if format else None
    own = list(inspect.signature(command).parameters.values())[1:]
    files = list(inspect.signature(_files).parameters.values())[1:]
    if builder:
        files = [parameter for parameter in files if parameter.name != "name" or builder.CONFIG_NAMES[1:]]
        options = list(_option_flags(builder.BUILDER_CONFIG_CLASS))
    else:
        options = [inspect.Parameter("option", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Pairs)]

    takes_training = any(parameter.annotation is TrainingFlags for parameter in own)
    own = [parameter for parameter in own if parameter.annotation is not TrainingFlags]
    training = list(_training_flags(format, {p.name for p in (*files, *own, *options)})) if takes_training else []

    def run(**values: Any) -> None:
        def take(parameters: list[inspect.Parameter]) -> dict[str, Any]:
            return {parameter.name: values[parameter.name] for parameter in parameters}

        arguments = _files(format, **take(files))
        arguments |= _given(take(options), builder.BUILDER_CONFIG_CLASS) if builder else parse_pairs(values["option"])
        given = {"training": {k: v for k, v in take(training).items() if v is not None}} if takes_training else {}
        command(ToLoad(path, format, arguments), **take(own), **given)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*files, *own, *options, *training)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode="markdown")
    app.command(path, cls=EachFlagOnce, help=_help(format))(run)
    return typer.main.get_command(app)


def _help(format: Format | None) -> str | None:
    return inspect.getdoc(format.part("builder")) if format else "A local loading script."


def _given(values: dict[str, Any], config: Any) -> dict[str, Any]:
    names = config.option_names()
    given = {name: values[name] for name in names if values.get(name) is not None}
    if given.get("delim") == "\\t":
        given["delim"] = "\t"
    return given | {name: None for name in names if f"no_{name}" not in names and values.get(f"no_{name}")}


def _flag(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=FILES, **settings)


def _files(
    format: Format | None,
    more_files: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    data_files: Annotated[
        list[str] | None, _flag("Files, globs, folders or URLs. `test=FILE` names a split.", metavar="FILE...")
    ] = None,
    data_dir: Annotated[str | None, _flag("A folder whose file names give the splits.")] = None,
    records: Annotated[str | None, _flag("The id of a dataset on the Hub, in place of files.")] = None,
    name: Annotated[str | None, _flag("The config to load.")] = None,
    cache_dir: Annotated[str | None, _flag("Where the Arrow cache goes.")] = None,
    num_proc: Annotated[int | None, _flag("Processes that build the cache.", min=1)] = None,
) -> dict[str, Any]:
    """The flags that all formats have."""
    from loading_scripts.files.discovery import SPLIT_WORDS, refuse_mixed_splits

    if more_files and not data_files:
        raise typer.BadParameter(f"{more_files[0]!r} needs a flag before it.", param_hint="--data-files")
    if format and not (data_files or data_dir or records):
        raise typer.BadParameter("give one of them.", param_hint="--data-files, --data-dir or --records")
    by_split: dict[str | None, list[str]] = {}
    for text in (*(data_files or ()), *(more_files or ())):
        split, _, path = text.partition("=")
        named = path and split in SPLIT_WORDS
        by_split.setdefault(split if named else None, []).append(path if named else text)
    if None in by_split and len(by_split) > 1:
        raise typer.BadParameter("name the split of every file, or of none.", param_hint="--data-files")
    try:  # The shell has made a list of any glob.
        titled = format.part("builder").SOURCE.TITLED if format else ()
        refuse_mixed_splits({path: "/".join(path.split("/")[-2:]) for path in by_split.get(None, ())}, titled)
    except ValueError:
        message = "these files look like different splits. Name the split of each, as in train=FILE."
        raise typer.BadParameter(message, param_hint="--data-files") from None
    paths = [path for split in by_split.values() for path in split]
    return {
        "name": name or (format.config_for(paths or [data_dir or "."]) if format and not records else None),
        "data_dir": data_dir,
        "data_files": by_split.get(None) or by_split or None,
        **({"records": records} if records else {}),
        "cache_dir": cache_dir,
        "num_proc": num_proc,
    }


def _option_flags(config: Any) -> Iterator[inspect.Parameter]:
    hints, texts = typing.get_type_hints(config), config.option_texts()
    for field in (field for field in fields(config) if field.name in texts):
        kinds = _kinds(hints[field.name])
        if typing.get_origin(kinds[0]) is not Callable:
            yield _field_flag(field, kinds[0], texts[field.name], OPTIONS)
        if field.default is not None and type(None) in kinds and kinds[0] is not bool:
            flag = typer.Option(
                f"--no-{field.name.replace('_', '-')}", help=f"Sets `{field.name}` to `None`.", rich_help_panel=OPTIONS
            )
            yield _parameter(f"no_{field.name}", bool, flag)


def _training_flags(format: Format | None, taken: set[str]) -> Iterator[inspect.Parameter]:
    """A name that the format has too, such as `seed`, is the format's flag."""
    from transformers import TrainingArguments

    classes = [TrainingArguments, *(task.ARGUMENTS for task in (format and format.part("tasks")) or ())]
    for field in {field.name: field for own in classes for field in fields(own)}.values():
        if field.init and field.name not in (*taken, "output_dir"):
            kinds = [kind for kind in _kinds(field.type) if kind is not type(None)]
            kind = str if str in kinds else float if float in kinds else kinds[0]
            text = field.metadata.get("help", "").partition(". ")[0]
            yield _field_flag(field, kind, text, TRAINING)


def _kinds(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _field_flag(field: Any, kind: Any, text: str, panel: str) -> inspect.Parameter:
    is_list, flag = typing.get_origin(kind) is list, field.name.replace("_", "-")
    item = typing.get_args(kind)[0] if is_list else kind
    item = item if item in (bool, int, float) or typing.get_origin(item) is typing.Literal else str
    names = [f"--{flag}/--no-{flag}"] if item is bool else []
    shown = panel == OPTIONS and field.default is not None and str(field.default)
    text, metavar = (f"{text} Repeat the flag for each.", "<item>") if is_list else (text, None)
    option = typer.Option(*names, help=text, metavar=metavar, show_default=shown, rich_help_panel=panel)
    return _parameter(field.name, list[item] if is_list else item, option)  # type: ignore[valid-type]


def _parameter(name: str, kind: Any, option: Any) -> inspect.Parameter:
    """Each flag's default is `None`, which leaves the choice to the config or the arguments."""
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
