"""The page model with a head. Each `forward` names all columns that it needs, as `Trainer` drops the others."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from loading_scripts.core.arrays import IGNORE
from loading_scripts.tokens.checkpoints import output_names
from padloom.models.config import HBertConfig
from padloom.models.layered import HBertModel, HBertPreTrainedModel, padded, pooled, unmasked
from padloom.models.layout import Bags
from padloom.models.losses import extraction_loss, mean_cross_entropy, row_loss


@dataclass
class HeadOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None


class HBertForPreTraining(HBertPreTrainedModel):
    """Predicts the masked words and tags. Its `logits` are those of the targets alone, with the words first."""

    def __init__(self, config: HBertConfig) -> None:
        super().__init__(config)
        if config.light:
            raise ValueError("A light model has no layers to pre-train. Start from a BERT-like model.")
        self.hbert = HBertModel(config)
        width = self.get_input_embeddings().weight.shape[1]
        self.transform = nn.Sequential(nn.Linear(config.text_config.hidden_size, width), nn.GELU(), nn.LayerNorm(width))
        self.post_init()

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
        token_labels: Tensor,
        node_labels: Tensor,
        leaf_layout: Tensor | None = None,
        node_layout: Tensor | None = None,
        leaf_names: Tensor | None = None,
        node_names: Tensor | None = None,
        **others: Any,
    ) -> HeadOutput:
        states = self.hbert.states(locals())
        words, tags = token_labels[attention_mask.bool()], node_labels[states.trees.is_node]
        is_word, is_tag = words != IGNORE, tags != IGNORE
        in_leaves = states.tokens[is_word] + states.leaves[states.token_leaves[is_word]]
        hidden = self.transform(torch.cat([in_leaves, states.places[is_tag]]))
        logits = functional.linear(hidden, self.get_input_embeddings().weight)
        return HeadOutput(mean_cross_entropy(logits, torch.cat([words[is_word], tags[is_tag]])), logits)


class _Classifier(HBertPreTrainedModel):
    READS_BAGS = False

    def __init__(self, config: HBertConfig) -> None:
        super().__init__(config)
        self.hbert, self.num_labels = HBertModel(config), len(config.id2label or ())
        self.bags = Bags() if self.READS_BAGS and config.light else None
        width = config.state_size + (Bags.WIDTH if self.bags else 0)
        self.classifier = nn.Sequential(nn.Dropout(config.node_dropout), nn.Linear(width, self.num_labels))
        self.post_init()


class HBertForPageClassification(_Classifier):
    """Gives `logits` (B, classes). `labels` are classes, several labels or numbers, as `problem_type` says."""

    READS_BAGS = True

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
        labels: Tensor | None = None,
        leaf_layout: Tensor | None = None,
        node_layout: Tensor | None = None,
        leaf_names: Tensor | None = None,
        node_names: Tensor | None = None,
        **others: Any,
    ) -> HeadOutput:
        batch = unmasked(locals() | others)
        state = pooled(self.hbert.states(batch))
        logits = self.classifier(torch.cat([state, self.bags(batch)], 1) if self.bags else state)
        return HeadOutput(None if labels is None else row_loss(logits, labels, self.config.problem_type), logits)


class HBertForLeafClassification(_Classifier):
    """Gives `logits` (B, T, classes). `leaf_labels` hold a class for each leaf, or -100.

    With a layout, each row counts the same in the loss, which also rewards the F1 of all classes but the first.
    """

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
        leaf_labels: Tensor | None = None,
        leaf_layout: Tensor | None = None,
        node_layout: Tensor | None = None,
        leaf_names: Tensor | None = None,
        node_names: Tensor | None = None,
        **others: Any,
    ) -> HeadOutput:
        states = self.hbert.states(unmasked(locals() | others))
        is_leaf, loss = states.trees.is_leaf, None
        logits = self._competing(padded(self.classifier(states.leaves), is_leaf), is_leaf[..., None])
        if leaf_labels is not None and self.loss_is_by_row:
            loss = extraction_loss(logits, leaf_labels, attention_mask.sum(2) - 1)
        elif leaf_labels is not None:
            loss = mean_cross_entropy(logits[is_leaf], leaf_labels[is_leaf])
        return HeadOutput(loss, logits)

    def _competing(self, logits: Tensor, is_leaf: Tensor) -> Tensor:
        """A row's leaves share the odds for a rare class, so that the best few get it, or none."""
        if not (rare := self.config.rare_classes):
            return logits
        counts = torch.tensor([rare.get(name, 0) for name in output_names(self.config)]).to(logits.device)
        odds = logits.float() - logits[..., :1]
        totals = odds.masked_fill(~is_leaf, -torch.inf).logsumexp(1, keepdim=True) - (4 * counts).clamp(min=1).log()
        return (odds - functional.softplus(totals) * (counts > 0)) * is_leaf

    @property
    def loss_is_by_row(self) -> bool:
        return self.config.layout
