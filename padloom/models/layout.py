"""A pass over all leaves and nodes of each row, which reads the columns of `layout=True`."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from loading_scripts.pages.layout import NAME_IDS, SIGNALS
from padloom.models.trees import Trees

ROUNDS, NEAR, DECAY, NAME_DROPOUT = 2, 8, 0.6, 0.5
"""`NEAR` is how many leaves on each side are neighbours, and `DECAY` how much less each further ancestor counts."""


class Dense(nn.Linear):
    """Its first weights fit its width."""


class WeightedSums(NamedTuple):
    """For each target, a weighted sum of the states of its sources."""

    sources: Tensor
    offsets: Tensor
    weights: Tensor

    @classmethod
    def of(cls, targets: Tensor, sources: Tensor, weights: Tensor, count: int, *, mean: bool = True) -> Self:
        order, sizes = targets.argsort(stable=True), targets.bincount(minlength=count)
        totals = weights.new_zeros(count).index_add(0, targets, weights)[targets] if mean else 1
        return cls(sources[order], sizes.cumsum(0) - sizes, (weights / totals)[order])

    def __call__(self, states: Tensor) -> Tensor:
        weights = self.weights.to(states.dtype)
        return functional.embedding_bag(self.sources, states, self.offsets, mode="sum", per_sample_weights=weights)


class LayoutPass(nn.Module):
    """In each round, a node reads the leaves below it. A leaf then reads its ancestors, its neighbours and its row."""

    def __init__(self, text_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.text = nn.Sequential(nn.LayerNorm(text_width), nn.Dropout(dropout), Dense(text_width, width))
        self.signals = nn.Sequential(Dense(len(SIGNALS), 2 * width), nn.GELU(), Dense(2 * width, width))
        self.names = nn.Embedding(NAME_IDS, width)
        self.up, self.down = (
            nn.ModuleList(
                nn.Sequential(Dense(parts * width, 2 * width), nn.GELU(), Dense(2 * width, width), nn.Dropout(dropout))
                for _ in range(ROUNDS)
            )
            for parts in (2, 9)
        )

    def forward(self, texts: Tensor, trees: Trees, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The states of the nodes and of the leaves, from those of the leaves' `texts`."""
        signals = batch["leaf_layout"][trees.is_leaf].float()
        nodes = self._own(batch["node_layout"][trees.is_node], batch["node_names"][trees.is_node])
        leaves = self._own(signals, batch["leaf_names"][trees.is_leaf]) + self.text(texts)
        rows, own = trees.pages[len(nodes) :], torch.arange(len(leaves), device=leaves.device)
        sizes = (2 * signals[:, SIGNALS.index("length")]).exp()  # About the root of the number of tokens.
        below, above, distances = trees.ancestors()
        subtrees = WeightedSums.of(above, below, sizes[below], len(nodes))
        ancestors = (
            WeightedSums.of(below, above, DECAY**distances + 1e-9, len(leaves)),
            WeightedSums.of(below, above, torch.full_like(distances, 0.2), len(leaves), mean=False),
        )
        neighbours = _neighbours(signals[:, SIGNALS.index("start")], rows, sizes)
        whole_rows = WeightedSums.of(rows, own, sizes, len(trees.is_leaf))
        for up, down in zip(self.up, self.down, strict=True):
            read = _normed(leaves)
            nodes = nodes + up(torch.cat([_normed(nodes), subtrees(read)], 1))
            context, row = _normed(nodes), whole_rows(read)[rows]
            around = [*(sums(context) for sums in ancestors), *(sums(read) for sums in neighbours)]
            leaves = leaves + down(torch.cat([read, row, read * row, *around], 1))
        return _normed(nodes), _normed(leaves)

    def _own(self, signals: Tensor, names: Tensor) -> Tensor:
        """In training some names are left out, as each site has its own."""
        owners, places = names.nonzero().T
        weights = functional.dropout(names.count_nonzero(1)[owners] ** -0.5, NAME_DROPOUT, self.training)
        named = WeightedSums.of(owners, names[owners, places], weights, len(names), mean=False)(self.names.weight)
        return self.signals((4 * signals - 2).to(named.dtype)) + named


def _normed(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[1:])


def _neighbours(starts: Tensor, rows: Tensor, sizes: Tensor) -> list[WeightedSums]:
    """For each leaf, in document order: the one before, the one after, and the `NEAR` ones on each side."""
    order = starts.argsort(stable=True)
    order, found = order[rows[order].argsort(stable=True)], []
    for reach in (1, NEAR):
        places = torch.arange(len(order), device=order.device)[:, None]
        later = places + torch.arange(1, reach + 1, device=order.device)
        firsts, seconds = (order[own[later < len(order)]] for own in (places.expand_as(later), later))
        firsts, seconds = (own[rows[firsts] == rows[seconds]] for own in (firsts, seconds))
        found += [WeightedSums.of(a, b, sizes[b], len(order)) for a, b in ((firsts, seconds), (seconds, firsts))]
    return found


class Bags(nn.Module):
    """A row's state from which tokens and names it has, wherever they stand. That tells a page's type best."""

    WIDTH, TOKEN_IDS = 16, 1 << 15

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(self.TOKEN_IDS + 2 * NAME_IDS, self.WIDTH)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        tokens = batch["token_input_ids"] * batch["attention_mask"] % self.TOKEN_IDS
        names, roots = batch["node_names"], batch["node_names"][:, :1]
        parts = _counts(tokens, self.TOKEN_IDS).log1p(), _counts(names, NAME_IDS) > 0, _counts(roots, NAME_IDS) > 0
        bags = torch.cat(
            [weight * functional.normalize(own.float()) for own, weight in zip(parts, (8, 4, 4), strict=True)], 1
        )
        return functional.dropout(bags, NAME_DROPOUT, self.training) @ self.table.weight


def _counts(ids: Tensor, size: int) -> Tensor:
    """How often each row has each id but 0."""
    rows, places = ids.flatten(1).nonzero().T
    return (rows * size + ids.flatten(1)[rows, places]).bincount(minlength=len(ids) * size).view(-1, size)
