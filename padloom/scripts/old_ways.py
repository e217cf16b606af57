"""What scripts could rely on in `datasets` 2.21, and later releases do otherwise."""

import io
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from datasets import DatasetBuilder, DownloadConfig
from datasets.streaming import extend_module_for_streaming
from datasets.utils.file_utils import is_local_path, xopen


def restore_old_ways(builder: DatasetBuilder) -> None:
    _open_urls_as_text(builder)
    for name in ("_generate_examples", "_generate_tables"):
        if hasattr(builder, name):
            setattr(builder, name, partial(_generated, builder, name))


def _generated(builder: DatasetBuilder, name: str, /, **arguments: Any) -> Iterator[tuple[Any, Any]]:
    _open_urls_as_text(builder)  # A spawned worker has imported the script anew.
    features = builder.info.features or {}
    nested = {key: feature for key, feature in features.items() if _has_struct(feature)}
    for key, example in getattr(type(builder), name)(builder, **arguments):
        if nested and isinstance(example, dict):
            example = example | {
                column: _by_field(example[column], nested[column]) for column in nested.keys() & example
            }
        yield key, example


def _has_struct(feature: Any) -> bool:
    return isinstance(feature, dict) or (hasattr(feature, "feature") and _has_struct(feature.feature))


def _by_field(value: Any, feature: Any) -> Any:
    """`Sequence({"start": ...})` is a struct of lists now, but scripts give it `[{"start": 1}, {"start": 4}]`."""
    is_list = isinstance(value, list | tuple)
    if isinstance(feature, dict):
        value = {name: [item.get(name) for item in value] for name in feature} if is_list else value
        return {k: _by_field(v, feature.get(k)) for k, v in value.items()} if isinstance(value, dict) else value
    return [_by_field(item, feature.feature) for item in value] if is_list and _has_struct(feature) else value


def _open_urls_as_text(builder: DatasetBuilder) -> None:
    """The `open` that `datasets` gives a script now takes `encoding=` for an option of the file system."""
    package = type(builder).__module__.partition(".")[0]
    config = DownloadConfig(token=builder.token, storage_options=builder.storage_options)
    for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
        extend_module_for_streaming(name, download_config=config)
        vars(sys.modules[name])["open"] = partial(_open, config)


def _open(config: DownloadConfig, file: Any, mode: str = "r", buffering: int = -1, *args: Any, **options: Any) -> Any:
    if isinstance(file, int) or is_local_path(str(file).partition("::")[0]):
        return open(file if isinstance(file, int) else str(file).partition("::")[0], mode, buffering, *args, **options)
    stream = xopen(file, "rb", download_config=config)
    return stream if "b" in mode else io.TextIOWrapper(stream, *args, **options)
