"""Finds the builder in a script, and makes an instance of it."""

import ast
import importlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from datasets import DatasetBuilder
from datasets.data_files import DataFilesDict, sanitize_patterns

from loading_scripts.pipeline.builder import FileBuilder
from loading_scripts.pipeline.cache_folder import cache_root
from padloom.scripts.caching import WatchedBuilder
from padloom.scripts.importing import copy_script, explaining_imports
from padloom.scripts.old_ways import restore_old_ways
from padloom.scripts.watching import signatures, watching

_read_on_import: dict[str, dict[str, str]] = {}


class Script:
    """A local loading script, imported."""

    def __init__(self, path: str, cache_dir: str | None) -> None:
        self.path = Path(path).expanduser().absolute()
        if not self.path.is_file():
            raise FileNotFoundError(f"There is no loading script at {path}. Only local scripts are run.")
        self.cache_root = cache_root(cache_dir)
        self.module_name, self.digest = copy_script(self.path, self.cache_root / "padloom-scripts")
        module = self._imported()
        builders: list[Any] = [
            member
            for member in vars(module).values()
            if inspect.isclass(member) and issubclass(member, DatasetBuilder) and not inspect.isabstract(member)
            if member.__module__.startswith(str(module.__package__))
        ]
        if not builders:
            raise ValueError(f"{path} defines no complete builder, such as a datasets.GeneratorBasedBuilder.")
        self.builder_class = min(builders, key=lambda builder: builder.__module__ != module.__name__)

    @property
    def config_names(self) -> list[str]:
        return [config.name for config in self.builder_class.BUILDER_CONFIGS]

    def make_builder(self, config_name: str | None, **arguments: Any) -> FileBuilder | WatchedBuilder:
        arguments |= {"config_name": config_name, "hash": self.digest, "base_path": str(self.path.parent)}
        if issubclass(self.builder_class, FileBuilder):
            return self.builder_class(**arguments)
        arguments |= _located(arguments.get("data_dir"), arguments.get("data_files"))
        builder = self.builder_class(**arguments)
        restore_old_ways(builder)
        # Libraries such as pyarrow open files out of Python's sight, so any text that names a file counts too.
        texts = [*(getattr(n, "value", None) for n in ast.walk(ast.parse(self.path.read_bytes()))), *arguments.values()]
        named = {text for text in texts if isinstance(text, str) and os.path.isfile(text)}
        return WatchedBuilder(builder, self.cache_root, named | set(_read_on_import[self.module_name]), arguments)

    def _imported(self) -> ModuleType:
        """It runs again if a file that its import read has changed."""
        name, read = self.module_name, set[str]()
        if signatures(_read_on_import.get(name, ())) != _read_on_import.get(name):
            for stale in [stale for stale in sys.modules if stale.startswith(name.partition(".")[0])]:
                del sys.modules[stale]
            with watching(read, str(self.cache_root)), explaining_imports(self.path):
                importlib.import_module(name)
            _read_on_import[name] = signatures(read)
        return importlib.import_module(name)


def _located(data_dir: Any, data_files: Any) -> dict[str, Any]:
    """Take the user's paths from the working directory. The script's own are taken from its folder."""
    if data_dir is not None and "://" not in str(data_dir):
        data_dir = os.path.abspath(os.path.expanduser(data_dir))
    if data_files is not None:
        data_files = DataFilesDict.from_patterns(sanitize_patterns(data_files), base_path=data_dir or os.getcwd())
    return {"data_dir": data_dir, "data_files": data_files}
