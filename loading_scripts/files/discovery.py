"""From `data_files` and `data_dir` to the files of each split."""

import os
import posixpath
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fsspec import AbstractFileSystem, available_protocols
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from loading_scripts.files.compression import CLUTTER, HIDDEN, split_compression
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError, printable, shown
from loading_scripts.files.file_sets import each_once, refuse_gaps

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
COPIES = (".zip", ".xlsx", ".xlsm", ".feather", ".arrow")
"""Beside other data files, these are usually the download, the source or a cache of the same rows."""
LINE_FILES = re.compile(r"(.*[/_.-])(?:texts?|sentences?)(\.txt(?:\.\w+)?)", re.IGNORECASE)

type Pattern = str | os.PathLike[str]
type DataFiles = Pattern | Sequence[Pattern] | Mapping[str, Pattern | Sequence[Pattern]]
Splits = dict[str, list[DataFile]]


@dataclass
class Finder:
    """Finds a format's files, and remembers the ones that it passed over."""

    suffixes: Sequence[str] | None = None
    """The extensions to take from a folder; `None` takes all."""
    titled: Container[str] = ()
    """The extensions of files whose name is only a title. `test-drive` names no split, and `license` is no clutter."""
    encoding: str | None = None
    storage_options: Mapping[str, Any] = field(default_factory=dict)
    ignores: Callable[[DataFile], bool] | None = None
    """Tells the files of a folder that are to be left out although their extension fits."""
    pairs_labels: bool = False
    """Whether each `*_text.txt` of a `data_dir` gets the `*_labels.txt` beside it as its partner."""
    reports_clutter: bool = False
    """Whether a folder's READMEs, scripts and the like are among the files that were left out, as a glob's are."""
    left_out: list[str] = field(default_factory=list)
    roots: dict[DataFile, str] = field(default_factory=dict)
    """The folder that each file was found below, unless it was named by itself."""
    _named: set[DataFile] = field(default_factory=set)
    """The files that the user named one by one."""

    def find(self, data_files: DataFiles | None, data_dir: Pattern | None) -> Splits:
        """The files of each split, each once. With both arguments, `data_files` is relative to `data_dir`."""
        return self.checked(self.matching(data_files, data_dir))

    def checked(self, splits: Splits) -> Splits:
        swept = (file for files in splits.values() for file in files if file not in self._named)
        refuse_gaps(file for file in swept if file.suffix not in self.titled)
        return each_once(splits)

    def matching(self, data_files: DataFiles | None, data_dir: Pattern | None) -> Splits:
        if data_files is None:
            if data_dir is None:
                raise ValueError("There is nothing to load. Pass data_files=, data_dir= or records=.")
            return self.split_folder(data_dir)
        if not isinstance(data_files, Mapping):
            return {"train": self.expand(data_files, data_dir, one_split=False)}
        return {split: self.expand(given, data_dir) for split, given in by_split(data_files, "data_files").items()}

    def expand(
        self, patterns: Pattern | Sequence[Pattern], data_dir: Pattern | None = None, one_split: bool = True
    ) -> list[DataFile]:
        """The files that paths, globs and folders stand for, in order. A path that exists is never a glob."""
        files: list[DataFile] = []
        for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
            url = os.path.expanduser(pattern)
            if data_dir is not None and "://" not in url:
                url = os.path.join(data_dir, url)
            fs, path = self.locate(url)
            if fs.isfile(path):
                root, matches = path, [self.file(fs, path)]
                self._named.update(matches)
            elif fs.isdir(path):
                root, matches = path, self._without_copies(self.below(fs, path))
            else:
                root = posixpath.dirname(re.split(r"[*?[]", path)[0])
                paths = (match for match in fs.glob(path) if fs.isfile(match) or _dangles(fs, match))
                matches = self._visible(fs, root, [path] if _dangles(fs, path) else paths, glob=path)
            if not one_split:
                refuse_mixed_splits({file.name: posixpath.relpath(file.path, root) for file in matches}, self.titled)
            if not matches:
                raise FileNotFoundError(f"No data file matches {_display(fs, path)}.")
            files += matches
        if not files:
            raise FileNotFoundError("data_files holds an empty list. Name at least one file.")
        return files

    def split_folder(self, data_dir: Pattern) -> dict[str, list[DataFile]]:
        """Give each file of a folder to the split that its name, or its subfolder's, says."""
        fs, root = self.folder(data_dir)
        files = _with_labels(self.below(fs, root)) if self.pairs_labels else self.below(fs, root)
        claims: dict[str, list[DataFile]] = {split: [] for split in SPLITS}
        for file in files:
            for split in self._splits_named(root, file):
                claims[split].append(file)
        found = {split: self._choose(split, root, _originals(claimed)) for split, claimed in claims.items() if claimed}
        if not found:
            found = {
                "train": _originals([f for f in files if posixpath.dirname(f.path) == root or f.suffix in self.titled])
            }
        taken = {file.path for chosen in found.values() for file in chosen}
        if stray := next((f for f in files if f.suffix in self.titled and f.path not in taken), None):
            raise FormatError(
                f"{stray.name} belongs to no split, but other files make up {' and '.join(found)}. Move it into "
                'a split\'s folder, or take all files with data_files={"train": folder}.'
            )
        if not taken:
            kinds = f" ({', '.join(self.suffixes)})" if self.suffixes else ""
            raise FileNotFoundError(
                f"{_display(fs, root)} holds no data file{kinds}, directly or in a train, validation or "
                "test folder. Name the files with data_files=."
            )
        self.left_out += [file.name for file in files if file.path not in taken]
        return found

    def folder(self, url: Pattern) -> tuple[AbstractFileSystem, str]:
        fs, root = self.locate(os.path.expanduser(url))
        if not fs.isdir(root):
            raise FileNotFoundError(f"{_display(fs, root)} is not a folder. Name a file with data_files=.")
        return fs, root.rstrip("/")

    def below(self, fs: AbstractFileSystem, root: str) -> list[DataFile]:
        """The data files at any depth below a folder."""
        files = self._visible(fs, root, _walk(fs, root, self.left_out if self.reports_clutter else []))
        unknown = {f.name for f in files if self.suffixes is not None and f.suffix not in self.suffixes}
        unknown |= {file.name for file in files if self.ignores and self.ignores(file)}
        self.left_out += sorted(unknown)
        return [file for file in files if file.name not in unknown]

    def _without_copies(self, files: list[DataFile]) -> list[DataFile]:
        kept = _originals(files)
        self.left_out += sorted({file.name for file in files} - {file.name for file in kept})
        return kept

    def locate(self, url: str) -> tuple[AbstractFileSystem, str]:
        # As in `datasets`, options may stand under their protocol's name. No other protocol may see those.
        options = {key: value for key, value in self.storage_options.items() if key not in available_protocols()}
        options |= self.storage_options.get(url.partition("://")[0], {})
        fs, path = (
            url_to_fs(url, **options) if "://" in url else (LocalFileSystem(), make_path_posix(os.path.abspath(url)))
        )
        fs.invalidate_cache()
        return fs, path

    def file(self, fs: AbstractFileSystem, path: str) -> DataFile:
        return DataFile(fs, path, _display(fs, path), self.encoding)

    def _visible(self, fs: AbstractFileSystem, root: str, paths: Iterable[str], glob: str = "") -> list[DataFile]:
        """A glob that names an extension, as `*.py` does, means the documents that have it, whatever their names."""
        files = []
        for file in (self.file(fs, path) for path in sorted(paths, key=_numeric_order)):
            *folders, name = parts = posixpath.relpath(file.path, root).split("/")
            is_named = bool(file.suffix) and glob.lower().endswith(file.suffix + file.compression)
            is_document = file.suffix in self.titled and (is_named or file.suffix in (self.suffixes or ()))
            is_hidden = any(map(HIDDEN.match, folders)) or (HIDDEN.match(name) and not (is_document and name[0] == "_"))
            if not is_hidden and (is_document or not CLUTTER.fullmatch(name)):
                files.append(file)
                self.roots[file] = root
            elif (glob or self.reports_clutter) and not any(part.startswith((".", "~$")) for part in parts):
                self.left_out.append(file.name)
        for file in files:
            if _dangles(fs, file.path) and (self.suffixes is None or file.suffix in ("", *self.suffixes)):
                target = printable(os.readlink(file.path))
                raise FormatError(
                    f"{file.name} is a link to {target}, which does not exist. Restore that, or remove it."
                )
        return files

    def _splits_named(self, root: str, file: DataFile) -> list[str]:
        stem = _stem(root, file)
        if file.suffix in self.titled and not stem.endswith("/"):
            return []
        words = [stem[:-1]] if stem.endswith("/") else name_words(stem)
        return sorted({SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS})

    def _choose(self, split: str, root: str, files: list[DataFile]) -> list[DataFile]:
        """Settle which of the files that name a split make it up."""
        files = [file for file in files if _stem(root, file).rstrip("/") in SPLIT_WORDS] or files
        stems = [_stem(root, file) for file in files]
        one_folder = len(set(stems)) == 1 and stems[0].endswith("/")
        series = {(re.sub(r"\d+", "#", stem), file.suffix) for stem, file in zip(stems, files, strict=True)}
        numbers = {tuple(map(int, re.findall(r"\d+", stem))) for stem in stems}
        if not one_folder and (len(series) > 1 or len(numbers) < len(files)):
            raise FormatError(
                f"Several files could be the {split} split: {', '.join(file.name for file in files[:20])}. "
                f'Choose with data_files={{"{split}": ...}}.'
            )
        for file in files:
            if len(named := self._splits_named(root, file)) > 1:
                raise FormatError(
                    f"{file.name} could be the {' or the '.join(named)} split. Choose with data_files={{...}}."
                )
        return files


