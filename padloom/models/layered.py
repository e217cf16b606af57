"""`HBertModel`: a text encoder for the leaves, and small transformers that pass states up and down a page's tree."""

import copy
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoModel, PreTrainedModel
from transformers.utils import ModelOutput

from loading_scripts.core.arrays import IGNORE
from loading_scripts.pages.layout import LAYOUT_COLUMNS
from loading_scripts.pages.rows import FIRST_SLOT
from loading_scripts.pages.tags import PageIds, add_html_tags
from loading_scripts.tokens.tokenizers import TokenizerSpec, load_tokenizer
from padloom.models.config import HBertConfig
from padloom.models.layout import Dense, LayoutPass, WeightedSums
from padloom.models.trees import Trees
from padloom.unpadding.subclass import real_states

LENGTH_CLASSES = 16
TREE_KEYS = ("waiting_mask", "token_layer_index", "node_layer_index", "seq_num", "node_num", "position")


@dataclass
class HBertOutput(ModelOutput):
    """Padding is 0."""

    leaf_states: Tensor | None = None
    """(B, T, H). Each has seen its ancestors and its neighbours."""
    node_states: Tensor | None = None
    """(B, N, H)"""
    pooler_output: Tensor | None = None
    """(B, H): the mean of the root's state and of its leaves' mean."""


class States(NamedTuple):
    """Those of a batch's real tokens, nodes and leaves, with no padding."""

    trees: Trees
    tokens: Tensor
    token_leaves: Tensor
    """The leaf that each token is in."""
    places: Tensor
    """(nodes, K, H)"""
    nodes: Tensor
    leaves: Tensor


