"""Folders whose names give a topic and a split."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import SPLIT_WORDS, DataFiles, Finder, Pattern
from loading_scripts.files.errors import FormatError

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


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
