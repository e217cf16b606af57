"""The answers of `vectors`: the decoded sequence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from loading_scripts.core.arrays import lists
from loading_scripts.core.config import whole_number
from padloom.predicting.answers import Answers


class DecodedAnswers(Answers):
    """A list of vectors, or a list of classes with the probability of each. `steps` fixes its length."""

    OPTIONS = ("steps",)

    @property
    def inputs(self) -> Dataset:
        return self.split.select_columns("encoder_input_ids")

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        """Each step has one more number in front, which is 1 up to its row's end."""
        steps = whole_number("steps", self.options["steps"]) if "steps" in self.options else None
        (values, lengths), self.has_classes = model.decode(**batch, steps=steps), bool(model.config.num_classes)
        real = torch.arange(values.shape[1], device=values.device) < lengths[:, None]
        return torch.cat([real[..., None], values], 2).float()

    def table(self, outputs: np.ndarray) -> pa.Table:
        real = outputs[..., 0] == 1
        values, lengths = outputs[real][:, 1:], real.sum(1)
        if self.has_classes:
            chance, best = torch.from_numpy(values).softmax(1).max(1)
            found = lists(best.numpy(), lengths), lists(chance.numpy(), lengths)
        else:
            vectors = lists(values.ravel(), np.full(len(values), values.shape[1]))
            found = lists(vectors, lengths), pa.nulls(len(lengths), pa.float32())
        rest = self.split.remove_columns([name for name in self.split.features if name == "decoder_input_ids"])
        return self.beside(rest, np.arange(len(lengths)), *found)
