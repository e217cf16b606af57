"""TRL's trainers for DPO and for reward models, on the ids of `preference`."""

import copy
from collections.abc import Mapping
from typing import Any

from loading_scripts.files.given import is_hub_name
from padloom.extras import needs_extra
from padloom.predicting.rewards import DPO
from padloom.training.trainer import Guarded
from padloom.unpadding import unpad

with needs_extra("trl"):
    from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer

CHECKPOINTING = ("activation_checkpointing", "gradient_checkpointing")
"""Newer versions of `transformers` have the first name."""


class TaskDPOTrainer(Guarded, DPOTrainer):
    """A `DPOTrainer` that takes the rows as they are."""

    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return dataset


class TaskRewardTrainer(Guarded, RewardTrainer):
    """A `RewardTrainer` that checks its run, and saves a recipe."""


def dpo_trainer(model: Any, settings: Mapping[str, Any], **parts: Any) -> Any:
    """The reference is a copy of the model, as the files that it came from may lack added tokens."""
    arguments, source = DPOConfig(**_settings(settings)), model.name_or_path
    needs_copy = not hasattr(model, "peft_config") and not arguments.precompute_ref_log_probs
    vars(model).pop(DPO, None)
    reference = copy.deepcopy(model).requires_grad_(False).eval() if needs_copy else None
    trainer = unpad(TaskDPOTrainer(model, reference, arguments, **parts))
    setattr(model.config, DPO, {"beta": arguments.beta, "reference": source if is_hub_name(source) else None})
    vars(model)[DPO] = trainer.ref_model or source
    return trainer


def reward_trainer(model: Any, settings: Mapping[str, Any], **parts: Any) -> Any:
    return unpad(TaskRewardTrainer(model, RewardConfig(**_settings(settings)), **parts))


def _settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The load has set the length. For the rest, TRL's defaults differ from those of all other tasks."""
    if given.get("max_length") is not None:
        raise ValueError("Pass max_length to load_dataset instead, which reports what it truncates.")
    name = next(name for name in CHECKPOINTING if hasattr(DPOConfig, name))
    return {
        "max_length": None,
        "bf16": False,
        **({name: False} if given.keys().isdisjoint(CHECKPOINTING) else {}),
        **given,
    }
