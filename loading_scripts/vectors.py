"""`vectors`: sequences of float vectors, for encoder-decoder models. See docs/vectors.md."""

import posixpath
import re
from dataclasses import dataclass, replace

from loading_scripts.core.config import check_choice, option, whole_number
from loading_scripts.core.options import PipelineConfig
from loading_scripts.fields.field import Field
from loading_scripts.fields.literals import PADDING
from loading_scripts.fields.vectors import VectorField
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import SPLIT_WORDS, SPLITS, Pattern, Splits
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.files.limits import LARGEST_ID
from loading_scripts.files.readers import Reader
from loading_scripts.files.readers.lines import LineReader, PairReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder

ONLY_INPUTS = " To load only inputs, pass with_outputs=False."
PAIRED = re.compile(rf"({'|'.join(SPLIT_WORDS)})_(input|output)\.csv(\.(gz|bz2|xz|zst|zip))?", re.IGNORECASE)


@dataclass
class VectorsConfig(PipelineConfig):
    """Options of the `vectors` format."""

    mode: str = option(
        "regression",
        '`"regression"`: an output line is a list of vectors. `"classification"`: it is `(vectors, classes)`.',
    )
    num_classes: int | None = option(None, "For classification: the classes run from 0 to one below this.")
    with_outputs: bool = option(True, "With `False`, only the inputs are loaded, ready for decoding.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("mode", self.mode, ("regression", "classification"))
        if self.mode == "classification":
            self.num_classes = whole_number("num_classes", self.num_classes, maximum=LARGEST_ID + 1)
        elif self.num_classes is not None:
            raise ValueError('num_classes needs mode="classification".')


class VectorFiles(Source):
    """Each input file has its output file as its partner."""

    def suffixes(self) -> None:
        return None

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return PairReader("input", "output", PADDING) if file.partner else LineReader(["input"], 0)

    def find(self) -> Splits:
        if self.data_files is None and self.data_dir is not None:
            found = self._in_folder(self.data_dir)
        else:
            found = self.finder.matching(self.data_files, self.data_dir)
        for split, files in found.items():
            names = [posixpath.basename(file.name).lower() for file in files]
            if not self.config.with_outputs:
                is_output = ["output" in name and "input" not in name and len(files) > 1 for name in names]
                found[split] = [file for file, skipped in zip(files, is_output, strict=True) if not skipped]
                continue
            swapped = any("output" in name and "input" not in name for name in names[::2])
            if len(files) % 2 or swapped or any("input" in n and "output" not in n for n in names[1::2]):
                raise ValueError(
                    f"data_files must give {split} as [input, output], but it has {listed(names)}.{ONLY_INPUTS}"
                )
            found[split] = [replace(file, partner=other) for file, other in zip(files[::2], files[1::2], strict=True)]
        return self.finder.checked(found)

    def _in_folder(self, data_dir: Pattern) -> Splits:
        """Each split's input file, then its output file."""
        subfolder = f"classification/{self.config.num_classes}" if self.config.num_classes else "regression"
        fs, root = self.finder.folder(data_dir)
        folder = f"{root}/{subfolder}" if fs.isdir(f"{root}/{subfolder}") else root
        roles: dict[str, list[tuple[str, DataFile]]] = {split: [] for split in SPLITS}
        for file in self.finder.below(fs, folder):
            if match := PAIRED.fullmatch(posixpath.relpath(file.path, folder)):
                roles[SPLIT_WORDS[match[1].lower()]].append((match[2].lower(), file))
            else:
                self.finder.left_out.append(file.name)
        for split, named in roles.items():
            named.sort(key=lambda item: item[0])
            roles_found = [role for role, _ in named]
            if named and roles_found != ["input", "output"] and (self.config.with_outputs or roles_found != ["input"]):
                raise FormatError(
                    f"The {split} split needs one input file and one output file, but it has "
                    f"{', '.join(file.name for _, file in named)}. Name the pair with data_files=.{ONLY_INPUTS}"
                )
        if not any(roles.values()):
            raise FileNotFoundError(f"{self.finder.file(fs, root).name} has no {subfolder}/<split>_input.csv.")
        return {split: [file for _, file in named] for split, named in roles.items() if named}


class Vectors(RecordBuilder):
    """An input and an output file for each split, with a row on each line."""

    BUILDER_CONFIG_CLASS = VectorsConfig
    SOURCE = VectorFiles

    def make_fields(self) -> list[Field]:
        return [VectorField(self.config.num_classes, self.config.with_outputs)]
