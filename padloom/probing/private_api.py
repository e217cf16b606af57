"""All that the trials use of other libraries' private API."""

from typing import Any

from torch import Tensor, nn


def uses_flash(model: Any) -> bool:
    return "flash" in str(getattr(getattr(model, "config", None), "_attn_implementation", ""))


def is_under_autocast(model: nn.Module) -> bool:
    """Whether Accelerate has wrapped the model's `forward` for mixed precision."""
    return hasattr(model, "_original_forward")


def buffer_slots(module: nn.Module) -> dict[str, Any]:
    """The dict that holds a module's own buffers, those that are `None` too."""
    return module._buffers


def weights_of(model: nn.Module) -> list[Tensor]:
    """Its parameters. A replica of `DataParallel` has none, and keeps its copies of them apart."""
    copies = (weight for module in model.modules() for weight in getattr(module, "_former_parameters", {}).values())
    return [*model.parameters(), *copies]
