"""The tasks of `preference`. TRL trains them."""

from typing import Any, ClassVar

import numpy as np
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from collators import PreferenceCollator
from padloom.predicting.language import stop_ids
from padloom.predicting.rewards import DPO, ImplicitRewardAnswers, RewardAnswers
from padloom.tasks.classes import CLASSES
from padloom.tasks.language import CAUSAL
from padloom.tasks.task import Task


class _OnPairs(Task):
    WITHOUT_LABELS: ClassVar = {"max_length": "auto", "overflow": "error"}

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        return {"remove_unused_columns": False}  # No model names the columns that the collator reads.

    def scored(self, predictions: Any) -> dict[str, float]:
        rewards = predictions.with_format("arrow")["prediction"].combine_chunks()
        margins = rewards.field("chosen").to_numpy() - rewards.field("rejected").to_numpy()
        return {"loss": float(np.logaddexp(0, -margins).mean()), "accuracy": float(np.mean(margins > 0))}


class Preferring(_OnPairs):
    PEFT_TYPE, OTHER_FORMAT, IN_CONFIG = "CAUSAL_LM", "chat", (DPO,)
    MAKE_TRAINER = "padloom.training.pairs:dpo_trainer"

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        model.generation_config.eos_token_id = stop_ids(model, tokenizer)
        return super().adapt(model, rows, tokenizer)


class Rewarding(_OnPairs):
    PEFT_TYPE = "SEQ_CLS"
    MAKE_TRAINER = "padloom.training.pairs:reward_trainer"

    def head(self, rows: Any) -> dict[str, Any]:
        return {"num_labels": 1, "id2label": {0: "reward"}, "label2id": {"reward": 0}, "problem_type": "regression"}

    def collator(self, rows: Any, tokenizer: Any, *, repeatable: bool, model: Any = None) -> Any:
        return PreferenceCollator(tokenizer, completion_mask=False)


PREFERENCE = (
    Preferring(
        "dpo",
        AutoModelForCausalLM,
        answers=ImplicitRewardAnswers,
        learning_rate=1e-6,
        lora_rate=1e-5,
        architectures=CAUSAL.architectures,
    ),
    Rewarding(
        "reward",
        AutoModelForSequenceClassification,
        answers=RewardAnswers,
        learning_rate=2e-5,
        architectures=CLASSES.architectures,
    ),
)
