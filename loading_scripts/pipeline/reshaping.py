"""`record_fn`: the user's function makes new records from those that were read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loading_scripts.files.errors import FormatError, printable, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import EVERY

LEFT_OUT = "left out by record_fn"


def reshaped(block: Records, record_fn: Callable[[dict[str, Any]], Any], keys: Sequence[str]) -> Records:
    """`block` has all columns, and the result those of the `keys`. A column whose name begins with NUL is padloom's."""
    columns = {name: block.values(name) for name in block.columns}
    visible = {name: values for name, values in columns.items() if not name.startswith("\0")}
    dicts = columns.pop(EVERY, None) or [{name: own[at] for name, own in visible.items()} for at in range(len(block))]
    owners, results, bad, left_out = [], list[dict[str, Any]](), list(block.bad), 0
    for at, record in enumerate(dicts):
        try:
            result = record_fn(record)
        except Exception as error:
            bad.append(FormatError(f"{block.place(at)}: record_fn raised {printable(repr(error))}."))
            bad[-1].__cause__ = error
            continue
        made = [] if result is None else result if isinstance(result, list) else [result]
        if not all(isinstance(item, Mapping) for item in made):
            raise TypeError(f"record_fn must return a dict, a list of them or None, but gave {shown(result)}.")
        owners += [at] * len(made)
        results += map(dict, made)
        left_out += not made
    kept = replace(block, columns={k: v for k, v in columns.items() if k not in visible}).take(np.array(owners, int))
    new = from_dicts(block.shard, kept.numbers, results, keys, block.unit)
    # A file's names for its class ids hold only for ids that the function has left as they were.
    classes = {
        k: names for k, names in block.classes.items() if new.columns.get(k) == [columns[k][at] for at in owners]
    }
    new_columns, counted = {**kept.columns, **new.columns}, block.left_out + Counter({LEFT_OUT: left_out})
    return replace(kept, columns=new_columns, names=new.names, classes=classes, bad=bad, left_out=counted)
