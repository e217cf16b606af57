"""A recurrent language model for `padloom.Lanes`, and a classifier that starts from it."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput, SequenceClassifierOutput

from padloom.models.losses import mean_cross_entropy, row_loss


class StatefulConfig(PreTrainedConfig):
    """The configuration of the recurrent models for `sentiment`.

    Args:
        vocab_size: The tokenizer's number of ids.
        hidden_size: The width of the embedding and of the LSTM.
    """

    model_type = "padloom-stateful"

    def __init__(self, vocab_size: int = 257, hidden_size: int = 256, **kwargs: Any) -> None:
        self.vocab_size, self.hidden_size = vocab_size, hidden_size
        super().__init__(**kwargs)


class _Recurrent(PreTrainedModel):
    config_class = StatefulConfig

    def __init__(self, config: StatefulConfig) -> None:
        super().__init__(config)
        self.tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.lstm = nn.LSTM(config.hidden_size, config.hidden_size, batch_first=True)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.tokens

    def set_input_embeddings(self, value: Any) -> None:
        self.tokens = value

    def _init_weights(self, module: Any) -> None:
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()


class StatefulModel(_Recurrent):
    """A language model whose LSTM goes on, in each lane, from where the batch before left off.

    A batch without `reset_mask` is made of whole texts, which each start afresh. The `logits` at a place predict the
    next token, and those at the last place are 0.
    """

    def __init__(self, config: StatefulConfig) -> None:
        super().__init__(config)
        self.next_token = nn.Linear(config.hidden_size, config.vocab_size)
        self.state: Tensor | None = None
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None, reset_mask: Tensor | None = None
    ) -> CausalLMOutput:
        # The last token is only a target: the lane's next row starts with it.
        inputs = self.tokens(input_ids[:, :-1])
        state, resets = inputs.new_zeros(2, 1, len(inputs), inputs.shape[2]), torch.zeros_like(input_ids)
        if reset_mask is not None:
            state, resets = (
                self.state if self.state is not None and self.state.shape == state.shape else state,
                reset_mask,
            )
        outputs = [inputs[:, :0]]
        for start, end in pairwise(sorted({0, *resets.any(0).nonzero().flatten().tolist(), inputs.shape[1]})):
            output, states = self.lstm(inputs[:, start:end], tuple(state * (1 - resets[:, start, None])))
            outputs.append(output)
            state = torch.stack(states)
        if reset_mask is not None:
            self.state = state.detach()
        logits = self.next_token(torch.cat(outputs, 1))
        loss: Any = None if labels is None else mean_cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten())
        return CausalLMOutput(loss, functional.pad(logits, (0, 0, 0, 1)))


class StatefulForSequenceClassification(_Recurrent):
    """Classifies a text by the mean and the largest of its states. It loads the folder of a `StatefulModel`."""

    def __init__(self, config: StatefulConfig) -> None:
        super().__init__(config)
        self.num_labels = len(config.id2label or ())
        self.classifier = nn.Linear(2 * config.hidden_size, self.num_labels)
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> SequenceClassifierOutput:
        # With one more place, a batch of empty texts has a width.
        real = functional.pad(attention_mask, (0, 1))[..., None].bool()
        states, _ = self.lstm(self.tokens(functional.pad(input_ids, (0, 1))))
        mean = (states * real).sum(1) / real.sum(1).clamp(min=1)
        logits = self.classifier(torch.cat([mean, states.masked_fill(~real, -1).amax(1)], 1))
        loss: Any = None if labels is None else row_loss(logits, labels, self.config.problem_type)
        return SequenceClassifierOutput(loss, logits)
