"""The trees of a batch of pages, as indices. An *item* is one of the batch's real nodes or, after all those, leaves."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Trees:
    is_node: Tensor
    """(B, N): whether a node is real."""
    is_leaf: Tensor
    """(B, T): the same for leaves."""
    slots: Tensor
    """(nodes, K): whether a place holds a child."""
    children: Tensor
    """(nodes, K): the item in each slot, and 0 elsewhere."""
    layers: list[Tensor]
    """The nodes of each layer that has any, from the top."""
    is_root: Tensor
    """(items,)"""
    pages: Tensor
    """(items,): the row that each is in."""

    @classmethod
    def of(
        cls,
        waiting_mask: Tensor,
        token_layer_index: Tensor,
        node_layer_index: Tensor,
        seq_num: Tensor,
        node_num: Tensor,
        position: Tensor,
    ) -> "Trees":
        is_node, is_leaf = node_layer_index > 0, token_layer_index > 0
        depths, slots = node_layer_index[is_node], waiting_mask[is_node].bool()

        # In a layer, concat(nodes, leaves)[position] is document order.
        first_nodes, first_leaves = ((n.flatten().cumsum(0).view_as(n) - n)[..., None] for n in (node_num, seq_num))
        among_leaves = position - node_num[..., None]
        items = torch.where(among_leaves < 0, first_nodes + position, len(depths) + first_leaves + among_leaves)
        is_item = torch.arange(position.shape[2], device=position.device) < (node_num + seq_num)[..., None]

        # In that order, the items below the first layer fill the slots of the nodes, which are listed layer by layer.
        children = torch.zeros_like(slots, dtype=torch.int64).masked_scatter(slots, items[:, 1:][is_item[:, 1:]])
        layers = depths.argsort(stable=True).split(node_num.sum(0).tolist())
        is_root = torch.cat([depths, token_layer_index[is_leaf]]) == 1
        pages = torch.cat([is_node.nonzero()[:, 0], is_leaf.nonzero()[:, 0]])
        return cls(is_node, is_leaf, slots, children, [nodes for nodes in layers if len(nodes)], is_root, pages)

    def ancestors(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each pair of a leaf and a node above it: the leaf among the leaves, the node, and the nodes between."""
        parents = torch.full_like(self.pages, -1).index_put((self.children[self.slots],), self.slots.nonzero()[:, 0])
        nodes = parents[len(self.slots) :]
        leaves, found = torch.arange(len(nodes), device=nodes.device), []
        for distance in range(len(self.layers) + 1):
            leaves, nodes = leaves[nodes >= 0], nodes[nodes >= 0]
            found.append((leaves, nodes, torch.full_like(nodes, distance, dtype=torch.float32)))
            nodes = parents[nodes]
        leaves, nodes, distances = (torch.cat(own) for own in zip(*found, strict=True))
        return leaves, nodes, distances
