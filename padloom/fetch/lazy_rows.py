"""The list of rows that the fast fetch hands to a collator."""

from collections.abc import Callable
from typing import Any

from collators.columns import Columns

_UNREAD = object()


class LazyRows(list):
    """A real list whose rows are made when it is first used.

    Our collators never use it: they take `unread_columns`. Anything else that looks inside gets the
    ordinary dicts of `datasets`, and `unread_columns` is gone from then on, so every edit counts.
    """

    def __init__(self, columns: Columns, size: int, read: Callable[[], list[dict[str, Any]]]) -> None:
        super().__init__([_UNREAD] * size)
        self.unread_columns: Columns | None = columns
        self._read = read

    def _fill(self) -> None:
        if self.unread_columns is not None:
            list.__setitem__(self, slice(None), self._read())
            self.unread_columns = None

    def __radd__(self, other: object) -> Any:
        self._fill()  # `list.__add__` is next, and it reads our items directly.
        return NotImplemented

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)


def _filling(name: str) -> Callable[..., Any]:
    method = getattr(list, name)

    def fill_and_call(*args: Any, **kwargs: Any) -> Any:
        for argument in args:
            if isinstance(argument, LazyRows):
                argument._fill()
        return method(*args, **kwargs)

    return fill_and_call


_BLIND = {"__new__", "__init__", "__len__", "__getattribute__", "__sizeof__", "__class_getitem__"}
for _name, _member in vars(list).items():
    if callable(_member) and _name not in _BLIND:
        setattr(LazyRows, _name, _filling(_name))
