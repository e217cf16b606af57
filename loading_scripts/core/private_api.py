"""All that a load uses of the private API of `datasets`. docs/development.md lists the hooks."""

import functools
from collections.abc import Callable
from typing import Any

import datasets.builder


def with_info(dataset: Any, info: datasets.DatasetInfo) -> Any:
    dataset._info = info
    return dataset


def wrap(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Have each call of a module's function go to `wrapper`, with the function as the first argument."""
    if not hasattr(module, name):
        raise ImportError(f"padloom needs {module.__name__}.{name}, which this release lacks. Upgrade padloom.")
    function = getattr(module, name)
    setattr(module, name, functools.update_wrapper(functools.partial(wrapper, function), function))


@functools.cache
def spare_modules_of(base: type) -> None:
    """`datasets` replaces `open` and `os` in a builder's modules. Those of `base` open URLs themselves.

    To do so, datasets 3.6 also writes a lock file beside the installed package, which fails where that is read-only.
    """

    def extend(stock: Callable[[Any], None], builder: Any) -> None:
        if not isinstance(builder, base):
            stock(builder)

    wrap(datasets.builder, "extend_dataset_builder_for_streaming", extend)
