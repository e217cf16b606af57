"""Lists that stand in one cell of a table, as JSON, Python and NumPy write them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists

QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')""", re.DOTALL)
NUMPY_SCALAR = re.compile(r"np\.\w+\(|\)")
NUMBERS = re.compile(r"[-+\d\s.eE]*")
NAME = r"""(?:'[^'"\\,]+'|"[^'"\\,]+")"""
QUOTED_NAMES = rf"^\[({NAME}(, ?{NAME})*)?\]$"


def list_in(cell: str, separator: str = ",") -> list[Any] | None:
    """The items of `["a", "b"]`, `['a' 'b']`, `{'a', 'b'}`, `(0, 1)` or `[0 1]`, or `None` if it is no such list."""
    cell = "[]" if cell.strip() == "set()" else cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            return items
    pieces = QUOTED.split(inner := cell[1:-1])
    between = NUMPY_SCALAR.sub("", "".join(pieces[::2])) if "np." in inner else "".join(pieces[::2])
    if pieces[1:] and not between.replace(separator, "").replace(",", "").strip():
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(text) if "\\" in text else text[1:-1] for text in pieces[1::2]]
    if "..." in between.replace(",", " ").split():  # NumPy has left out the middle.
        return None
    inner = inner if pieces[1:] else between
    items = inner.split() if NUMBERS.fullmatch(inner) else inner.split(separator if separator in inner else ",")
    return [item.strip().strip("'\"") for item in items if item.strip()]


def lists_of_names(cells: pa.StringArray, separator: str) -> pa.ListArray | None:
    """Many cells at once, if all are like `a, b` or all like `["a", "b"]`."""
    if are_quoted := pc.all(pc.match_substring_regex(cells, QUOTED_NAMES)).as_py():
        cells, separator = pc.utf8_trim(cells, "[]"), ","
    elif pc.any(pc.match_substring_regex(pc.utf8_ltrim_whitespace(cells), r"^(set\(|[\[({])")).as_py():
        return None
    parts = pc.split_pattern(cells, separator)
    items = pc.utf8_trim_whitespace(parts.flatten())
    is_item = pc.not_equal(items, "")
    owners = pc.list_parent_indices(parts).filter(is_item).to_numpy()
    items = pc.utf8_trim(items.filter(is_item), "'\"") if are_quoted else items.filter(is_item)
    return lists(items, np.bincount(owners, minlength=len(cells)), cells.is_null())
