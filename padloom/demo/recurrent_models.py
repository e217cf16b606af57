"""Small recurrent models. They show how to read the batches of lanes and of `vectors`."""

import torch
from torch import Tensor, nn

from padloom.demo import GAIN


class StatefulModel(nn.Module):
    """A language model whose LSTM goes on, in each lane, from where the batch before left off."""

    def __init__(self, vocab_size: int, width: int = 128) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, width)
        self.cell = nn.LSTMCell(width, width)
        self.head = nn.Linear(width, vocab_size)
        nn.init.zeros_(self.head.weight)
        self.state: Tensor | None = None

    def forward(
        self, input_ids: Tensor, labels: Tensor, reset_mask: Tensor, attention_mask: Tensor
    ) -> dict[str, Tensor]:
        # The last token is only a target: the next row starts with it. The mask is in the labels already.
        inputs = self.tokens(input_ids[:, :-1])
        state = inputs.new_zeros(2, len(inputs), inputs.shape[2]) if self.state is None else self.state
        outputs = []
        for place in range(inputs.shape[1]):
            state = state * (1 - reset_mask[:, place, None])
            state = torch.stack(self.cell(inputs[:, place], (state[0], state[1])))
            outputs.append(state[0])
        self.state = state.detach()
        logits = self.head(GAIN * torch.stack(outputs, dim=1))
        return {"loss": nn.functional.cross_entropy(logits.transpose(1, 2), labels[:, 1:])}


class VectorModel(nn.Module):
    """A GRU encoder and decoder that predicts each output vector, or its class."""

    def __init__(self, input_width: int, output_width: int, num_classes: int | None, width: int = 128) -> None:
        super().__init__()
        self.encoder = nn.GRU(input_width, width, batch_first=True)
        self.decoder = nn.GRU(output_width, width, batch_first=True)
        self.start = nn.Parameter(torch.zeros(1, 1, output_width))
        self.head = nn.Linear(width, num_classes or output_width)
        nn.init.zeros_(self.head.weight)

    def forward(
        self,
        encoder_input_ids: Tensor,
        encoder_attention_mask: Tensor,
        decoder_input_ids: Tensor,
        decoder_attention_mask: Tensor,
        decoder_outputs: Tensor,
        labels: Tensor,
    ) -> dict[str, Tensor]:
        rows = len(labels)
        summary = self.encoder(encoder_input_ids)[0][torch.arange(rows), encoder_attention_mask.sum(1) - 1]
        # With a start vector in front, the decoder's steps line up with `labels` and `decoder_outputs`.
        steps = torch.cat([self.start.expand(rows, -1, -1), decoder_input_ids], dim=1)
        real = nn.functional.pad(decoder_attention_mask, (1, 0), value=1).bool()
        predicted = self.head(GAIN * self.decoder(steps, summary[None])[0][real])
        if labels.is_floating_point():
            return {"loss": nn.functional.mse_loss(predicted, decoder_outputs[real])}
        return {"loss": nn.functional.cross_entropy(predicted, labels[real])}
