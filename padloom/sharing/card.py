"""The dataset card. It names an export's files, so writing it is what makes a version the current one."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from loading_scripts.files.errors import listed
from padloom.sharing.card_text import card_text
from padloom.sharing.manifest import Manifest, stamped_folder

CARD = "README.md"
BEGIN, END = "<!-- padloom rewrites this card from here -->", "<!-- to here. Add your own text outside. -->"
METADATA = re.compile(r"\s*---\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
OWN_TEXT = re.compile(rf"^{re.escape(BEGIN)}$.*?^{re.escape(END)}$", re.DOTALL | re.MULTILINE)
DEFAULT = "default"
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
        described = max(len(_as_list(card.metadata.get(key))) for key in ("configs", "dataset_info"))
        if described > len(card.versions):
            raise ValueError(f"The {CARD} of {where} describes data that padloom did not write. Choose another place.")
        return card

    @property
    def _infos(self) -> dict[str, dict[str, Any]]:
        infos = (info for info in _as_list(self.metadata.get("dataset_info")) if isinstance(info, dict))
        return {info.get("config_name", DEFAULT): info for info in infos}

    @property
    def versions(self) -> dict[str, str]:
        """The folder of each config's current version."""
        return {
            name: folder for name, info in self._infos.items() if (folder := stamped_folder(info.get("description")))
        }

    @property
    def default(self) -> str | None:
        """The config that is loaded if none is named."""
        configs = (config for config in _as_list(self.metadata.get("configs")) if isinstance(config, dict))
        marked = [config.get("config_name") for config in configs if config.get("default")]
        return next((name for name in (*marked, DEFAULT) if name in self.versions), None)

    @property
    def users_metadata(self) -> dict[str, Any]:
        return {key: value for key, value in self.metadata.items() if key not in ("configs", "dataset_info")}

    @property
    def users_text(self) -> tuple[str, str]:
        """What stands above and below padloom's part."""
        above, *below = OWN_TEXT.split(self.text, maxsplit=1)
        return (above, below[0]) if below else (f"{above.rstrip()}\n\n", "\n")

    def refuse_losing_splits(self, config: str, splits: Collection[str], where: str) -> None:
        before = self._infos.get(config, {}).get("splits", ())
        if lost := [split["name"] for split in before if split["name"] not in splits]:
            raise ValueError(
                f"{where} holds {listed(lost)}{'' if config == DEFAULT else f' of {config!r}'}, which a version with "
                f"{f'only {listed(splits)}' if splits else 'other configs'} would delete. Pass all "
                "splits in one dict, or replace=True (--replace) to delete them."
            )

    def dumps(self) -> bytes:
        return f"---\n{yaml.safe_dump(self.metadata, sort_keys=False)}---\n{self.text}".encode()

    def rewritten(
        self, manifests: Mapping[str, Manifest], default: str | None, source: str, license: str | None
    ) -> bytes:
        """The card for new versions, with all that others have added to this one. `source` is what to load."""
        metadata: dict[str, Any] = {"tags": ["padloom"]} | self.metadata | ({"license": license} if license else {})
        metadata["configs"], infos = [], []
        with_features = sum(len(json.dumps(manifest.features)) for manifest in manifests.values()) <= LARGEST_FEATURES
        for name, manifest in manifests.items():
            files = [{"split": split, "path": _patterns(manifest, split)} for split in manifest.splits]
            mark = {"default": True} if name == default != DEFAULT else {}
            metadata["configs"].append({"config_name": name, "data_files": files, **mark})
            info: dict[str, Any] = {} if list(manifests) == [DEFAULT] else {"config_name": name}
            info |= {"description": manifest.stamp} | ({"features": manifest.features} if with_features else {})
            splits = [{"name": key, "num_examples": s.rows, "num_bytes": s.bytes} for key, s in manifest.splits.items()]
            infos.append(info | {"splits": splits})
        metadata["dataset_info"] = infos if infos[1:] else infos[0]
        above, below = self.users_text
        return Card(
            metadata, f"{above}{BEGIN}\n{card_text(manifests, source, metadata.get('license'))}{END}{below}"
        ).dumps()


def card_of_export(data: bytes | None) -> Card | None:
    """The card's metadata, if it is that of an export."""
    match = METADATA.match((data or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n"))
    with suppress(yaml.YAMLError):
        metadata = yaml.safe_load(match[1]) if match and "Made with padloom" in match[1] else None
        return Card(metadata) if isinstance(metadata, dict) and Card(metadata).versions else None
    return None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _patterns(manifest: Manifest, split: str) -> str | list[str]:
    first, rest = f"{manifest.folder}/{split}-*.parquet", f"{manifest.folder}/{split}-*/{split}-*.parquet"
    in_subfolder = {"/" in name for name in manifest.shards(split)}
    return [first, rest] if len(in_subfolder) > 1 else rest if True in in_subfolder else first
