"""Learns which local files someone's script reads by itself, so that an edit to one of them rebuilds."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from huggingface_hub.constants import HF_HOME

from loading_scripts.files.digests import local_version

NOT_DATA = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), HF_HOME, "/proc/", "/sys/", "/dev/", "/etc/")

_logs: list[int] = []
"""The files that `watching` writes to. Forked workers inherit them."""


@contextmanager
def watching(found: set[str], cache_root: str) -> Iterator[None]:
    """Add the files that are read and the folders that are listed to `found`, spelled as the code spells them."""
    _listen()
    with tempfile.TemporaryFile("ab+") as log:
        _logs.append(log.fileno())
        try:
            yield
        finally:
            _logs.remove(log.fileno())
        log.seek(0)
        paths = set(map(os.fsdecode, filter(None, log.read().split(b"\0"))))
    found.update(path for path in paths if not os.path.abspath(path).startswith((*NOT_DATA, cache_root)))


def signatures(paths: Iterable[str]) -> dict[str, str]:
    """A folder's is its list of names. A path that doesn't exist has none."""
    found = {}
    for path in paths:
        with suppress(OSError, ValueError):
            found[path] = repr(sorted(os.listdir(path))) if os.path.isdir(path) else local_version(path)
    return found


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # Python has no way to remove it.


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if not _logs or event not in ("open", "os.listdir", "os.scandir") or isinstance(arguments[0], int):
        return
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not writes and not sys._getframe(1).f_code.co_filename.startswith(("<frozen importlib", *_TOOLS)):
        for log in _logs:
            os.write(log, os.fsencode(arguments[0] or ".") + b"\0")


_TOOLS = tuple(os.path.join(NOT_DATA[0], name) for name in ("importlib", "shutil.py", "tempfile.py", "tokenize.py"))
"""What these open is code or scratch space."""
