"""Writes `hbert` rows in the form that Webformer's own trainer reads."""

import json
import os
from collections.abc import Mapping
from typing import Any

from loading_scripts.core.arrays import IGNORE
from loading_scripts.files.atomic import replacing
from padloom.formats.provenance import report


def write_hbert_jsonl(
    dataset: Any, path: str | os.PathLike[str], *, max_seq_len: int | None = None, pad_token_id: int | None = None
) -> None:
    """Write one split as JSON Lines of eleven flat, padded lists. `path` is replaced only once all is written.

    Args:
        dataset: Rows of `hbert`, cached or streamed.
        path: The file to write.
        max_seq_len: The places that each leaf takes up. By default, as in the load that the rows came from.
        pad_token_id: The id to pad leaves with. It has the same default.
    """
    if isinstance(dataset, Mapping):
        raise TypeError(f'Write one split at a time, such as dataset["{next(iter(dataset), "train")}"].')
    if max_seq_len is None or pad_token_id is None:
        try:
            options = report(dataset).options
        except ValueError:
            raise ValueError(
                "padloom does not know how these rows were loaded. Pass max_seq_len= and pad_token_id=."
            ) from None
        max_seq_len = max_seq_len or options["max_seq_len"]
        pad_token_id = options["pad_token_id"] if pad_token_id is None else pad_token_id
    with replacing(path) as draft, draft.open("w") as file:
        for row in dataset.with_format(None):
            file.write(json.dumps(flat_row(row, max_seq_len, pad_token_id), separators=(",", ":")) + "\n")


def flat_row(row: Mapping[str, Any], max_seq_len: int, pad_token_id: int) -> dict[str, list[int]]:
    if (longest := max(map(len, row["token_input_ids"]), default=0)) > max_seq_len:
        raise ValueError(f"A leaf has {longest} tokens, more than max_seq_len={max_seq_len}. Raise it.")

    def joined(name: str, width: int = 0, fill: int = 0) -> list[int]:
        return [value for block in row[name] for value in block + [fill] * (width - len(block))]

    return {
        "text_tokens_idx": joined("token_input_ids", max_seq_len, pad_token_id),
        "inputs_type_idx": joined("inputs_type_idx", max_seq_len),
        "text_labels": joined("token_labels", max_seq_len, IGNORE),
        "node_tokens_idx": joined("node_input_ids"),
        "node_labels": joined("node_labels"),
        "waiting_mask": joined("waiting_mask"),
        "text_layer_index": row["token_layer_index"],
        "node_layer_index": row["node_layer_index"],
        "text_num": row["seq_num"],
        "node_num": row["node_num"],
        "position": joined("position", max(map(len, row["position"]))),
    }