def by_split(given: Mapping[str, Any], argument: str) -> dict[str, Any]:
    """The same under the splits' usual names."""
    found = {}
    for key, value in given.items():
        split = SPLIT_WORDS.get(str(key).lower(), str(key))
        if split in found or split == "all" or not re.fullmatch(r"\w+", split):
            raise ValueError(
                f"{argument} cannot have the split {shown(str(key))}. Name each split once, "
                "as train, validation or test."
            )
        found[split] = value
    return found


def _with_labels(files: list[DataFile]) -> list[DataFile]:
    by_path = {file.path.lower(): file for file in files}

    def labels_of(file: DataFile) -> DataFile | None:
        match = LINE_FILES.fullmatch(file.path.lower())
        return match and (by_path.get(match.expand(r"\1label\2")) or by_path.get(match.expand(r"\1labels\2")))

    partners = {file: labels_of(file) for file in files}
    labels = set(partners.values())
    return [replace(file, partner=partners[file]) for file in files if file not in labels]


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def _originals(files: list[DataFile]) -> list[DataFile]:
    """The files without any compressed twin, and without `COPIES` if there are others."""
    paths = {file.path for file in files}
    files = [f for f in files if f.compression in ("", ".gz") or split_compression(f.path)[0] not in paths]
    return [file for file in files if not file.name.lower().endswith(COPIES)] or files


