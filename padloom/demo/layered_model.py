"""A small masked language model over layered pages. It shows how to read an `hbert` batch."""

import torch
from torch import Tensor, nn

from padloom.demo import GAIN


class LayeredModel(nn.Module):
    """Encodes the leaves, then each layer of nodes from the deepest up, with the children in their slots."""

    def __init__(self, vocab_size: int, width: int = 128, max_length: int = 512) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, width)
        self.types = nn.Embedding(3, width)
        self.places = nn.Embedding(max_length, width)
        self.leaf_encoder = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.node_encoder = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.head = nn.Linear(width, vocab_size)
        nn.init.zeros_(self.head.weight)

    def forward(
        self,
        token_input_ids: Tensor,
        attention_mask: Tensor,
        inputs_type_idx: Tensor,
        token_labels: Tensor,
        node_input_ids: Tensor,
        node_labels: Tensor,
        waiting_mask: Tensor,
        token_layer_index: Tensor,
        node_layer_index: Tensor,
        seq_num: Tensor,
        node_num: Tensor,
        position: Tensor,
    ) -> dict[str, Tensor]:
        # 1. Encode the real leaves (depth 0 is padding). A leaf's vector is its state at [CLS].
        real, length = token_layer_index > 0, int(attention_mask.sum(-1).max())
        ids, types, mask, labels = (
            tensor[:, :, :length][real] for tensor in (token_input_ids, inputs_type_idx, attention_mask, token_labels)
        )
        embedded = self.tokens(ids) + self.types(types) + self.places.weight[:length]
        leaf_states = self.leaf_encoder(embedded, src_key_padding_mask=mask == 0)
        states, targets = [leaf_states[labels != -100]], [labels[labels != -100]]

        children = leaf_states.new_zeros(0, leaf_states.shape[-1])
        for layer in reversed(range(seq_num.shape[1])):
            # 2. The items of the layer below, page by page in document order, fill this layer's slots.
            here = node_layer_index == layer + 1
            slots, labels = waiting_mask[here].bool(), node_labels[here]
            node_states = self.tokens(node_input_ids[here]).masked_scatter(slots[..., None], children)
            if here.any():
                unused = ~slots & (torch.arange(slots.shape[1], device=slots.device) >= 2)
                embedded = node_states + self.places.weight[: slots.shape[1]]
                node_states = self.node_encoder(embedded, src_key_padding_mask=unused)
            states.append(node_states[labels != -100])
            targets.append(labels[labels != -100])

            # 3. In each page, concat(nodes, leaves)[position] is this layer in document order.
            nodes = node_states[:, 0].split(node_num[:, layer].tolist())
            leaves = leaf_states[token_layer_index[real] == layer + 1, 0].split(seq_num[:, layer].tolist())
            pages = [torch.cat(items) for items in zip(nodes, leaves, strict=True)]
            children = torch.cat(
                [page[order[: len(page)]] for page, order in zip(pages, position[:, layer], strict=True)]
            )

        logits = self.head(GAIN * torch.cat(states))
        return {"loss": nn.functional.cross_entropy(logits, torch.cat(targets))}
