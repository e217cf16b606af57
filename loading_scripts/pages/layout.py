"""The columns of `layout=True`. Saved models depend on the signals, on their order, and on the ids of the names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.pages.details import LONGEST, Details
from loading_scripts.tokens.encoder import Encoder

SIGNALS = (
    *("length", "texts", "depth", "link_share", "repeated_share", "seen_share", "title_share", "title_likeness"),
    *("start", "end", "prose_start", "prose_share", "after_heading", "from_heading", "page_length", "page_link_share"),
)
LAYOUT_COLUMNS = ("leaf_layout", "node_layout", "leaf_names", "node_names")
NAME_IDS, MOST_NAMES = 1 << 13, 96
WORD = re.compile(r"[A-Z]?[a-z]+[1-6]?|[A-Z]+(?![a-z])")


class TreeItems(NamedTuple):
    """The leaves and nodes of some pages. Their places count only the tokens of text, through all those pages."""

    start: np.ndarray
    end: np.ndarray
    page: np.ndarray
    is_root: np.ndarray


class PageLayouts:
    """`ids` are the tokens of the pages' `texts`, and `lengths` says how many each text has."""

    def __init__(self, pages: Sequence[Details], texts: Sequence[str], ids: np.ndarray, lengths: np.ndarray) -> None:
        self.pages, self.ids, self.lengths = pages, ids, lengths
        self.texts = pc.list_slice(pc.split_pattern(pa.array(texts, pa.large_string()), "\0"), 1)
        self.edges, sizes = np.append(0, lengths.cumsum()), np.array([len(page.names) for page in pages])
        first_texts = self.texts.offsets.to_numpy()
        self.page_edges, self.first_elements = self.edges[first_texts], starts(sizes)
        table = np.concatenate([page.elements for page in pages])
        self.start, self.end = self.edges[table[:, :2].T + first_texts[:-1].repeat(sizes)]
        self.depths, self.names = table[:, 2], pa.array(chain.from_iterable(page.names for page in pages), pa.string())
        # An element's parent is the next that ends and lies one level higher.
        own = np.arange(len(table))
        ranked = np.sort(self.depths * len(own) + own)
        above = ranked[ranked.searchsorted((self.depths - 1) * len(own) + own)] % len(own)
        self.parents = np.where(self.depths > 0, above, own)

    def of(self, items: TreeItems, encoder: Encoder) -> tuple[np.ndarray, pa.ListArray]:
        """Each item's signals, and the ids of its names."""
        elements = np.maximum(self.end.searchsorted(items.end), self.first_elements[items.page])
        outside = np.arange(len(elements))
        while len(outside := outside[self.start[elements[outside]] > items.start[outside]]):
            elements[outside] = self.parents[elements[outside]]
        return self._signals(items, elements, encoder), self._names(items, elements)

    def _signals(self, items: TreeItems, elements: np.ndarray, encoder: Encoder) -> np.ndarray:
        """Prose is the text outside links."""
        start, end, page, _ = items
        page_start, page_end = self.page_edges[page], self.page_edges[page + 1]
        size, page_size = np.maximum(end - start, 1), np.maximum(page_end - page_start, 1)
        in_title, title_sizes = self._in_title(encoder)
        links, repeated, seen, titled = (
            np.append(0, own.cumsum(dtype=np.int32)) for own in (self._in_links(), *self._repeats(), in_title)
        )
        prose = np.arange(len(links)) - links
        page_prose = np.maximum(prose[page_end] - prose[page_start], 1)
        headings = np.sort(np.append(self.start[self._having("h1")], len(self.ids)))
        heading = headings[headings.searchsorted(page_start)]
        heading = np.where(heading < page_end, heading, page_start)
        signals = {
            "length": np.log1p(end - start) / 4,
            "texts": np.log1p(np.maximum(self.edges.searchsorted(end) - self.edges.searchsorted(start), 0)) / 3,
            "depth": np.log1p(self.depths[elements]) / 3,
            "link_share": (links[end] - links[start]) / size,
            "repeated_share": (repeated[end] - repeated[start]) / size,
            "seen_share": (seen[end] - seen[start]) / size,
            "title_share": (titled[end] - titled[start]) / size,
            "title_likeness": 2
            * np.minimum(titled[end] - titled[start], title_sizes[page])
            / (size + title_sizes[page]),
            "start": (start - page_start) / page_size,
            "end": (end - page_start) / page_size,
            "prose_start": (prose[start] - prose[page_start]) / page_prose,
            "prose_share": np.sqrt((prose[end] - prose[start]) / page_prose),
            "after_heading": end > heading,
            "from_heading": np.sign(start - heading) * np.log1p(abs(start - heading)) / 8,
            "page_length": np.log(page_size) / 8,
            "page_link_share": 1 - page_prose / page_size,
        }
        return np.stack([signals[name] for name in SIGNALS], 1, dtype=np.float32)

    def _having(self, tag: str) -> np.ndarray:
        return pc.starts_with(self.names, f"{tag} ").to_numpy(zero_copy_only=False)

    def _in_links(self) -> np.ndarray:
        is_link = self._having("a")
        opened, closed = (np.bincount(own[is_link], minlength=len(self.ids) + 1) for own in (self.start, self.end))
        return (opened - closed).cumsum()[:-1] > 0

    def _repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """For each token: whether its page has its text twice, and whether it has had it before."""
        numbers = pc.ascii_trim_whitespace(self.texts.flatten()).dictionary_encode().indices.to_numpy()
        keys = pc.list_parent_indices(self.texts).to_numpy().astype(np.int64) * len(numbers) + numbers
        _, firsts, kinds, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return (counts[kinds] > 1).repeat(self.lengths), (firsts[kinds] < np.arange(len(keys))).repeat(self.lengths)

    def _in_title(self, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
        """Whether each token is in its page's title, and the length of each title."""
        ids, sizes = encoder.bare(pa.array([page.title[:LONGEST] for page in self.pages], pa.string()))
        pairs = zip(np.split(self.ids, self.page_edges[1:-1]), np.split(ids, sizes.cumsum()[:-1]), strict=True)
        return np.concatenate([np.isin(own, title, kind="table") for own, title in pairs]), sizes

    def _names(self, items: TreeItems, elements: np.ndarray) -> pa.ListArray:
        """Those of the innermost element around an item, and of its wrappers. A root has all above it."""
        distinct = self.names.dictionary_encode()
        each = [_ids(name[:LONGEST]) for name in distinct.dictionary.to_pylist()]
        each += [_ids(page.types[:LONGEST], "page ") for page in self.pages]
        numbers, roots, own = distinct.indices.to_numpy(), np.flatnonzero(items.is_root), np.arange(len(elements))
        pairs = [(roots, len(distinct.dictionary) + items.page[roots])]
        while len(own):
            pairs.append((own, numbers[elements]))
            above = self.parents[elements]
            is_wrapped = (self.start[above] == self.start[elements]) & (self.end[above] == self.end[elements])
            goes_on = (above != elements) & (is_wrapped | items.is_root[own])
            own, elements = own[goes_on], above[goes_on]
        owners, names = map(np.concatenate, zip(*pairs, strict=True))
        names, sizes = names[owners.argsort(kind="stable")], np.array(list(map(len, each)))
        ids = np.fromiter(chain.from_iterable(each), np.int16)[runs(starts(sizes)[names], sizes[names])]
        counts = np.bincount(np.sort(owners), sizes[names]).astype(np.int64)
        kept = np.minimum(counts, MOST_NAMES)
        return lists(ids[runs(starts(counts), kept)], kept)


def _ids(name: str, prefix: str = "") -> list[int]:
    return [index for part in name.split() for index in _part_ids(part, prefix)]


@lru_cache(1 << 14)
def _part_ids(part: str, prefix: str) -> list[int]:
    """Those of the words in a tag or a class. 0 is for padding."""
    return [1 + crc32((prefix + word).lower().encode()) % (NAME_IDS - 1) for word in WORD.findall(part)]
