"""Writes docs/api.md and docs/options.md from the docstrings and the options' help. Run `make docs`."""

import inspect
import json
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import collators
import padloom
from loading_scripts.core.config import FileConfig
from loading_scripts.core.options import PipelineConfig, RecordConfig, TokenizingConfig
from loading_scripts.fields.labels.field import LabelConfig
from loading_scripts.fields.text import TextConfig
from padloom import cluster, models
from padloom.formats.entries import OWN
from padloom.lightning import DataModule

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- `make docs` writes this page from the source. -->"
SHARED: dict[Any, str] = {
    FileConfig: "Encoding",
    PipelineConfig: "Splits",
    TokenizingConfig: "Tokenizer",
    RecordConfig: "Records",
    TextConfig: "Text",
    LabelConfig: "Labels",
}


def api() -> Iterator[str]:
    yield f"# Public calls\n\n{MARK}\n"
    members = {f"padloom.{name}": getattr(padloom, name) for name in sorted(vars(padloom)["__all__"], key=str.lower)}
    members |= {"padloom.cluster.build": cluster.build, "padloom.lightning.DataModule": DataModule}
    members |= {f"padloom.models.{name}": getattr(models, name) for name in models.__all__}
    members["padloom.models.HBertModel.from_encoder"] = models.HBertModel.from_encoder
    members |= {f"collators.{name}": getattr(collators, name) for name in dir(collators)}
    for name, member in members.items():
        yield f"## `{name}`\n"
        if not (inspect.isclass(member) and issubclass(member, Exception)):
            yield f"```text\n{_call(name.rpartition('.')[2], member)}\n```\n"
        yield f"{_markdown(inspect.getdoc(member) or '')}\n"


def options() -> Iterator[str]:
    yield f"# Options\n\n{MARK}\n"
    yield "Each is an argument of `padloom.load_dataset`, and a flag of `padloom build` and `padloom inspect`.\n"
    for format in OWN:
        config = format.part("builder").BUILDER_CONFIG_CLASS
        groups = [f"[{title}](#{title.lower()})" for base, title in SHARED.items() if issubclass(config, base)]
        yield f"## `{format.name}`\n\nIt takes these options, and those under {', '.join(groups)}.\n"
        yield _table(config, [base for base in config.__mro__ if base not in SHARED])
    for config, title in SHARED.items():
        yield f"## {title}\n\n{_table(config, [config])}"


def _table(config: Any, declaring: list[Any]) -> str:
    names = {name for base in declaring for name in inspect.get_annotations(base)}
    texts = config.option_texts()
    rows = [(f.name, _default(f.default), texts[f.name]) for f in fields(config) if f.name in names & texts.keys()]
    return "| Option | Default | Meaning |\n|---|---|---|\n" + "".join(f"| `{a}` | `{b}` | {c} |\n" for a, b, c in rows)


def _default(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _call(name: str, member: Any) -> str:
    signature = inspect.signature(member)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _markdown(docstring: str) -> str:
    """A section such as `Args:` becomes a list."""
    joined = re.sub(r"\n {8,}", " ", docstring)
    listed = re.sub(r"^    ([*\w]+): ", r"- `\1`: ", joined, flags=re.MULTILINE)
    return re.sub(
        r"^(Args|Raises):$", lambda title: f"{title[1].replace('Args', 'Arguments')}:\n", listed, flags=re.MULTILINE
    )


def pages() -> dict[Path, str]:
    return {DOCS / "api.md": "\n".join(api()), DOCS / "options.md": "\n".join(options())}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