def _dangles(fs: AbstractFileSystem, path: str) -> bool:
    return isinstance(fs, LocalFileSystem) and os.path.islink(path) and not os.path.exists(path)


def _walk(fs: AbstractFileSystem, root: str, passed: list[str], above: tuple[str, ...] = ()) -> Iterable[str]:
    """Every file below `root`, through links too. `above` led here, and `passed` gets the names that begin with `_`."""
    if isinstance(fs, LocalFileSystem):
        here = os.path.join(os.path.realpath(root), "")
        if above and here == above[-1]:
            return
        if any(folder.startswith(here) for folder in above):
            raise FormatError(
                f"{_display(fs, root)} is a link to a folder above it, so files would be read again, or in the wrong "
                "split. Remove the link, or name the files with data_files=."
            )
        above = (*above, here)
    for entry in fs.ls(root, detail=True):
        path = entry["name"].rstrip("/")
        if path == root.rstrip("/"):
            continue
        if HIDDEN.match(name := posixpath.basename(path)):
            passed += [_display(fs, path)] if name.startswith("_") else []
            continue
        if entry["type"] == "directory" or (entry["type"] != "file" and fs.isdir(path)):
            yield from _walk(fs, path, passed, above)
        else:
            yield path


def _display(fs: AbstractFileSystem, path: str) -> str:
    if isinstance(fs, LocalFileSystem):
        return printable(path.removeprefix(os.getcwd() + "/"))
    url = re.sub(r"://[^/]*@", "://", fs.unstrip_protocol(path))
    return printable(url.partition("?")[0] if url.startswith("http") else url)


def _numeric_order(path: str) -> tuple[list[str | int], str]:
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", path))], path


def _stem(root: str, file: DataFile) -> str:
    """The first step from `root` to `file`, in lower case: a subfolder's name, or the file's without suffix."""
    first, slash, _ = posixpath.relpath(file.path, root).lower().partition("/")
    return first + slash if slash else split_compression(first)[0].removesuffix(file.suffix)


def refuse_mixed_splits(paths: Mapping[str, str], titled: Container[str]) -> None:
    """Keep test files from slipping into train. `paths` has each file's way from the folder or glob, by its name."""
    examples: dict[str, str] = {}
    for name, path in paths.items():
        *folders, base = path.lower().split("/")
        words = [] if posixpath.splitext(split_compression(base)[0])[1] in titled else name_words(base)
        in_folders = [SPLIT_WORDS[folder] for folder in folders if folder in SPLIT_WORDS]
        examples |= dict.fromkeys(in_folders[:1] or [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS], name)
    if len(set(examples.values())) > 1:
        raise FormatError(
            f"{' and '.join(examples.values())} look like different splits, but data_files= would put them all in "
            'train. Pass their folder as data_dir=, name each split, or join them with data_files={"train": ...}.'
        )
