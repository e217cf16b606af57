"""A recurrent encoder and decoder for the sequences of `vectors`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig, PreTrainedModel

from padloom.models.heads import HeadOutput


class VectorConfig(PreTrainedConfig):
    """The configuration of `VectorModel`.

    Args:
        input_mean: That of each number of the input vectors, which the model takes off. It also gives their width.
        input_scale: What it divides them by then.
        output_mean: The same for the output vectors.
        output_scale: The same for the output vectors.
        num_classes: If each output step has a class.
        max_steps: The longest sequence that it decodes.
        hidden_size: The width of both GRUs.
    """

    model_type = "padloom-vectors"

    def __init__(
        self,
        input_mean: Sequence[float] = (0,),
        input_scale: Sequence[float] = (1,),
        output_mean: Sequence[float] = (0,),
        output_scale: Sequence[float] = (1,),
        num_classes: int | None = None,
        max_steps: int = 100,
        hidden_size: int = 128,
        **kwargs: Any,
    ) -> None:
        self.input_mean, self.input_scale = list(input_mean), list(input_scale)
        self.output_mean, self.output_scale = list(output_mean), list(output_scale)
        self.num_classes, self.max_steps, self.hidden_size = num_classes, max_steps, hidden_size
        super().__init__(**kwargs)


class VectorModel(PreTrainedModel):
    """At each step, it predicts the output vector, any class, and whether the sequence ends there.

    The loss is that of a decoder that is given the true vector of the step before. In evaluation, the `logits` are the
    vectors, or the classes' logits, that it decodes from the input alone.
    """

    config_class = VectorConfig
    main_input_name = "encoder_input_ids"

    def __init__(self, config: VectorConfig) -> None:
        super().__init__(config)
        self.sizes = [len(config.output_mean), config.num_classes or 0, 1]
        self.encoder = nn.GRU(len(config.input_mean), config.hidden_size, batch_first=True)
        self.decoder = nn.GRU(self.sizes[0] + config.hidden_size, config.hidden_size, batch_first=True)
        self.head = nn.Linear(config.hidden_size, sum(self.sizes))
        self.post_init()

    def _init_weights(self, module: Any) -> None:
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()

    def forward(
        self,
        encoder_input_ids: Tensor,
        encoder_attention_mask: Tensor,
        decoder_input_ids: Tensor,
        decoder_attention_mask: Tensor,
        decoder_outputs: Tensor,
        labels: Tensor,
    ) -> HeadOutput:
        summary = self._summary(encoder_input_ids, encoder_attention_mask)
        # With a vector of zeros in front, the decoder's steps line up with `labels` and `decoder_outputs`.
        before = functional.pad(self._scaled(decoder_input_ids, "output"), (0, 0, 1, 0))
        real = functional.pad(decoder_attention_mask, (1, 0), value=1).bool()
        is_last = real & ~functional.pad(decoder_attention_mask, (0, 1)).bool()
        vectors, classes, ends = (part[real] for part in self._steps(before, summary, summary[None])[0])
        loss = functional.mse_loss(vectors, self._scaled(decoder_outputs[real], "output"))
        loss = loss + functional.binary_cross_entropy_with_logits(ends[:, 0], is_last[real].to(ends.dtype))
        loss = loss + functional.cross_entropy(classes, labels[real]) if self.config.num_classes else loss
        if self.training:
            return HeadOutput(loss)
        return HeadOutput(loss, self.decode(encoder_input_ids, encoder_attention_mask, real.shape[1])[0])

    @torch.no_grad()
    def decode(
        self, encoder_input_ids: Tensor, encoder_attention_mask: Tensor, steps: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each step's vector or classes' logits, and each row's length: `steps`, or else where the model ends it."""
        summary = self._summary(encoder_input_ids, encoder_attention_mask)
        state, vectors, outputs = summary[None], summary.new_zeros(len(summary), 1, self.sizes[0]), list[Tensor]()
        lengths, going_on = summary.new_zeros(len(summary), dtype=torch.long), summary.new_ones(len(summary))
        mean, scale = map(summary.new_tensor, (self.config.output_mean, self.config.output_scale))
        while len(outputs) < (steps or self.config.max_steps) and (going_on > 0.5).any():
            (vectors, classes, ends), state = self._steps(vectors, summary, state)
            outputs.append(classes if self.config.num_classes else vectors * scale + mean)
            lengths += going_on > 0.5
            going_on = going_on if steps else going_on * (-ends[:, 0, 0]).sigmoid()
        return torch.cat(outputs, 1), lengths

    def _summary(self, inputs: Tensor, mask: Tensor) -> Tensor:
        if inputs.shape[2] != (width := len(self.config.input_mean)):
            raise ValueError(f"The input vectors have {inputs.shape[2]} values, but the model takes {width}.")
        return self.encoder(self._scaled(inputs, "input"))[0][torch.arange(len(inputs)), mask.sum(1) - 1]

    def _steps(self, before: Tensor, summary: Tensor, state: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        inputs = torch.cat([before, summary[:, None].expand(-1, before.shape[1], -1)], 2)
        outputs, state = self.decoder(inputs, state.contiguous())
        return self.head(outputs).split(self.sizes, 2), state

    def _scaled(self, vectors: Tensor, side: str) -> Tensor:
        mean, scale = (vectors.new_tensor(getattr(self.config, f"{side}_{name}")) for name in ("mean", "scale"))
        return (vectors - mean) / scale
