"""Cuts a tokenized page into trees that keep to the limits of a row, losing no token."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil


@dataclass(slots=True)
class Item:
    """A node, or a leaf if it has no tag. It covers the tokens from `start` to `end`."""

    start: int
    end: int
    tag: int | None = None
    children: Sequence["Item"] = ()
    leaves: int = 1
    """The most leaves that it can turn into."""


@dataclass
class Layering:
    """The limits of a row, and the tokens to be cut."""

    max_layers: int
    max_leaves: int
    slots: int
    room: int
    """The tokens of a leaf, after its `[CLS]`."""
    continues: Callable[[int], bool]
    """Whether the token at a place goes on with the word before it."""

    def trees(self, blocks: Iterable[tuple[int, int, int]]) -> Iterator[Item]:
        """The root of each row of a page. A block is its start, its end and its tag, and inner ones come first.

        1. From the inside out, a block with too many leaves for a row is divided between its children.
        2. From each part's root down, items take their layers. At the last one, a subtree is flattened.
        3. A node with more children than slots is divided into siblings of the same tag.
        """
        done: list[Item] = []
        whole = self.room - self._slack
        for start, end, tag in blocks:
            if (not done or done[-1].start < start) and end - start <= whole:  # Most blocks are one short text.
                done.append(Item(start, end, tag, (Item(start + 1, end - 1),) if end - start > 2 else ()))
                continue
            first = len(done)
            while first and done[first - 1].start > start:
                first -= 1
            children, at = [], start + 1
            for block in done[first:]:
                if at < block.start:
                    children += self._leaves(at, block.start)
                children.append(block)
                at = block.end
            done[first:] = self._parts(start, end, tag, children + self._leaves(at, end - 1))
        for part in done:
            yield from self._roots(_unwrapped(part))

    def _parts(self, start: int, end: int, tag: int, children: list[Item]) -> list[Item]:
        sizes = [child.leaves for child in children]
        if (total := sum(sizes)) <= self.max_leaves:
            return [self._block(start, end, tag, children, total)]
        groups = _even_groups(children, sizes, self.max_leaves)
        edges = pairwise([start, *(group[0].start for group in groups[1:]), end])
        return [
            self._block(*span, tag, group, sum(child.leaves for child in group))
            for span, group in zip(edges, groups, strict=True)
        ]

    def _block(self, start: int, end: int, tag: int, children: list[Item], leaves: int) -> Item:
        flattened = ceil((end - start) / (self.room - self._slack))
        return Item(start, end, tag, children, max(leaves, flattened))

    def _roots(self, part: Item) -> list[Item]:
        """One tree if the layers allow it: a root that had to be divided gets a new root above it."""
        most = max(self.max_layers - 2, 0)
        for added in range(min(len(part.children) > self.slots, most), most + 1):
            roots = self._placed(part, self.max_layers - added)
            for _ in range(added):
                roots = self._nodes(part, roots)
            if len(roots) <= 1:
                break
        return roots

    def _placed(self, item: Item, layers: int) -> list[Item]:
        """The item as siblings that take up no more than `layers`."""
        if item.tag is None:
            return [item]
        if not item.children:  # The tokenizer had nothing to say about its text.
            return []
        if layers == 1:
            return self._leaves(item.start, item.end)
        if len(item.children) == 1 and len((item := _unwrapped(item)).children) == 1:
            return [item]
        children = []
        for child in item.children:
            if child.tag is None:
                children.append(child)
            else:
                children += self._placed(child, layers - 1)
        return self._nodes(item, children)

    def _nodes(self, block: Item, children: list[Item]) -> list[Item]:
        if 0 < len(children) <= self.slots:
            return [Item(block.start, block.end, block.tag, children)]
        groups = _even_groups(children, [1] * len(children), self.slots)
        return [Item(block.start, block.end, block.tag, group) for group in groups]

    def _leaves(self, start: int, end: int) -> list[Item]:
        """A run of tokens as leaves, cut between words where one is near."""
        if end - start <= self.room:
            return [Item(start, end)] if start < end else []
        leaves = []
        while end - start > self.room:
            cuts = range(start + self.room, start + self.room - self._slack - 1, -1)
            cut = next((cut for cut in cuts if not self.continues(cut)), cuts[0])
            leaves.append(Item(start, cut))
            start = cut
        return [*leaves, Item(start, end)]

    @property
    def _slack(self) -> int:
        """The most places that a leaf gives up to end with a whole word."""
        return self.room // 4


def _unwrapped(item: Item) -> Item:
    """Dividing a page leaves new chains of single children."""
    while len(item.children) == 1 and item.children[0].tag is not None:
        item = item.children[0]
    return item


def _even_groups(items: list[Item], sizes: list[int], limit: int) -> list[list[Item]]:
    """Runs of items of about equal size. Only a single item may be bigger than `limit`."""
    groups: list[list[Item]] = []
    left, filled, goal = sum(sizes), 0, 0
    for item, size in zip(items, sizes, strict=True):
        if filled >= goal or filled + size > limit:
            groups.append([])
            left -= filled
            filled, goal = 0, ceil(left / ceil(left / limit))
        groups[-1].append(item)
        filled += size
    return groups
