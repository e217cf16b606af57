"""Wraps a model for LoRA, so that all that is new in it still trains."""

import copy
from typing import Any

from transformers.pytorch_utils import Conv1D

from loading_scripts.tokens.checkpoints import saved_config, saved_tokenizer
from padloom.extras import needs_extra
from padloom.tasks.task import Task


def with_adapter(model: Any, lora: Any, task: Task, tokenizer: Any, rows_before: int, *, has_head: bool) -> Any:
    """`lora` is `True` or a PEFT config. `rows_before` are those that the embedding had."""
    with needs_extra("lora"):
        from peft import LoraConfig, get_peft_model

    if model.config.model_type.startswith("padloom-"):
        raise ValueError("padloom's own models do not support adapters. Leave out lora.")
    is_transposed = any(isinstance(layer, Conv1D) for layer in model.modules())
    default = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", fan_in_fan_out=is_transposed)
    config = default if lora is True else copy.deepcopy(lora)
    if config.task_type in (None, "QUESTION_ANS"):  # PEFT's model for that one drops the token types.
        config.task_type = task.PEFT_TYPE
    saved = list(getattr(config, "modules_to_save", None) or ())
    if has_head:  # A pooler may be as new as the head, and would be lost with the base model.
        parts = [name for name, _ in model.named_children() if name != model.base_model_prefix]
        poolers = ["pooler"] if getattr(model.base_model, "pooler", None) is not None else []
        config.modules_to_save = list(dict.fromkeys([*saved, *(p for p in parts if _has_weights(model, p)), *poolers]))
    own = saved_tokenizer(model)
    trained = min(len(own) if own else saved_config(model).get("vocab_size") or rows_before, rows_before)
    if (new := list(range(trained, len(tokenizer)))) and not getattr(config, "trainable_token_indices", True):
        inputs, outputs = model.get_input_embeddings(), model.get_output_embeddings()
        layers = [inputs] if outputs is None or outputs.weight is inputs.weight else [inputs, outputs]
        paths = [path for path, layer in model.named_modules() if any(layer is own for own in layers)]
        config.trainable_token_indices = {path: new for path in paths if not path.endswith(tuple(saved))} or None
    return get_peft_model(model, config)


def _has_weights(model: Any, name: str) -> bool:
    return any(True for _ in model.get_submodule(name).parameters())
