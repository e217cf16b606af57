"""Keeps our subclasses of `datasets`' classes through the methods that return the stock class."""

import functools
import inspect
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


def private_by_default(cls: Any) -> Any:
    """Have `push_to_hub` make a new repository private, unless it is told otherwise."""
    if not hasattr(cls, "push_to_hub"):  # The streams of datasets 3.6.
        return cls
    push, signature = cls.push_to_hub, inspect.signature(cls.__base__.push_to_hub)

    @functools.wraps(push)
    def push_to_hub(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.arguments["private"] = call.arguments.get("private") is not False
        return push(*call.args, **call.kwargs)

    cls.push_to_hub = push_to_hub
    return cls
