"""`bad_records="skip"`: finds the records of a block that a step fails on."""

from collections.abc import Callable

import numpy as np

from loading_scripts.core.counts import Counts
from loading_scripts.files.errors import BrokenFile, FormatError
from loading_scripts.files.readers import Records

type Step[T] = Callable[[Records, Counts], T]


def skipping[T](step: Step[T], records: Records, counts: Counts) -> tuple[np.ndarray, T | None]:
    """Which records are good, and the step's result for those, if there are any."""
    good, own = np.arange(len(records)), Counts()
    try:
        result = step(records, own)
    except FormatError as error:
        bad = _bad(step, records, error)
        counts.skip(bad, lambda at: str(_error(step, records.take(np.array([at])))))
        good, own = np.delete(good, bad), Counts()
        if not len(good):
            return good, None
        result = step(records.take(good), own)
    counts.add(vars(own))
    return good, result


def _error[T](step: Step[T], records: Records) -> FormatError | None:
    try:
        step(records, Counts())
    except FormatError as error:
        return error
    return None


def _bad[T](step: Step[T], records: Records, error: FormatError) -> list[int]:
    """Beside those that the error names, each half of the rest is tried by itself."""
    if isinstance(error, BrokenFile) or records.piece:
        raise error
    if len(records) == 1:
        return [0]
    are_distinct = len(set(records.numbers)) == len(records)
    is_named = np.isin(records.numbers, getattr(error, "numbers", []) if are_distinct else [])
    bad = np.flatnonzero(is_named).tolist()
    for half in filter(len, np.array_split(np.flatnonzero(~is_named), 2)):
        if further := _error(step, part := records.take(half)):
            bad += half[_bad(step, part, further)].tolist()
    return sorted(bad)
