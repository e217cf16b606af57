"""`record.json`: all that an export knows about itself. Later releases must go on reading every format version."""

import json
import posixpath
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from datasets import ClassLabel, Features

from loading_scripts.core.report import Report, SplitReport
from loading_scripts.core.seals import sealed, unsealed
from padloom import private_api
from padloom.formats.format import Format
from padloom.sharing.blocks import damaged

FORMAT_VERSION = 2
MANIFEST, TOKENIZER = "record.json", "tokenizer"
DATA = "__data__"
"""`datasets` looks into a folder of such a name only if a card tells it to. So a part never passes for the whole."""
STAMP = re.compile(rf"Made with padloom, format version (\d+), in ({DATA}/[0-9a-f]+)\.")


@dataclass
class Figures:
    """Of a shard, or summed over a split."""

    rows: int = 0
    bytes: int = 0
    labelled: int = 0
    shortest: int | None = None
    longest: int = 0
    total_length: int = 0

    def __add__(self, other: "Figures") -> "Figures":
        shortest = min((n for n in (self.shortest, other.shortest) if n is not None), default=None)
        sums = {name: vars(self)[name] + vars(other)[name] for name in ("rows", "bytes", "labelled", "total_length")}
        return Figures(shortest=shortest, longest=max(self.longest, other.longest), **sums)


@dataclass
class Manifest:
    report: dict[str, Any] | None
    features: list[Any]
    """As a card's YAML holds them."""
    class_names: dict[str, list[str]]
    length_unit: str | None
    collator: tuple[str, dict[str, Any]] | None
    """Its name in `collators`, or else as `module:name`, and its options."""
    splits: dict[str, Figures]
    files: list[str] = field(default_factory=list)
    """What padloom wrote into `folder`, and so may delete."""
    folder: str = ""
    format_version: int = FORMAT_VERSION
    digests: dict[str, list[str]] = field(default_factory=dict)
    """For each of `files`, those of its blocks. Format version 1 has none."""
    has_ids: bool = True
    """Whether the collator takes a tokenizer."""
    about: dict[str, str] = field(default_factory=dict)
    """The description, citation, homepage and licence that the dataset came with."""

    @classmethod
    def of(cls, format: Format, report: Report | None, features: Features, splits: dict[str, Figures]) -> "Manifest":
        names = {name: feature.names for name, feature in features.items() if isinstance(feature, ClassLabel)}
        names |= {"label": report.label_names} if report and report.label_names and "label" in features else {}
        length, plan = format.length(features), None
        if format.name and format.can_collate(features):
            plan = _collator_name(format.collator), format.collator_options(report.options if report else {})
        plain, yaml = (
            report and asdict(_without_paths(report), dict_factory=_stored_fields),
            _readable_by_3_6(private_api.features_as_yaml(features)),
        )
        return cls(plain or None, yaml, names, length.unit if length else None, plan, splits, has_ids=bool(format.ids))

    @classmethod
    def loads(cls, data: bytes, name: str) -> "Manifest":
        try:
            content = json.loads(data)
            content = content if content["format_version"] == 1 and "seal" not in content else unsealed(data)
            manifest = cls(**content | {"splits": {key: Figures(**value) for key, value in content["splits"].items()}})
        except (ValueError, TypeError, KeyError):
            raise damaged(name) from None
        paths = [f"{manifest.folder}/{name}" for name in manifest.files]
        if not STAMP.fullmatch(manifest.stamp) or any(posixpath.normpath(path) != path for path in paths):
            raise ValueError(f"{MANIFEST} names files outside its export. Export the dataset again, to a new folder.")
        return manifest

    def dumps(self) -> bytes:
        return sealed(asdict(self), indent=1)

    @property
    def stamp(self) -> str:
        """The card's description, which `datasets` hands on to the loaded dataset."""
        return f"Made with padloom, format version {self.format_version}, in {self.folder}."

    @property
    def paths(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in (*self.files, MANIFEST)]

    def shards(self, split: str) -> list[str]:
        """A split's Parquet files, in order."""
        names = [name for name in self.files if re.fullmatch(rf"(.*/)?{re.escape(split)}-\d+\.parquet", name)]
        return sorted(names, key=posixpath.basename)

    @property
    def unlabelled_splits(self) -> list[str]:
        return [name for name, split in self.splits.items() if self.report and not split.labelled]

    def load_features(self) -> Features:
        return private_api.features_from_yaml(self.features)

    def load_report(self) -> Report | None:
        return _report(self.report) if self.report else None

    @property
    def is_packed(self) -> bool:
        return bool(self.collator and self.collator[1].get("packed"))


def _report(plain: dict[str, Any]) -> Report:
    splits = {name: SplitReport(**split) for name, split in plain["splits"].items()}
    return replace(Report(**plain), splits=splits, sources=list(map(_report, plain.get("sources", ()))))


def _collator_name(collator: Any) -> str:
    name = collator if isinstance(collator, str) else f"{collator.__module__}:{collator.__name__}"
    return re.sub(r"^collators(\.\w+)?:", "", name)


def stamped_folder(description: object) -> str | None:
    """The folder that a card's description names, if padloom wrote it."""
    if not (match := STAMP.fullmatch(str(description))):
        return None
    if int(match[1]) > FORMAT_VERSION:
        raise ValueError(f"This export has format version {match[1]}, which needs a newer padloom. Upgrade it.")
    return match[2]


def _readable_by_3_6(yaml: Any) -> Any:
    """datasets 3.6 drops the `length` of a `list`. All releases read a `sequence` alike, unless it is of records."""
    if isinstance(yaml, list):
        return list(map(_readable_by_3_6, yaml))
    if not isinstance(yaml, dict):
        return yaml
    plain = not isinstance(yaml.get("list"), list)
    return {"sequence" if plain and key == "list" else key: _readable_by_3_6(value) for key, value in yaml.items()}


def _stored_fields(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """The names of the columns that were not used, and the lengths before a cut, are no part of what is shared."""
    return {name: value for name, value in items if name not in ("unused_columns", "cut_lengths")}


def _without_paths(report: Report) -> Report:
    """A path, and even a tokenizer's name, may hold the user's name."""
    splits = {
        name: replace(split, files=[posixpath.basename(file) for file in split.files], skipped=[])
        for name, split in report.splits.items()
    }
    tokenizer = report.options.get("tokenizer")
    options = report.options | ({} if tokenizer in (None, "bytes") else {"tokenizer": "included"})
    return replace(
        report, options=options, splits=splits, left_out_files=[], sources=[*map(_without_paths, report.sources)]
    )
