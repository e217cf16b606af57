"""The dataset card. It names an export's files, so writing it is what makes a version the current one."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from loading_scripts.core.errors import listed, printable
from padloom.sharing.record import RECORD, TOKENIZER, Record, stamped_folder

CARD = "README.md"
BEGIN, END = "<!-- padloom rewrites this card from here -->", "<!-- to here. Add your own text outside. -->"
METADATA = re.compile(r"\s*---\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
OWN_TEXT = re.compile(rf"^{re.escape(BEGIN)}$.*?^{re.escape(END)}$", re.DOTALL | re.MULTILINE)
MOST_NAMES = 200
LONGEST_FACT = 500
LARGEST_FEATURES = 50_000
"""Characters. The Hub refuses a big card, and `datasets` finds the features in the Parquet files too."""


@dataclass
class Card:
    metadata: dict[str, Any] = field(default_factory=dict)
    text: str = ""

    @classmethod
    def parse(cls, data: bytes | None, where: str) -> "Card":
        """The card that is there now. One that describes other data is refused, as it would have to go."""
        text = (data or b"").decode("utf-8-sig").replace("\r\n", "\n")
        try:
            match = METADATA.match(text)
            card = cls(dict(yaml.safe_load(match[1]) or {}), text[match.end() :]) if match else cls({}, text)
        except (yaml.YAMLError, TypeError, ValueError):
            raise ValueError(f"The YAML in the {CARD} of {where} is not valid. Fix or remove it.") from None
        configs = card.metadata.get("configs")
        if ((configs or card.metadata.get("dataset_info")) and not card.folder) or len(configs or ()) > 1:
            raise ValueError(f"The {CARD} of {where} describes data that padloom did not write. Choose another place.")
        return card

    @property
    def folder(self) -> str | None:
        info = self.metadata.get("dataset_info")
        return stamped_folder(info.get("description")) if isinstance(info, dict) else None

    @property
    def users_metadata(self) -> dict[str, Any]:
        return {key: value for key, value in self.metadata.items() if key not in ("configs", "dataset_info")}

    @property
    def users_text(self) -> tuple[str, str]:
        """What stands above and below padloom's part."""
        above, *below = OWN_TEXT.split(self.text, maxsplit=1)
        return (above, below[0]) if below else (f"{above.rstrip()}\n\n", "\n")

    def refuse_losing_splits(self, splits: Collection[str], where: str) -> None:
        before = self.metadata["dataset_info"].get("splits", ()) if self.folder else ()
        if lost := [split["name"] for split in before if split["name"] not in splits]:
            raise ValueError(
                f"{where} holds {listed(lost)}, which a version with only {listed(splits)} would delete. Pass all "
                "splits in one dict, or replace=True (--replace) to delete them."
            )

    def dumps(self) -> bytes:
        return f"---\n{yaml.safe_dump(self.metadata, sort_keys=False)}---\n{self.text}".encode()

    def rewritten(self, record: Record, source: str, license: str | None) -> bytes:
        """The card for a new version, with all that others have added to this one. `source` is what to load."""
        files = [{"split": split, "path": _patterns(record, split)} for split in record.splits]
        splits = [{"name": name, "num_examples": s.rows, "num_bytes": s.bytes} for name, s in record.splits.items()]
        metadata = {"tags": ["padloom"]} | self.metadata | ({"license": license} if license else {})
        metadata["configs"] = [{"config_name": "default", "data_files": files}]
        features = {"features": record.features} if len(_literal(record.features)) <= LARGEST_FEATURES else {}
        metadata["dataset_info"] = {"description": record.stamp, **features, "splits": splits}
        above, below = self.users_text
        return Card(metadata, f"{above}{BEGIN}\n{_text(record, source, metadata.get('license'))}{END}{below}").dumps()


def folder_named_in(data: bytes | None) -> str | None:
    """The current version's folder, if a card is that of an export."""
    match = METADATA.match((data or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n"))
    with suppress(yaml.YAMLError):
        metadata = yaml.safe_load(match[1]) if match and "Made with padloom" in match[1] else None
        return Card(metadata).folder if isinstance(metadata, dict) else None
    return None


def _patterns(record: Record, split: str) -> str | list[str]:
    first, rest = f"{record.folder}/{split}-*.parquet", f"{record.folder}/{split}-*/{split}-*.parquet"
    in_subfolder = {"/" in name for name in record.shards(split)}
    return [first, rest] if len(in_subfolder) > 1 else rest if True in in_subfolder else first


def _text(record: Record, source: str, license: object) -> str:
    report, unit = record.load_report(), record.length_unit
    rows = [
        f"| `{name}` | {split.rows:,} | {split.shortest} | {split.total_length / split.rows:.1f} | {split.longest} |\n"
        for name, split in record.splits.items()
    ]
    facts = [f"{name} = {_brief(value)}" for name, value in report.options.items() if value is not None]
    facts += [f"{name}: {count:,} {what}" for name, s in report.splits.items() for what, count in s.losses.items()]
    classes = [
        f"{column} {rank} = {_brief(name)}"
        for column, names in record.class_names.items()
        for rank, name in enumerate(names[:MOST_NAMES])
    ]
    if any(len(names) > MOST_NAMES for names in record.class_names.values()):
        classes.append(f"Only the first {MOST_NAMES} are shown. The features hold all.")
    sections = [
        f"## `{report.format}` rows\n\nMade with padloom, in format version {record.format_version}. "
        f"`{record.folder}/{RECORD}` has the details.\n",
        f"| Split | Rows | Fewest {unit} | Mean | Most |\n|---|---|---|---|---|\n{''.join(rows)}",
        f"### Use\n\n{_block(_usage(record, source), 'python')}",
        f"### Options, and what was cut or left out\n\n{_block(facts)}",
        f"### Classes\n\n{_block(classes)}" if classes else "",
        f"### Licence\n\n{_block([_literal(license)])}" if license else "",
    ]
    return "\n".join(filter(None, sections))


def _usage(record: Record, source: str) -> list[str]:
    lines = ["import padloom", "", f"ds = padloom.load_dataset({_literal(source)})  # Or datasets.load_dataset."]
    if record.collator:
        name, options = record.collator
        has_tokenizer = any(file.startswith(TOKENIZER) for file in record.files)
        tokenizer = "padloom.tokenizer_of(ds)" if has_tokenizer else "tokenizer"
        arguments = [tokenizer] * (name != "VectorCollator") + [f"{key}={value!r}" for key, value in options.items()]
        arguments += ["model=model"] if options.get("packed") else []
        lines.insert(1, f"from collators import {name}")
        where = f"It is also in {record.folder}/{TOKENIZER}." if has_tokenizer else "The one that made the rows."
        lines.append(f"collator = {name}({', '.join(arguments)})" + (f"  # {where}" if arguments else ""))
        lines.append(f"batch = collator([ds[{_literal(next(iter(record.splits)))}][0]])")
    return lines


def _brief(value: object) -> str:
    text = _literal(value)
    return text if len(text) <= LONGEST_FACT else f"{text[:LONGEST_FACT]}..."


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _block(lines: list[str], language: str = "text") -> str:
    """Users' text stands only in code blocks, and never at the start of a line, where it could end one."""
    escaped = "".join(f"{printable(line).lstrip('` ')}\n" for line in lines)
    return f"```{language}\n{escaped}```\n"
