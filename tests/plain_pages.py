"""Reads rows back as trees, and finds a page's visible text with another parser. It shares no code with padloom."""

import html5lib

INVISIBLE = {"script", "style", "template", "iframe"}


def tree_of(row):
    """A node is `(tag id, children)`, and a leaf a list of `(id, type)` without its `[CLS]`."""
    leaves = [
        list(zip(ids, types, strict=True))[1:]
        for ids, types in zip(row["token_input_ids"], row["inputs_type_idx"], strict=True)
    ]
    nodes = [(ids[1], sum(slots)) for ids, slots in zip(row["node_input_ids"], row["waiting_mask"], strict=True)]
    below = []
    for leaf_count, node_count, position in list(zip(row["seq_num"], row["node_num"], row["position"], strict=True))[
        ::-1
    ]:
        layer_nodes, nodes = nodes[len(nodes) - node_count :], nodes[: len(nodes) - node_count]
        layer_leaves, leaves = leaves[len(leaves) - leaf_count :], leaves[: len(leaves) - leaf_count]
        filled = [(tag, [below.pop(0) for _ in range(slots)]) for tag, slots in layer_nodes]
        assert not below
        below = [(filled + layer_leaves)[place] for place in position]
    (root,) = below
    return root


def text_ids(item):
    if isinstance(item, list):
        return [token for token, kind in item if kind == 0]
    return [token for child in item[1] for token in text_ids(child)]


def all_text_ids(rows):
    return [token for row in rows for token in text_ids(tree_of(row))]


def drawn(item, tokenizer):
    """A tree as `body(p[some text] [more text])`."""
    if isinstance(item, list):
        return f"[{' '.join(tokenizer.convert_ids_to_tokens([token for token, _ in item]))}]"
    children = " ".join(drawn(child, tokenizer) for child in item[1])
    return f"{tokenizer.convert_ids_to_tokens(item[0])[1:-1]}({children})"


def visible_texts(data):
    def walk(element):
        if isinstance(element.tag, str) and element.tag.rpartition("}")[2] not in INVISIBLE:
            yield element.text or ""
            for child in element:
                yield from walk(child) if child.tag != "title" else ()  # That of an SVG has its namespace.
                yield child.tail or ""

    options = {"scripting": False, "namespaceHTMLElements": False, "default_encoding": "utf-8", "useChardet": False}
    return list(walk(html5lib.parse(data, **options).find("body")))