class EmbeddingsAlone(nn.Module):
    """The leaf encoder of a light model."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.table = nn.Embedding(config.vocab_size, getattr(config, "embedding_size", config.hidden_size))

    def get_input_embeddings(self) -> nn.Embedding:
        return self.table

    def set_input_embeddings(self, table: nn.Embedding) -> None:
        self.table = table


class HBertPreTrainedModel(PreTrainedModel):
    config_class = HBertConfig
    base_model_prefix = "hbert"
    main_input_name = "token_input_ids"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _supports_sdpa = True

    @classmethod
    def from_encoder(
        cls, encoder: str | os.PathLike[str] | PreTrainedModel, tokenizer: TokenizerSpec, **config: Any
    ) -> Self:
        """A new model whose leaf encoder starts from a BERT-like one, with room for the HTML tags.

        Args:
            encoder: Its name or folder, or the model, which stays as it is.
            tokenizer: The one that made the rows, such as `padloom.tokenizer_of(ds)`.
            **config: For `HBertConfig`, such as `padloom.label_options(ds)`.
        """
        loaded = load_tokenizer(tokenizer)
        PageIds.of(loaded if loaded is tokenizer else add_html_tags(loaded))
        source: Any = encoder.base_model if isinstance(encoder, PreTrainedModel) else AutoModel.from_pretrained(encoder)
        model = cls(HBertConfig(copy.deepcopy(source.config), **config))
        own = model.leaf_encoder
        weights = (
            source.get_input_embeddings().state_dict(prefix="table.") if model.config.light else source.state_dict()
        )
        own.load_state_dict({name: weights[name] for name in own.state_dict()})
        if len(loaded) > own.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(len(loaded), mean_resizing=False)
        return model

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Dense):
            nn.init.normal_(module.weight, std=module.in_features**-0.5)
            nn.init.zeros_(module.bias)
        else:
            super()._init_weights(module)

    @property
    def leaf_encoder(self) -> Any:
        return self.base_model.encoder

    def get_input_embeddings(self) -> nn.Embedding:
        return self.leaf_encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.leaf_encoder.set_input_embeddings(value)


class HBertModel(HBertPreTrainedModel):
    """Gives `leaf_states` (B, T, H), `node_states` (B, N, H) and `pooler_output` (B, H) for a batch of `HBertCollator`.

    The leaves go through the text encoder without their padding. Nodes are encoded from the deepest layer up, and then
    context flows back down, so that a leaf knows whether it lies in `nav` or in `article`. If the batch has masks for
    pre-training, they are undone first.
    """

    def __init__(self, config: HBertConfig) -> None:
        super().__init__(config)
        text = config.text_config
        if config.light:
            self.encoder: Any = EmbeddingsAlone(text)
        else:
            self._add_layers(config, text)
        if config.layout:
            width = self.encoder.table.embedding_dim if config.light else text.hidden_size
            self.layout = LayoutPass(width, config.layout_size, config.node_dropout)
            self.from_layout = nn.Identity() if config.light else nn.Linear(config.layout_size, width)
        self.post_init()

    def _add_layers(self, config: HBertConfig, text: Any) -> None:
        kind: Any = MODEL_MAPPING[type(text)]
        options = {"add_pooling_layer": False} if "add_pooling_layer" in inspect.signature(kind).parameters else {}
        self.encoder = AutoModel.from_config(text, **options, dtype=None)
        width = text.hidden_size
        self.tags = nn.Sequential(nn.Linear(self.get_input_embeddings().weight.shape[1], width), nn.LayerNorm(width))
        self.lengths, self.places = nn.Embedding(LENGTH_CLASSES, width), nn.Embedding(config.max_node_len, width)
        self.up, self.down = (
            nn.ModuleList(
                nn.TransformerEncoderLayer(
                    width,
                    text.num_attention_heads,
                    2 * width,
                    config.node_dropout,
                    "gelu",
                    batch_first=True,
                    norm_first=True,
                )
                for _ in range(config.num_node_layers)
            )
            for _ in range(2)
        )
        self.leaf_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(
        self,
        token_input_ids: Tensor,
        attention_mask: Tensor,
        inputs_type_idx: Tensor,
        node_input_ids: Tensor,
        waiting_mask: Tensor,
        token_layer_index: Tensor,
        node_layer_index: Tensor,
        seq_num: Tensor,
        node_num: Tensor,
        position: Tensor,
        leaf_layout: Tensor | None = None,
        node_layout: Tensor | None = None,
        leaf_names: Tensor | None = None,
        node_names: Tensor | None = None,
        **others: Any,
    ) -> HBertOutput:
        states = self.states(unmasked(locals() | others))
        trees = states.trees
        return HBertOutput(padded(states.leaves, trees.is_leaf), padded(states.nodes, trees.is_node), pooled(states))

    def states(self, batch: Mapping[str, Tensor]) -> States:
        trees = Trees.of(*(batch[key] for key in TREE_KEYS))
        if not self.config.layout:
            return self._through_layers(batch, trees)
        if any(batch.get(name) is None for name in LAYOUT_COLUMNS):
            raise ValueError("This model reads a page's layout. Load the pages with layout=True.")
        if self.config.light:
            is_text = ((batch["attention_mask"] > 0) & (batch["inputs_type_idx"] == 0))[trees.is_leaf][:, 1:]
            ids, owners = batch["token_input_ids"][trees.is_leaf][:, 1:][is_text], is_text.nonzero()[:, 0]
            texts = WeightedSums.of(owners, ids, torch.ones_like(ids).float(), len(is_text))(
                self.encoder.table.weight.detach()
            )
            nodes, leaves = self.layout(texts, trees, batch)
            return States(trees, leaves[:0], owners[:0], nodes[:, None], nodes, leaves)
        states = self._through_layers(batch, trees)
        nodes, leaves = map(self.from_layout, self.layout(states.leaves, trees, batch))
        return states._replace(
            places=states.places + nodes[:, None], nodes=states.nodes + nodes, leaves=states.leaves + leaves
        )

    def _through_layers(self, batch: Mapping[str, Tensor], trees: Trees) -> States:
        if (width := trees.slots.shape[1]) > self.config.max_node_len:
            raise ValueError(f"The nodes have a length of {width}. Make the model with max_node_len={width}.")

        # 1. A leaf is the mean of its tokens, and knows its length.
        mask = batch["attention_mask"][trees.is_leaf]
        lengths = mask.sum(1)
        longest = int(lengths.max())
        tokens = real_states(self.encoder, batch["token_input_ids"][:, :, :longest][trees.is_leaf], mask[:, :longest])
        owners = torch.repeat_interleave(lengths)
        length_classes = (2 * lengths.clamp(min=1).log2()).long().clamp(max=LENGTH_CLASSES - 1)
        leaves = self.leaf_norm(mean_by(tokens, owners, len(lengths)) + self.lengths(length_classes))

        # 2. From the deepest layer up, a node reads its tag and its children.
        places = self.tags(self.get_input_embeddings()(batch["node_input_ids"][trees.is_node])).to(leaves.dtype)
        unused = ~trees.slots & (torch.arange(width, device=places.device) >= FIRST_SLOT)
        items, read = torch.cat([torch.zeros_like(places[:, 0]), leaves]), []
        for nodes in reversed(trees.layers):
            filled = torch.where(trees.slots[nodes, :, None], items[trees.children[nodes]], places[nodes])
            read.append(_encoded(self.up, filled + self.places.weight[:width], unused[nodes]))
            items = items.index_copy(0, nodes, self.norm(read[-1][:, 0]).to(items.dtype))

        # 3. From the top down, it reads them again beside its own context, and hands each child one.
        context = torch.zeros_like(items)
        for nodes in trees.layers:
            own, slots = read.pop(), trees.slots[nodes]
            own = torch.cat([own[:, :1] + context[nodes, None], own[:, 1:]], 1)
            own = self.norm(_encoded(self.down, own, unused[nodes])).to(items.dtype)
            context = context.index_copy(0, trees.children[nodes][slots], own[slots])
            places = places.index_copy(0, nodes, own)
        return States(trees, tokens, owners, places, places[:, 0], self.norm(leaves + context[len(places) :]))


def _encoded(layers: nn.ModuleList, states: Tensor, unused: Tensor) -> Tensor:
    for layer in layers:
        states = layer(states, src_key_padding_mask=unused)
    return states


def unmasked(batch: dict[str, Any]) -> dict[str, Any]:
    """The batch with the ids that its masks hide."""
    for part in ("token", "node"):
        if (labels := batch.get(f"{part}_labels")) is not None:
            batch[f"{part}_input_ids"] = torch.where(labels == IGNORE, batch[f"{part}_input_ids"], labels)
    return batch


def pooled(states: States) -> Tensor:
    trees, items = states.trees, torch.cat([states.nodes, states.leaves])
    roots = mean_by(items[trees.is_root], trees.pages[trees.is_root], len(trees.is_leaf))
    return (roots + mean_by(states.leaves, trees.pages[len(states.nodes) :], len(trees.is_leaf))) / 2


def mean_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    sums = values.new_zeros(count, values.shape[1]).index_add(0, groups, values)
    return sums / groups.bincount(minlength=count).clamp(min=1)[:, None]


def padded(values: Tensor, is_real: Tensor) -> Tensor:
    return values.new_zeros(*is_real.shape, values.shape[1]).index_put((is_real,), values)
