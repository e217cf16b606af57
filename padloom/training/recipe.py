"""A saved model's recipe: how records become its rows. Later releases must go on reading every version."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from loading_scripts.core.options import PipelineConfig
from loading_scripts.core.provenance import Provenance
from loading_scripts.fields.cleanup import BY_NAME
from padloom.formats.registry import find_format

RECIPE, VERSION = "padloom_recipe.json", 1
ABOUT_FILES = (
    "encoding",
    "delim",
    "quoting",
    "extra_cells",
    "column_names",
    "field",
    "sheet",
    "label_from",
    "word_column",
    "tag_column",
)
ONLY_FOR_TRAINING = {*PipelineConfig.option_names(), "tokenizer", "chat_template", "vocab_size", "model_type"} - {
    "encoding"
}
ONLY_FOR_TRAINING |= {"eval_text_key", "eval_label_key", "topics", "bad_pages"}
"""These would hold a path, or choose among the records."""


@dataclass
class Recipe:
    format: str
    config: str | None
    task: str
    options: dict[str, Any]
    """Those that are not `None`, or whose default is not."""
    functions: list[str]
    """The options that were functions of the user's."""
    label_names: list[str]
    problem_type: str | None
    model_config: dict[str, Any] = field(default_factory=dict)
    version: int = VERSION

    @classmethod
    def of(cls, rows: Any, task: str, head: dict[str, Any]) -> "Recipe | None":
        """There is none for rows that no format made. Of several loads, the first leads, or the first of chats."""
        build = Provenance.of(rows).chats_first[0]
        if build.report is None:
            return None
        report = next((own for own in build.report.sources if own.format == build.report.format), build.report)
        if (format := find_format(report.format)) is None:
            return None
        defaults = {item.name: item.default for item in fields(format.part("builder").BUILDER_CONFIG_CLASS)}
        if build.pipeline:
            functions = [name for name, value in build.pipeline.config.options().items() if callable(value)]
        else:
            functions = [
                name for name in ("record_fn", "process_fn") if report.options.get(name) not in (None, *BY_NAME)
            ]
        options = {
            name: value
            for name, value in report.options.items()
            if name not in (*ONLY_FOR_TRAINING, *functions) and not (value is None is defaults.get(name))
            if name not in ABOUT_FILES or value != defaults[name]
        }
        config = "html" if format.name == "hbert" and "max_layers" in options else None
        config = build.pipeline.config.name if build.pipeline else config
        names = list(head.get("id2label", {}).values())
        return cls(format.name, config, task, options, functions, names, head.get("problem_type"))

    @classmethod
    def read(cls, path: Path) -> "Recipe":
        try:
            content = json.loads(path.read_bytes())
            if content["version"] <= VERSION:
                recipe = cls(**content)
                recipe.options = {k: v for k, v in recipe.options.items() if k not in ONLY_FOR_TRAINING}
                return recipe
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ValueError(f"{path} is damaged. Copy the model again.") from None
        raise ValueError(f"{path} has version {content['version']}, which needs a newer padloom. Upgrade it.")

    def write(self, folder: str) -> None:
        Path(folder, RECIPE).write_text(json.dumps(asdict(self), indent=1) + "\n")
