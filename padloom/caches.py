"""Lists padloom's builds in the cache folder, and removes old ones."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from loading_scripts.pipeline.cache_folder import LAST_USE, LEDGER, OUR_KEY, lock

DERIVED = re.compile(r"cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow")
"""What `map`, `filter` and `shuffle` keep beside a build, and cannot use without it."""


@dataclass
class CachedBuild:
    folder: Path
    format: str
    sources: list[str]
    files: list[Path]
    """Those that belong to it. Its folder may hold others."""
    size: int
    last_use: float

    def unused(self) -> AbstractContextManager[bool]:
        return _unused(next(folder for folder in self.folder.parents if OUR_KEY.fullmatch(folder.name)))

    def remove(self) -> bool:
        with self.unused() as unused:
            if not unused or _last_use(self.folder) > self.last_use:
                return False
            for path in self.files:
                path.unlink(missing_ok=True)
            for folder in sorted({path.parent for path in self.files}, reverse=True):
                with suppress(OSError):
                    folder.rmdir()
        return True


def builds_in(root: Path) -> list[CachedBuild]:
    """The one that was used last comes first."""
    builds = []
    for path in (path for key in _keys(root) for path in key.rglob(LEDGER) if ".incomplete" not in path.parent.name):
        with suppress(OSError, ValueError, KeyError):
            ledger, folder = json.loads(path.read_bytes()), path.parent
            names = {*ledger["files"], LEDGER, LAST_USE}
            below = (file for file in folder.rglob("*") if file.is_file())
            files = [file for file in below if str(file.relative_to(folder)) in names or DERIVED.fullmatch(file.name)]
            size = sum(file.stat().st_size for file in files)
            builds.append(CachedBuild(folder, ledger["format"], ledger["sources"], files, size, _last_use(folder)))
    return sorted(builds, key=lambda build: -build.last_use)


def strays_in(root: Path) -> list[Path]:
    """The locks and unfinished folders that are left of builds which do not exist and are not running."""
    found = []
    for key in _keys(root):
        with _unused(key) as unused:
            found += _strays(key) if unused else []
    return found


def remove_strays(root: Path) -> None:
    for key in _keys(root):
        with _unused(key) as unused:
            for path in _strays(key) if unused else ():
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                with suppress(OSError):
                    key.rmdir()


def _strays(key: Path) -> list[Path]:
    if any(path.parent.suffix != ".incomplete" for path in key.rglob(LEDGER)):
        return []
    return [*key.rglob("*.incomplete"), *key.rglob("*_builder.lock"), *key.rglob("*_info.lock")]


def _keys(root: Path) -> list[Path]:
    return [
        path
        for path in root.glob("*/*")
        if OUR_KEY.fullmatch(path.name) and not path.parent.name.startswith(("download", "padloom-"))
    ]


def _last_use(folder: Path) -> float:
    return max((os.path.getmtime(folder / name) for name in (LEDGER, LAST_USE) if (folder / name).exists()), default=0)


@contextmanager
def _unused(key: Path) -> Iterator[bool]:
    """Whether no process makes or reads the build in this folder. If so, none begins to within the block."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, descriptor := os.open(key, os.O_RDONLY))
            lock(descriptor, exclusive=True)
            for path in key.rglob("*_builder.lock"):  # Someone's script has no lease, only the lock of `datasets`.
                stack.enter_context(FileLock(path, timeout=0))
            unused = True
        except OSError:
            unused = False
        yield unused
