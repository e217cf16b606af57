"""Runs a model's body, from ids to states, on the tokens of a plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from padloom.probing.private_api import uses_flash
from padloom.probing.separation import flash_bounds
from padloom.unpadding.batch import Batch
from padloom.unpadding.plan import Call, Plan
from padloom.unpadding.private_api import parameters_of, stock_class, view_with_attention
from padloom.unpadding.verdict import Verdict


@dataclass
class Body:
    module: Any
    verdict: Verdict

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """The stock way from arguments to an output. A model that is its own body has had its hooks run already."""
        if self.verdict.body:
            return self.module(*args, **kwargs)
        return stock_class(type(self.module)).forward(self.module, *args, **kwargs)

    @property
    def for_trees(self) -> "Body":
        attention = self.verdict.tree_attention
        return Body(view_with_attention(self.module, attention), self.verdict) if attention else self

    def unpadded(self, arguments: dict[str, Any], batch: Batch, plan: Plan, wanted: np.ndarray | None = None) -> Any:
        """The stock output with zeros at the padding or, given `wanted` places, their states as one row."""
        positions = batch.positions(getattr(self.verdict.ways[batch.situation], plan.way))
        run = (self.for_trees if plan.way == "tree" else self).run
        outputs = [run(**self._inputs(arguments, call, positions)) for call in plan.calls]
        parts = [output.last_hidden_state.flatten(0, 1) for output in outputs]
        states = torch.cat(parts) if len(parts) > 1 else parts[0]
        if wanted is not None:
            return type(outputs[0])(last_hidden_state=picked(states, plan.slots[wanted])[None])
        states = padded(picked(states, plan.slots[batch.real.ravel()]), batch.real)
        return type(outputs[0])(last_hidden_state=states, **self.pooled(states))

    def pooled(self, states: Tensor) -> dict[str, Tensor]:
        if self.verdict.pooler == "states":
            return {"pooler_output": self.module.pooler(states)}
        if self.verdict.pooler == "first state":
            return {"pooler_output": self.module.pooler_activation(self.module.pooler(states[:, 0]))}
        return {}

    def keeping_apart(self, offsets: np.ndarray, device: torch.device) -> dict[str, Any]:
        """The arguments, beside `position_ids`, that keep the sequences of packed rows apart."""
        if self.verdict.apart_by == "position_ids":
            bounds = flash_bounds(offsets) if uses_flash(self.module) else {}
            return {name: on(device, one) if isinstance(one, np.ndarray) else one for name, one in bounds.items()}
        sequences = on(device, (offsets == 0).cumsum(1))
        visible = sequences[:, None, :, None] == sequences[:, None, None, :]
        return self._masking(visible.tril() if self.verdict.causal else visible)

    def _ancestors(self, ends: np.ndarray, device: torch.device) -> dict[str, Any]:
        """A token of a tree is seen by those from itself to its last descendant."""
        columns = torch.arange(ends.shape[1], device=device)[:, None]
        return self._masking((columns < on(device, ends)[:, None, None, :]).tril())

    def _masking(self, visible: Tensor) -> dict[str, Any]:
        mask = torch.zeros_like(visible, dtype=self.module.get_input_embeddings().weight.dtype)
        return {"attention_mask": mask.masked_fill_(~visible, torch.finfo(mask.dtype).min)}

    def takes(self, name: str) -> bool:
        return name in parameters_of(self.module)

    @property
    def settings(self) -> dict[str, Any]:
        return {"use_cache": False} if self.takes("use_cache") else {}

    def _inputs(self, arguments: dict[str, Any], call: Call, positions: np.ndarray | None) -> dict[str, Any]:
        device = arguments["input_ids"].device
        places = on(device, call.places)
        names = ["input_ids", "token_type_ids"] + ["attention_mask"] * (call.offsets is call.ends is None)
        inputs = {name: arguments[name].flatten()[places] for name in names if arguments.get(name) is not None}
        if positions is not None:
            inputs["position_ids"] = on(device, positions.ravel()[call.places].astype(np.int64))
        if call.offsets is not None:
            inputs |= self.keeping_apart(call.offsets, device)
        if call.ends is not None:
            inputs |= self._ancestors(call.ends, device)
        return inputs | self.settings


def on(device: torch.device, array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def picked(values: Tensor, indices: np.ndarray) -> Tensor:
    return values.index_select(0, on(values.device, indices))


def padded(values: Tensor, real: np.ndarray) -> Tensor:
    """One value for each real token, in the shape of the batch, with zeros at the padding."""
    whole = values.new_zeros(real.size, *values.shape[1:])
    return whole.index_copy_(0, on(values.device, np.flatnonzero(real)), values).unflatten(0, real.shape)
