"""Keeps our subclasses of `datasets`' classes through the methods that return the stock class."""

import functools
from collections.abc import Callable
from typing import Any


def surviving(convert: Callable[[Any], Any], *names: str) -> Callable[[type], type]:
    """Wrap those of the inherited methods that this release of `datasets` has, so that they `convert` their result."""

    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return convert(method(*args, **kwargs))

        return wrapper

    def decorate(cls: type) -> type:
        for name in names:
            if hasattr(cls, name):
                setattr(cls, name, wrap(getattr(cls, name)))
        return cls

    return decorate
