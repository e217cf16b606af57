"""Reads and checks Webformer's JSON Lines: a page a line, as eleven flat, padded lists of integers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import simdjson

from loading_scripts.core.arrays import IGNORE
from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import LARGEST_ID
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.json_lines import parsed_lines
from loading_scripts.files.readers.json_values import parse_object, parse_value
from loading_scripts.files.readers.lines import ByLine
from loading_scripts.pages.rows import FIRST_SLOT, Row

KEYS = (
    "text_tokens_idx",
    "inputs_type_idx",
    "text_labels",
    "node_tokens_idx",
    "node_labels",
    "waiting_mask",
    "text_layer_index",
    "node_layer_index",
    "text_num",
    "node_num",
    "position",
)
REWRITE = "Fix the row, or write it again."

Lists = dict[str, np.ndarray]


class BadRow(Exception):
    """What is wrong with a row, and what to do. The field adds where it is."""


class FlatRowReader(ByLine):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        parser = simdjson.Parser()

        def parse(line: str, place: Place) -> dict[str, Any]:
            return _parse(parser, line) or _parse_slowly(line, place)

        return (parsed_lines(lines, Place(shard, first), keys, parse) for first, lines in shard.lines())


def _parse(parser: simdjson.Parser, line: str) -> dict[str, Any] | None:
    """A record whose eleven lists have no Python object per number, or `None` if the line is in any way unusual."""
    try:
        record: Any = parser.parse(line)
        if not isinstance(record, simdjson.Object) or len(set(record)) != len(record):
            return None
        flat: dict[str, Any] = {}
        for key in KEYS:
            if not isinstance(array := record[key], simdjson.Array):
                return None
            flat[key] = np.frombuffer(array.as_buffer(of_type="i"), np.int64)
            if len(flat[key]) != len(array):  # `as_buffer` flattens nested lists.
                return None
        others: Any = {key: record[key] for key in record if key not in flat}
        return flat | {k: parse_value(v.mini.decode()) if hasattr(v, "mini") else v for k, v in others.items()}
    except (ValueError, TypeError, KeyError, RuntimeError):
        return None


def _parse_slowly(line: str, place: Place) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise FormatError(f"{place}: this is a JSON array. Write the rows as JSON Lines: one whole object a line.")
    return {"html": line} if line.lstrip().startswith("<") else parse_object(line, place)


def integers(key: str, values: Any, names: Sequence[str]) -> np.ndarray:
    """One of a row's lists. Unless the reader has made it an array, each value is looked at. `names` are its keys."""
    if isinstance(values, np.ndarray):
        return values
    if values is None and "html" in names and key == KEYS[0]:
        raise BadRow('this is a raw page, not a row. Load it with load_dataset("hbert", "html", ...).')
    if values is None:
        raise BadRow(f"the key {key!r} is missing or null. Every row needs the eleven lists that docs/hbert.md names.")
    if not isinstance(values, list):
        raise BadRow(f"{key} is {shown(values)}, not a list of integers. {REWRITE}")
    is_plain = set(map(type, values)) == {int} and min(values) >= -LARGEST_ID and max(values) <= LARGEST_ID
    for index, value in () if is_plain else enumerate(values):
        if type(value) is not int or abs(value) > LARGEST_ID:
            raise BadRow(f"{key}[{index}] is {shown(value)}, not a 32-bit integer. {REWRITE}")
    return np.array(values, np.int64)


def unpad(flat: Lists, max_seq_len: int, max_node_len: int, pad_token_id: int) -> Row:
    """Check that a row's lists agree with each other, and strip their padding."""
    leaves, nodes = _check_counts(flat)
    ids, types, labels = (_blocks(flat, key, sum(leaves), "text_num", "max_seq_len", max_seq_len) for key in KEYS[:3])
    node_ids, node_labels, slots = (
        _blocks(flat, key, sum(nodes), "node_num", "max_node_len", max_node_len) for key in KEYS[3:6]
    )
    widths = [leaf_count + node_count for leaf_count, node_count in zip(leaves, nodes, strict=True)]
    _check_slots(slots, nodes, widths)
    position = _unpad_position(flat["position"].tolist(), widths)

    used = (ids != pad_token_id) | (types != 0) | (labels != IGNORE)
    lengths = np.where(used.any(axis=1), max_seq_len - used[:, ::-1].argmax(axis=1), 0)
    if used[:, -1].all():
        _check_pad_id(ids, node_ids[:, FIRST_SLOT:][slots[:, FIRST_SLOT:] == 0], pad_token_id)
    real = np.arange(max_seq_len) < lengths[:, None]
    return Row(
        leaf_lengths=lengths,
        token_input_ids=_within("text_tokens_idx", ids[real], LARGEST_ID),
        inputs_type_idx=_within("inputs_type_idx", types[real], 2),
        token_labels=_labels("text_labels", labels[real]),
        node_input_ids=_within("node_tokens_idx", node_ids.ravel(), LARGEST_ID),
        node_labels=_labels("node_labels", node_labels.ravel()),
        waiting_mask=slots.ravel(),
        seq_num=leaves,
        node_num=nodes,
        position=position,
    )


