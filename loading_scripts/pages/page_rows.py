"""Turns the outlines of many pages into rows, tokenizing their texts together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from loading_scripts.core.arrays import IGNORE, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.pages.layering import Item, Layering
from loading_scripts.pages.leaf_text import LeafText
from loading_scripts.pages.outline import TEXT, Outline
from loading_scripts.pages.rows import FIRST_SLOT, Row, to_columns
from loading_scripts.pages.tags import PageIds
from loading_scripts.tokens.encoder import STRETCH, Encoder

CONTEXT = 8
"""The tokens on each side of a place that tell whether a word begins there."""


@dataclass
class RowMaker:
    encoder: Encoder
    ids: PageIds
    max_layers: int
    max_leaves: int
    max_seq_len: int
    max_node_len: int
    keeps_text: bool

    def columns(self, pages: Sequence[Outline], counts: Counts) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The rows of pages, and how many each has."""
        ids, lengths = self.encoder.bare_parts([piece for page in pages for piece in STRETCH.findall(page.text)])
        counts.add_tokens(self.encoder.tokenizer, ids)
        by_page = list(self._rows(pages, ids, lengths))
        counts.losses["left out for having no visible text"] += by_page.count(None)
        sizes = np.array([len(page.seq_num) // self.max_layers if page else 0 for page in by_page], np.int64)
        if not (rows := list(filter(None, by_page))):
            return {}, sizes
        columns = to_columns(rows, self.max_node_len, self.max_layers)
        if self.keeps_text:
            texts = pa.array([text.encode(errors="replace") for row in rows for text in row.leaf_text], pa.string())
            columns["leaf_text"] = pa.ListArray.from_arrays(columns["token_input_ids"].offsets, texts)
        return columns | {"part": pa.array(runs(np.zeros_like(sizes), sizes), pa.int32())}, sizes

    def _rows(self, pages: Sequence[Outline], text_ids: np.ndarray, text_lengths: np.ndarray) -> Iterator[Row | None]:
        """The rows of each page, end to end."""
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
        slots, room = self.max_node_len - FIRST_SLOT, self.max_seq_len - 1
        layering = Layering(self.max_layers, self.max_leaves, slots, room, continues)
        offsets, first = np.concatenate([[0], lengths.cumsum()]), 0
        for page in pages:
            spans = offsets[first + np.array(page.blocks, np.int64).reshape(-1, 2)]
            blocks = zip(*spans.T.tolist(), ids[spans[:, 0]].tolist(), strict=True)
            roots = list(layering.trees(blocks))
            own = slice(first, first + len(page.symbols))
            text = LeafText(page, offsets[own], lengths[own], self.encoder) if self.keeps_text else None
            yield self._listed(roots, ids, types, text) if roots else None
            first += len(page.symbols)

    def _listed(self, roots: list[Item], ids: np.ndarray, types: np.ndarray, text: LeafText | None) -> Row:
        """List each tree breadth first. Layers that it doesn't reach are empty, as Webformer's trainer expects."""
        items: list[Item] = []
        widths = []
        for root in roots:
            layer = [root]
            for _ in range(self.max_layers):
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
        node_ids = np.full((len(nodes), self.max_node_len), self.ids.pad, np.int32)
        node_ids[:, 0], node_ids[:, 1] = self.ids.start, np.array([node.tag for node in nodes])
        slots = np.arange(self.max_node_len) - FIRST_SLOT
        waiting = (slots >= 0) & (slots < np.array([len(node.children) for node in nodes])[:, None])
        return Row(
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
            leaf_text=[text.between(leaf.start, leaf.end) for leaf in leaves] if text else (),
        )
