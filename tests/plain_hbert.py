"""hbert rows and batches in plain Python, written from the format's description and sharing no code with padloom."""

import random

import torch


def random_row(seed, *, labelled=True, layers=5, seq_len=256, node_len=10, pad=0):
    """A random tree in Webformer's eleven flat lists, with ids from BERT's range."""
    rng = random.Random(seed)
    keys = "text_tokens_idx inputs_type_idx text_labels node_tokens_idx node_labels waiting_mask"
    row = {key: [] for key in (keys + " text_layer_index node_layer_index text_num node_num position").split()}
    orders, width = [], 1
    for depth in range(1, layers + 1):
        nodes = 0 if depth == layers else rng.randint(depth == 1, min(width, 3))
        orders.append(rng.sample(range(width), width))
        row["node_num"].append(nodes)
        row["text_num"].append(width - nodes)
        row["node_layer_index"] += [depth] * nodes
        row["text_layer_index"] += [depth] * (width - nodes)
        for _ in range(width - nodes):
            length = rng.choice([2, 3, rng.randint(2, seq_len), seq_len])
            spare = seq_len - length
            row["text_tokens_idx"] += [101] + [rng.randint(1996, 30000) for _ in range(length - 1)] + [pad] * spare
            row["inputs_type_idx"] += [0] + rng.choices([0, 1, 2], [8, 1, 1], k=length - 1) + [0] * spare
            row["text_labels"] += [rng.choice([-100, 2000]) if labelled else -100 for _ in range(length - 1)]
            row["text_labels"] += [3000 if labelled else -100] + [-100] * spare
        width = 0
        for _ in range(nodes):
            children = rng.randint(1, min(4, node_len - 2))
            width += children
            row["node_tokens_idx"] += [101, rng.randint(104, 200)] + [pad] * (node_len - 2)
            row["node_labels"] += [-100, rng.choice([-100, 150]) if labelled else -100] + [-100] * (node_len - 2)
            row["waiting_mask"] += [0, 0] + [1] * children + [0] * (node_len - 2 - children)
    widest = max(map(len, orders))
    row["position"] = [place for order in orders for place in order + [0] * (widest - len(order))]
    return row


def blocks(values, size):
    return [values[start : start + size] for start in range(0, len(values), size)]


def expected_batch(rows, seq_len=256, node_len=10, pad=0):
    """What Webformer's collator gives, but with -100 as label padding and with an attention mask."""

    def padded(lists, fill, size=None):
        most = max(map(len, lists))
        tensor = torch.tensor([values + [fill] * (most - len(values)) for values in lists], dtype=torch.int64)
        return tensor if size is None else tensor.view(len(lists), most // size, size)

    def column(key, fill, size=None):
        return padded([row[key] for row in rows], fill, size)

    def mask(row):
        flags = []
        for leaf in zip(
            *(blocks(row[key], seq_len) for key in ("text_tokens_idx", "inputs_type_idx", "text_labels")), strict=True
        ):
            places = list(zip(*leaf, strict=True))
            while places and places[-1] == (pad, 0, -100):
                places.pop()
            flags += [1] * len(places) + [0] * (seq_len - len(places))
        return flags

    layers = [blocks(row["position"], len(row["position"]) // len(row["text_num"])) for row in rows]
    widest = max(len(row[0]) for row in layers)
    position = [[place for layer in row for place in layer + [0] * (widest - len(layer))] for row in layers]
    return {
        "token_input_ids": column("text_tokens_idx", pad, seq_len),
        "inputs_type_idx": column("inputs_type_idx", 0, seq_len),
        "token_labels": column("text_labels", -100, seq_len),
        "attention_mask": padded([mask(row) for row in rows], 0, seq_len),
        "node_input_ids": column("node_tokens_idx", pad, node_len),
        "node_labels": column("node_labels", -100, node_len),
        "waiting_mask": column("waiting_mask", 0, node_len),
        "token_layer_index": column("text_layer_index", 0),
        "node_layer_index": column("node_layer_index", 0),
        "seq_num": column("text_num", 0),
        "node_num": column("node_num", 0),
        "position": padded(position, 0, widest),
    }
