"""Reads spans in the layouts of doccano, Prodigy, spaCy, Label Studio and SQuAD."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loading_scripts.annotations.placing import BadSpan, Span
from loading_scripts.core.counts import Counts
from loading_scripts.files.errors import listed, shown

SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
STARTS, ENDS = ("start", "start_offset", "answer_start"), ("end", "end_offset")
LABELS = ("label", "labels", "type")


def items_of(value: Any) -> list[Any] | None:
    """A list of spans as a table's cell spells it, as spaCy wraps it, or with a list for each key as `datasets` has it.

    It is `None` if the value is none of these.
    """
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        value = _parsed(value) if value.strip() else []
    if isinstance(value, dict):
        if any(key in value for key in (*STARTS, "text")):
            columns = [own if isinstance(own, list) else [own] for own in value.values()]
            if len(set(map(len, columns))) > 1:
                raise BadSpan(f"the lists in {shown(value)} differ in length. Fix the record.")
            return [dict(zip(value, own, strict=True)) for own in zip(*columns, strict=True)]
        groups = [value["entities"]] if "entities" in value else list(value.values()) or [[]]
        return None if groups[1:] else items_of(groups[0])
    return list(value) if isinstance(value, list | tuple) else None


def span_of(item: Any) -> Span:
    """From `[start, end, label]`, or from an object."""
    if isinstance(item, dict):
        start, end, label, text = _first(item, STARTS), _first(item, ENDS), _first(item, LABELS), item.get("text")
    elif isinstance(item, (list, tuple)) and len(item) == 3:
        (start, end, label), text = list(item), None
    else:
        raise BadSpan(f"{shown(item)} is not a span. Write [start, end, label], or an object with these keys.")
    if isinstance(label, list):
        if len(label) > 1:
            raise BadSpan(f"a span has the labels {listed(label)}. Keep one.")
        label = next(iter(label), None)
    if text is None and (start is None or end is None):
        raise BadSpan(f"the span {shown(item)} lacks its start or its end. Add both.")
    label = "" if label is None else str(label).strip()
    return Span(_offset(start), _offset(end), None if text is None else str(text), label)


def spans_of(record: Mapping[str, Any], counts: Counts) -> list[Span] | None:
    """Those under the one key that has any, or `None` if an annotator has rejected or skipped the record."""
    if record.get("answer") in ("reject", "ignore"):
        return None
    lists = {
        key: items_of(value) for key, value in record.items() if value is not None and key not in ("answer", "data")
    }
    found = {key: own for key, own in lists.items() if own and isinstance(own[0], dict | list | tuple)}
    if len(found) > 1:
        raise BadSpan(f"both {' and '.join(map(shown, found))} hold spans. Name the right one with spans_key=.")
    if not found and (odd := [key for key, own in lists.items() if own != []]) and len(odd) == len(lists):
        raise BadSpan(f"{shown(odd[0])} is {shown(record[odd[0]])}, not a list of spans. Fix it, or check spans_key=.")
    items = next(iter(found.values()), [])
    is_task = "result" in items[0] if items else isinstance(record.get("data"), dict)
    return _agreed(items, counts) if is_task else _labelled(items)


def _agreed(annotations: list[Any], counts: Counts) -> list[Span] | None:
    """A task of Label Studio has an annotation from each of its annotators."""
    versions = []
    for annotation in annotations:
        if not isinstance(annotation, dict) or not isinstance(results := annotation.get("result") or [], list):
            raise BadSpan(f"{shown(annotation)} is not an annotation whose result is a list. Fix the record.")
        if not annotation.get("was_cancelled"):
            others = [own for own in results if isinstance(own, dict) and own.get("type") not in ("labels", None)]
            counts.note_unused(f"annotations of the type {own['type']}" for own in others)
            values = (own.get("value", own) if isinstance(own, dict) else own for own in results if own not in others)
            versions.append(_labelled(list(values)))
    for version in versions[1:]:
        refuse_disagreement(versions[0], version)
    return versions[0] if versions else None


def refuse_disagreement(first: list[Span], second: list[Span]) -> None:
    if differing := set(first) ^ set(second):
        start, end, _, label = min(differing, key=repr)
        raise BadSpan(
            f"two annotators of this task disagree on {shown(label)} from {start} to {end}. Keep one annotation of "
            "each task, in Label Studio or with record_fn=."
        )


def _labelled(items: list[Any]) -> list[Span]:
    spans = list(dict.fromkeys(map(span_of, items)))
    for span in (span for span in spans if not span.label):
        raise BadSpan(f"the span from {span.start} to {span.end} has no label. Add one.")
    return spans


def _first(item: dict[str, Any], keys: Any) -> Any:
    for key in keys:
        if item.get(key) is not None:
            return item[key]
    return None


def _offset(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    with suppress(TypeError, ValueError):
        if float(value).is_integer() and not isinstance(value, bool):
            return int(float(value))
    raise BadSpan(f"the offset {shown(value)} is not a whole number. Fix it.")


def _parsed(cell: str) -> Any:
    """JSON, or what Python prints."""
    for parse in (json.loads, ast.literal_eval) if cell.lstrip()[0] in "[{" else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell.strip())
    return None
