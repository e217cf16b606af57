"""The reward of each side of a pair."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from scipy.special import expit
from transformers import AutoModelForCausalLM

from loading_scripts.core.arrays import IGNORE
from padloom.predicting.answers import Answers
from padloom.predicting.language import token_losses
from padloom.training.heads import fit_embeddings

DPO = "dpo"
"""In a model's config: its `beta`, and its `reference` if that is on the Hub."""


class RewardAnswers(Answers):
    """The `prediction` has a reward for `chosen` and one for `rejected`. The `score` is the first's chance to win."""

    OPTIONS: ClassVar[Sequence[str]] = ()

    def collator(self, usual: Any) -> Any:
        return replace(usual, completion_mask=False)

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        return model(**_inputs(batch)).logits.float().view(2, -1).T

    def table(self, outputs: np.ndarray) -> pa.Table:
        rewards = pa.StructArray.from_arrays(list(outputs.T.copy()), ["chosen", "rejected"])
        about = self.split.remove_columns([name for name in ("prompt_length",) if name in self.split.features])
        return self.beside(about, np.arange(len(outputs)), rewards, pa.array(expit(outputs[:, 0] - outputs[:, 1])))


class ImplicitRewardAnswers(RewardAnswers):
    """DPO's reward is beta times the logarithm of how much likelier an answer is than under the reference model."""

    OPTIONS = ("reference",)
    TOKENS = 256

    def collator(self, usual: Any) -> Any:
        self.tokenizer = usual.tokenizer
        return usual

    def run(self, model: Any, batch: Mapping[str, Any]) -> torch.Tensor:
        labels, settings = (
            batch["input_ids"].where(batch["completion_mask"] > 0, IGNORE),
            getattr(model.config, DPO, {}),
        )

        def loss_of(own: Any) -> torch.Tensor:
            return token_losses(own(**_inputs(batch), use_cache=False).logits.float(), labels, predicts_next=True)[:, 0]

        is_adapter = hasattr(model, "disable_adapter") and "reference" not in self.options
        with model.disable_adapter() if is_adapter else nullcontext():
            before = loss_of(model if is_adapter else self._reference(model, settings))
        return (settings.get("beta", 0.1) * (before - loss_of(model))).view(2, -1).T

    def _reference(self, model: Any, settings: Mapping[str, Any]) -> Any:
        """It stays with the model, which gets the records block by block."""
        if not isinstance(vars(model).get(DPO), torch.nn.Module):
            if not (source := self.options.get("reference") or vars(model).get(DPO) or settings.get("reference")):
                raise ValueError("DPO's rewards need the model that training began with. Name it with reference=.")
            reference: Any = AutoModelForCausalLM.from_pretrained(source, dtype=model.dtype, trust_remote_code=False)
            fit_embeddings(reference, self.tokenizer)
            vars(model)[DPO] = reference.to(model.device)
        return vars(model)[DPO]


def _inputs(batch: Mapping[str, Any]) -> dict[str, Any]:
    return {name: batch[name] for name in ("input_ids", "attention_mask")}
