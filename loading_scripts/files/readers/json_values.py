"""The rules that all JSON is parsed by."""

import json
from collections import Counter
from typing import Any

from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import DEEPEST_JSON
from loading_scripts.files.readers.nested import Twice, depth_of


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {key: Twice() for key, count in Counter(key for key, _ in pairs).items() if count > 1}
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_object)


def parse_value(text: str) -> Any:
    """It raises `ValueError`, or `RecursionError` past the limit of nesting."""
    value = DECODER.decode(text)
    check_depth(value, text, 0, len(text))
    return value


def parse_object(line: str, place: Place) -> dict[str, Any]:
    """One line of JSON Lines."""
    try:
        record = parse_value(line)
    except (ValueError, RecursionError) as error:
        raise syntax_error(place, error, "Each line must be one whole JSON object.") from None
    if not isinstance(record, dict):
        raise not_an_object(place, record)
    return record


def check_depth(record: object, text: str, start: int, end: int) -> None:
    """Make the limit ours, and not a matter of how much stack Python has left."""
    if end - start <= DEEPEST_JSON:
        return
    if isinstance(record, dict) and {list, dict}.isdisjoint(map(type, record.values())):
        return
    if text.count("[", start, end) + text.count("{", start, end) > DEEPEST_JSON and depth_of([record]) > DEEPEST_JSON:
        raise RecursionError


def syntax_error(place: object, error: Exception, advice: str) -> FormatError:
    if not isinstance(error, json.JSONDecodeError):
        deep = f"is nested too deeply; the limit is {DEEPEST_JSON} levels"
        cause = deep if isinstance(error, RecursionError) else "holds a number that is too long"
    elif error.doc.strip() == "{":
        cause = "object is spread over several lines"
    elif error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        cause = "ends too early; it may be truncated"
    else:
        cause = f"is not valid at {shown(error.doc[error.pos : error.pos + 20])} ({error.msg.removesuffix(' at')})"
    return FormatError(f"{place}: the JSON {cause}. {advice}")


def not_an_object(place: Place, value: object) -> FormatError:
    return FormatError(f"{place}: found {shown(value)}, but a record must be a JSON object with named fields.")
