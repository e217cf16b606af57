"""Lets one export at a time change a folder."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

ABANDONED_AFTER = 300
"""Seconds after which a remote lock is taken for that of a killed process. It is held for a few requests."""


@contextmanager
def locked(fs: AbstractFileSystem, path: str) -> Iterator[None]:
    if isinstance(fs, LocalFileSystem):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with FileLock(path, is_singleton=True):  # The system frees it when its process ends.
            yield
        return
    while not _created(fs, path):
        with suppress(FileNotFoundError):
            if time.time() - float(fs.cat_file(path) or "inf") > ABANDONED_AFTER:
                fs.rm_file(path)
        time.sleep(0.2)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            fs.rm_file(path)


def _created(fs: AbstractFileSystem, path: str) -> bool:
    fs.invalidate_cache()
    try:
        fs.pipe_file(path, str(time.time()).encode(), mode="create")
    except FileExistsError:
        return False
    return True
