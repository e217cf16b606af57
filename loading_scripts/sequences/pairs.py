"""Finds the input file and the output file of each split."""

import posixpath
import re

from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import SPLIT_WORDS, SPLITS, DataFiles, Finder, Pattern
from loading_scripts.files.errors import FormatError, listed

PAIRED = re.compile(rf"({'|'.join(SPLIT_WORDS)})_(input|output)\.csv(\.(gz|bz2|xz|zst|zip))?", re.IGNORECASE)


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
