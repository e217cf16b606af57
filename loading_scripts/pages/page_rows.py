"""Turns the outlines of many pages into rows, tokenizing their texts together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from loading_scripts.core.arrays import IGNORE, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.pages.layering import Item, Layering
from loading_scripts.pages.layout import SIGNALS, PageLayouts, TreeItems
from loading_scripts.pages.leaf_labels import by_content, by_selectors
from loading_scripts.pages.leaf_text import LeafText
from loading_scripts.pages.outline import TEXT, Outline
from loading_scripts.pages.rows import FIRST_SLOT, Row, to_columns
from loading_scripts.pages.tags import PageIds
from loading_scripts.tokens.encoder import STRETCH, Encoder

CONTEXT = 8
"""The tokens on each side of a place that tell whether a word begins there."""


class Page(NamedTuple):
    rows: Row
    """All of them, end to end."""
    leaves: np.ndarray
    """The start and the end of each, among the tokens of text in this page and those before it."""
    nodes: np.ndarray
    leaf_gap: list[str]
    leaf_text: list[str]


def text_columns(config: Any) -> list[str]:
    return ["leaf_text", *["leaf_gap"] * config.layout] if config.keep_text else []


@dataclass
class RowMaker:
    encoder: Encoder
    ids: PageIds
    config: Any

    def columns(
        self, outlines: Sequence[Outline], contents: Sequence[str | None], counts: Counts
    ) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The rows of pages, and how many each has. `contents` are what `content_key` names."""
        config = self.config
        ids, lengths = self.encoder.bare_parts([piece for page in outlines for piece in STRETCH.findall(page.text)])
        counts.add_tokens(self.encoder.tokenizer, ids)
        by_page = list(self._pages(outlines, ids, lengths))
        counts.losses["left out for having no visible text"] += by_page.count(None)
        sizes = np.array([len(page.rows.seq_num) // config.max_layers if page else 0 for page in by_page], np.int64)
        if not (pages := list(filter(None, by_page))):
            return {}, sizes
        columns = to_columns([page.rows for page in pages], config.max_node_len, config.max_layers)
        leaves, each = np.concatenate([page.leaves for page in pages]), dict[str, Any]()
        for name in text_columns(config):
            texts = [text.encode(errors="replace") for page in pages for text in getattr(page, name)]
            each[name] = pa.array(texts, pa.string())
        if config.selectors:
            of_tokens = np.concatenate([np.asarray(page.selected) for page in outlines]).repeat(lengths)
            each["leaf_labels"] = by_selectors(of_tokens, leaves[:, 0], leaves[:, 1], 1 + len(config.selectors))
        if config.content_key:
            labels = [_labels(page, content, counts) for page, content in zip(by_page, contents, strict=True) if page]
            each["leaf_labels"] = np.concatenate(labels)
        if details := [page.details for page in outlines if page.details]:
            layouts = PageLayouts(details, [page.text for page in outlines], ids, lengths)
            spans = np.concatenate([leaves, *(page.nodes for page in pages)])
            columns |= self._layout(layouts, spans, columns, np.arange(len(sizes)).repeat(sizes))
        offsets = columns["token_input_ids"].offsets
        columns |= {name: pa.ListArray.from_arrays(offsets, values) for name, values in each.items()}
        return columns | {"part": pa.array(runs(np.zeros_like(sizes), sizes), pa.int32())}, sizes

    def _layout(
        self, layouts: PageLayouts, spans: np.ndarray, columns: dict[str, pa.Array], pages: np.ndarray
    ) -> dict[str, pa.Array]:
        """`spans` are those of all leaves and then of all nodes, and `pages` has each row's page."""
        leaves, nodes = columns["token_layer_index"], columns["node_layer_index"]
        owners = np.concatenate([pages.repeat(own.value_lengths()) for own in (leaves, nodes)])
        items = TreeItems(spans[:, 0], spans[:, 1], owners, np.concatenate([leaves.values, nodes.values]) == 1)
        signals, names = layouts.of(items, self.encoder)
        found = {"title": pa.array([page.title for page in layouts.pages], pa.string()).take(pages)}
        for name, values in (
            ("layout", pa.FixedSizeListArray.from_arrays(signals.ravel(), len(SIGNALS))),
            ("names", names),
        ):
            found[f"leaf_{name}"] = pa.ListArray.from_arrays(leaves.offsets, values[: len(leaves.values)])
            found[f"node_{name}"] = pa.ListArray.from_arrays(nodes.offsets, values[len(leaves.values) :])
        return found

    def _pages(self, pages: Sequence[Outline], text_ids: np.ndarray, text_lengths: np.ndarray) -> Iterator[Page | None]:
        # 1. Spell out all symbols as one stream of tokens.
        symbols = np.fromiter(chain.from_iterable(page.symbols for page in pages), np.int32)
        lengths = (symbols < TEXT).astype(np.int64)
        lengths[symbols == TEXT] = text_lengths
        stream = symbols.repeat(lengths)
        is_tag = stream < TEXT
        ids = np.empty_like(stream)
        ids[is_tag], ids[~is_tag] = self.ids.tags[stream[is_tag]], text_ids
        types = (is_tag * (1 + stream % 2)).astype(np.int8)

        def continues(place: int) -> bool:
            near = slice(max(place - CONTEXT, 0), place + CONTEXT)
            return types[place] == 2 or not self.encoder.words.starts(ids[near], is_tag[near])[place - near.start]

        # 2. Cut each page's stretch of it into trees.
        config, among_texts = self.config, np.append(0, (~is_tag).cumsum(dtype=np.int32))
        slots, room = config.max_node_len - FIRST_SLOT, config.max_seq_len - 1
        layering = Layering(config.max_layers, config.max_leaves, slots, room, continues)
        offsets, first = np.concatenate([[0], lengths.cumsum()]), 0
        for page in pages:
            spans = offsets[first + np.array(page.blocks, np.int64).reshape(-1, 2)]
            blocks = zip(*spans.T.tolist(), ids[spans[:, 0]].tolist(), strict=True)
            own = slice(first, first + len(page.symbols))
            first += len(page.symbols)
            if not (roots := list(layering.trees(blocks))):
                yield None
                continue
            rows, leaves, nodes = self._listed(roots, ids, types)
            needs_text = config.keep_text or config.content_key
            texts = LeafText(page, offsets[own], lengths[own], self.encoder).between(leaves) if needs_text else ([], [])
            yield Page(rows, among_texts[leaves], among_texts[nodes], *texts)

    def _listed(self, roots: list[Item], ids: np.ndarray, types: np.ndarray) -> tuple[Row, np.ndarray, np.ndarray]:
        """The rows, and where each leaf and, for a layout, each node lies.

        Each tree is listed breadth first. Layers that it doesn't reach are empty, as Webformer's trainer expects.
        """
        items: list[Item] = []
        widths = []
        for root in roots:
            layer = [root]
            for _ in range(self.config.max_layers):
                items += layer
                widths.append(len(layer))
                layer = [child for item in layer for child in item.children]
        leaves, nodes = [item for item in items if item.tag is None], [item for item in items if item.tag is not None]

        # `position` numbers a layer's nodes first, and then its leaves.
        is_leaf = np.array([item.tag is None for item in items])
        layer_of = np.arange(len(widths)).repeat(widths)
        seq_num = np.bincount(layer_of[is_leaf], minlength=len(widths))
        position = np.empty(len(items), np.int32)
        position[np.lexsort((is_leaf, layer_of))] = runs(np.zeros_like(seq_num), np.array(widths))

        # Each leaf takes one token more from its left, to be overwritten with [CLS].
        firsts, ends = np.array([leaf.start for leaf in leaves]) - 1, np.array([leaf.end for leaf in leaves])
        taken, heads = runs(firsts, ends - firsts), starts(ends - firsts)
        leaf_ids, leaf_types = ids[taken], types[taken]
        leaf_ids[heads], leaf_types[heads] = self.ids.start, 0
        node_ids = np.full((len(nodes), self.config.max_node_len), self.ids.pad, np.int32)
        node_ids[:, 0], node_ids[:, 1] = self.ids.start, np.array([node.tag for node in nodes])
        slots = np.arange(self.config.max_node_len) - FIRST_SLOT
        waiting = (slots >= 0) & (slots < np.array([len(node.children) for node in nodes])[:, None])
        rows = Row(
            leaf_lengths=ends - firsts,
            token_input_ids=leaf_ids,
            inputs_type_idx=leaf_types,
            token_labels=np.full(len(leaf_ids), IGNORE, np.int32),
            node_input_ids=node_ids.ravel(),
            node_labels=np.full(node_ids.size, IGNORE, np.int32),
            waiting_mask=waiting.ravel(),
            seq_num=seq_num,
            node_num=widths - seq_num,
            position=position,
        )
        placed = nodes if self.config.layout else []
        spans = np.array([[node.start for node in placed], [node.end for node in placed]], np.int64).T
        return rows, np.stack([firsts + 1, ends], 1), spans


def _labels(page: Page, content: str | None, counts: Counts) -> np.ndarray:
    """A page that lacks its content, as one that scripts fill may, would teach that all its text is unwanted."""
    labels, order = np.full(len(page.leaves), IGNORE), page.leaves[:, 0].argsort(kind="stable")
    if content is not None:
        labels[order] = by_content([page.leaf_text[at] for at in order], content)
    if content and content.strip() and 1 not in labels:
        counts.losses["left unlabelled, as their main content was not found in their text"] += 1
        labels[:] = IGNORE
    return labels
