"""The class of a file that lies in a folder for each class: the first folder under its split."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence

from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import SPLIT_WORDS


def classes_of(files: Sequence[DataFile], roots: Mapping[DataFile, str]) -> dict[DataFile, str]:
    """For those of one split's files that have one. `roots` are the folders that they were found below."""
    named = [posixpath.dirname(file.path) for file in files if file not in roots]
    shared = posixpath.commonpath(named) if named else ""
    folders: dict[str, dict[DataFile, list[str]]] = defaultdict(dict)
    for file in files:
        root = roots.get(file, shared)
        folders[root][file] = posixpath.relpath(file.path, root).split("/")[:-1]
    names = {root: posixpath.basename(root.rstrip("/")) for root in folders}
    classes: dict[DataFile, str] = {}
    for root, below in folders.items():
        tops = {parts[0] for parts in below.values() if parts}
        if not all(below.values()) and (len(folders) > 1 or not tops) and not _are_splits(set(names.values())):
            classes |= dict.fromkeys(below, names[root])
        else:
            level = int(_are_splits(tops))
            classes |= {file: parts[level] for file, parts in below.items() if parts[level:]}
    return classes


def _are_splits(names: set[str]) -> bool:
    return all(name.lower() in SPLIT_WORDS for name in names)


def lies_in(folder: str, file: DataFile) -> bool:
    return posixpath.dirname(file.path) == folder


def look_like_classes(files: Sequence[DataFile]) -> bool:
    folders = {posixpath.basename(posixpath.dirname(file.path)) for file in files if file.suffix == ".txt"}
    return len(folders - set(SPLIT_WORDS)) > 1
