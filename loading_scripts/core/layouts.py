"""Folder layouts in which names say more than the split: paired files, and topic partitions."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from loading_scripts.core.discovery import SPLIT_WORDS, SPLITS, DataFiles, Finder, Pattern
from loading_scripts.core.errors import FormatError, listed
from loading_scripts.core.files import DataFile

PAIRED = re.compile(rf"({'|'.join(SPLIT_WORDS)})_(input|output)\.csv(\.gz)?", re.IGNORECASE)
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def paired_files(
    finder: Finder, data_files: DataFiles | None, data_dir: Pattern | None, subfolder: str
) -> dict[str, list[DataFile]]:
    """Each split's input file, then its output file. They lie in `subfolder`, or in `data_dir` itself."""
    if data_files is not None or data_dir is None:
        found = finder.find(data_files, data_dir, together=2)
        for split, files in found.items():
            names = [posixpath.basename(file.name).lower() for file in files]
            swapped = any("output" in name and "input" not in name for name in names[::2])
            if len(files) % 2 or swapped or any("input" in n and "output" not in n for n in names[1::2]):
                raise ValueError(f"data_files must give {split} as [input, output], but it has {listed(names)}.")
        return found

    fs, root = finder.folder(data_dir)
    folder = f"{root}/{subfolder}" if fs.isdir(f"{root}/{subfolder}") else root
    roles: dict[str, list[tuple[str, DataFile]]] = {split: [] for split in SPLITS}
    for file in finder.below(fs, folder):
        if match := PAIRED.fullmatch(posixpath.relpath(file.path, folder)):
            roles[SPLIT_WORDS[match[1].lower()]].append((match[2].lower(), file))
        else:
            finder.left_out.append(file.name)
    found = {}
    for split, named in roles.items():
        named.sort(key=lambda item: item[0])
        if named and [role for role, _ in named] != ["input", "output"]:
            raise FormatError(
                f"The {split} split needs one input file and one output file, but it has "
                f"{', '.join(file.name for _, file in named)}. Name the pair with data_files=."
            )
        found |= {split: [file for _, file in named]} if named else {}
    if not found:
        raise FileNotFoundError(f"{finder.file(fs, root).name} has no {subfolder}/<split>_input.csv.")
    return finder.checked(found, together=2)


class Partition(NamedTuple):
    topic: str
    split: str
    file: DataFile


def partitions(finder: Finder, data_files: DataFiles | None, data_dir: Pattern | None) -> list[Partition]:
    """The files below `topic=<topic>/label=<split>` folders, sorted by topic. None is opened."""
    given: list[tuple[str | None, list[DataFile]]]
    if isinstance(data_files, Mapping) or (data_files is None and data_dir is None):
        given = list(finder.find(data_files, data_dir).items())
    elif data_files is not None:
        given = [(None, finder.expand(data_files, data_dir))]
    else:
        given = [(None, finder.below(*finder.folder(data_dir or ".")))]

    found = []
    for split, files in given:
        for file in files:
            values = dict(part.partition("=")[::2] for part in file.path.split("/")[:-1] if "=" in part)
            if NO_VALUE in (values.get("topic"), values.get("label")):
                raise FormatError(f"{file.name}: these articles have no topic or split. Give them one, or remove them.")
            if "topic" in values and (name := split or SPLIT_WORDS.get(values.get("label", "").lower())):
                found.append(Partition(topic_name(values["topic"]), name, file))
            else:
                finder.left_out.append(file.name)
    if not found:
        raise FileNotFoundError("No file lies in a folder like topic=<topic>/label=<train|valid|test>.")
    places: dict[str, list[DataFile]] = defaultdict(list)
    for partition in found:
        places[partition.split].append(partition.file)
    topics = {partition.file: partition.topic for partition in found}
    once = [Partition(topics[file], split, file) for split, files in finder.checked(places).items() for file in files]
    return sorted(once, key=lambda partition: partition.topic)


def topic_name(folder_value: str) -> str:
    """Undo percent-encoding and NFD. A `%` that encodes no UTF-8 is part of the name."""
    name = unquote(folder_value)
    return unicodedata.normalize("NFC", folder_value if "\ufffd" in name else name)
