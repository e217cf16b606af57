"""Makes objects of `datasets` our subclasses, and keeps them so through the methods that return the stock class."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from padloom.fetch.edits import noted
from padloom.fetch.joins import follow_joins

MAY_CHANGE_IDS = ("map", "add_column", "rename_column", "rename_columns")


def converted(value: Any, subclasses: Mapping[type, type]) -> Any:
    """A split, or a dict of them, as the subclass of its stock class. Anything else is returned as it is."""
    if type(value) not in subclasses:
        return value
    if isinstance(value, dict):
        return subclasses[type(value)]({name: converted(split, subclasses) for name, split in value.items()})
    follow_joins()
    value = copy.copy(value)
    value.__class__ = subclasses[type(value)]
    return value


def surviving(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Have each public method `convert` its result, and note new ids. `push_to_hub` makes a new repository private."""

    def wrapped(name: str, method: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            if name == "push_to_hub":
                call = inspect.signature(stock).bind(self, *args, **kwargs)
                call.arguments["private"] = call.arguments.get("private") is not False
                return method(*call.args, **call.kwargs)
            result = convert(method(self, *args, **kwargs))
            return noted(self, result) if name in MAY_CHANGE_IDS and not isinstance(self, dict) else result

        return wrapper

    def decorate(cls: Any) -> Any:
        cls.to_own_class = staticmethod(convert)
        stock = next(base for base in cls.__mro__ if base.__module__.startswith("datasets."))
        for name, member in vars(stock).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, wrapped(name, getattr(cls, name), member))
        return cls

    return decorate
