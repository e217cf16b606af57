"""Lists padloom's builds in the cache folder, and removes old ones."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import datasets
from filelock import FileLock

from loading_scripts.core.cache import LAST_USE, LEDGER, lock

OUR_KEY = re.compile(r".+-[0-9a-f]{32}")
"""The name of the folder around a build. Those of `datasets` end in 16 or 64 digits."""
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

    @contextmanager
    def unused(self) -> Iterator[bool]:
        """Whether no process builds or reads it. If so, none begins to within the block."""
        with _free(Path(f"{self.folder}_builder.lock")) as free, ExitStack() as stack:
            try:
                with suppress(FileNotFoundError):
                    lock(stack.enter_context((self.folder / LAST_USE).open()).fileno(), exclusive=True)
            except OSError:
                free = False
            yield free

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


def cache_root(cache_dir: str | None) -> Path:
    return Path(cache_dir or datasets.config.HF_DATASETS_CACHE).expanduser()


def builds_in(root: Path) -> list[CachedBuild]:
    """The one that was used last comes first."""
    builds = []
    for path in (path for key in _keys(root) for path in key.rglob(LEDGER) if ".incomplete" not in path.parent.name):
        with suppress(OSError, ValueError, KeyError):
            ledger, folder = json.loads(path.read_bytes()), path.parent
            names = {*(ledger.get("files") or ledger["sizes"]), LEDGER, LAST_USE}
            below = (file for file in folder.rglob("*") if file.is_file())
            files = [file for file in below if str(file.relative_to(folder)) in names or DERIVED.fullmatch(file.name)]
            format, size = ledger.get("format", path.relative_to(root).parts[0]), sum(f.stat().st_size for f in files)
            builds.append(CachedBuild(folder, format, ledger.get("sources", []), files, size, _last_use(folder)))
    return sorted(builds, key=lambda build: -build.last_use)


def strays_in(root: Path) -> list[Path]:
    """The locks and unfinished folders that are left of builds which do not exist and are not running."""
    found = []
    for key in (key for key in _keys(root) if not any(p.parent.suffix != ".incomplete" for p in key.rglob(LEDGER))):
        locks = [*key.rglob("*_builder.lock"), *key.rglob("*_info.lock")]
        with ExitStack() as stack:
            if all(stack.enter_context(_free(path)) for path in locks):
                found += [*key.rglob("*.incomplete"), *locks]
    return found


def remove_strays(root: Path) -> None:
    for path in strays_in(root):
        with _free(Path(re.sub(r"\.incomplete(_info\.lock)?$", "_builder.lock", str(path)))) as free:
            if free:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()


def _keys(root: Path) -> list[Path]:
    return [
        path
        for path in root.glob("*/*")
        if OUR_KEY.fullmatch(path.name) and not path.parent.name.startswith(("download", "padloom-"))
    ]


def _last_use(folder: Path) -> float:
    return max((os.path.getmtime(folder / name) for name in (LEDGER, LAST_USE) if (folder / name).exists()), default=0)


@contextmanager
def _free(path: Path) -> Iterator[bool]:
    """Hold a lock, unless another process does."""
    with ExitStack() as stack:
        try:
            free = not path.exists() or bool(stack.enter_context(FileLock(path, timeout=0)))
        except OSError:
            free = False
        yield free