def _check_counts(flat: Lists) -> tuple[list[int], list[int]]:
    """The leaves and nodes in each layer, once the layer indexes bear them out."""
    leaves, nodes = flat["text_num"].tolist(), flat["node_num"].tolist()
    if len(leaves) != len(nodes):
        raise BadRow(f"text_num has {len(leaves)} layers and node_num has {len(nodes)}. {REWRITE}")
    if not any(leaves + nodes):
        raise BadRow("text_num and node_num count no leaf and no node. Remove the empty row.")
    for kind, counts in (("text", leaves), ("node", nodes)):
        depths = flat[f"{kind}_layer_index"].tolist()
        if (
            min(counts) < 0
            or sum(counts) != len(depths)
            or depths != [depth for depth, count in enumerate(counts, 1) for _ in range(count)]
        ):
            raise BadRow(
                f"{kind}_num is {shown(counts)}, which disagrees with {kind}_layer_index, {shown(depths)} "
                f"({len(depths)} entries). It must give each item's depth, from 1, in rising order. {REWRITE}"
            )
    return leaves, nodes


def _blocks(flat: Lists, key: str, count: int, count_key: str, option: str, width: int) -> np.ndarray:
    if (size := len(flat[key])) != count * width:
        fits = count and size and size % count == 0
        raise BadRow(
            f"{key} has {size} values, but {count_key} counts {count} blocks of {option}={width}. "
            + (f"If the file was written with {option}={size // count}, pass that." if fits else REWRITE)
        )
    return flat[key].reshape(count, width)


def _check_slots(slots: np.ndarray, nodes: list[int], widths: list[int]) -> None:
    _within("waiting_mask", slots.ravel(), 1)
    if slots[:, :FIRST_SLOT].any():
        raise BadRow(f"waiting_mask marks a node's [CLS] or tag; slots start at place {FIRST_SLOT}. {REWRITE}")
    children = slots.sum(axis=1).tolist()
    start = 0
    for layer, (count, below) in enumerate(zip(nodes, [*widths[1:], 0], strict=True), 1):
        if (waiting := sum(children[start : start + count])) != below:
            raise BadRow(
                f"waiting_mask has {waiting} slots in layer {layer}, but text_num and node_num count "
                f"{below} items in layer {layer + 1}. {REWRITE}"
            )
        start += count


def _unpad_position(padded: list[int], widths: list[int]) -> list[int]:
    widest = max(widths)
    if len(padded) != len(widths) * widest:
        raise BadRow(f"position has {len(padded)} values, not {len(widths)} layers of {widest} (the widest). {REWRITE}")
    position = []
    for layer, width in enumerate(widths):
        block = padded[layer * widest : (layer + 1) * widest]
        if sorted(block[:width]) != list(range(width)) or any(block[width:]):
            raise BadRow(
                f"position of layer {layer + 1} is {shown(block)}, not a permutation of its {width} items "
                f"(from 0) followed by zeros. {REWRITE}"
            )
        position += block[:width]
    return position


def _check_pad_id(ids: np.ndarray, spare_node_places: np.ndarray, pad_token_id: int) -> None:
    """No leaf ends in padding. If leaves end in the id that fills the nodes' spare places, that is the pad id."""
    fillers = set(spare_node_places.tolist())
    if len(fillers) == 1 and (filler := fillers.pop()) != pad_token_id and (ids[:, -1] == filler).any():
        raise BadRow(f"the row is padded with {filler}, not {pad_token_id}. Pass pad_token_id={filler}.")


def _within(key: str, values: np.ndarray, largest: int) -> np.ndarray:
    # Read as unsigned, a negative number is huge, so one maximum checks both ends.
    if values.view(np.uint64).max(initial=0) > largest:
        wrong = values[(values < 0) | (values > largest)][0]
        raise BadRow(f"{key} holds {wrong}, but its values run from 0 to {largest}. {REWRITE}")
    return values


def _labels(key: str, values: np.ndarray) -> np.ndarray:
    targets = values[values != IGNORE]
    if targets.view(np.uint64).max(initial=0) > LARGEST_ID:
        wrong = targets[(targets < 0) | (targets > LARGEST_ID)][0]
        raise BadRow(f"{key} holds {wrong}, but a label is a token id, or {IGNORE} for none. {REWRITE}")
    return values
