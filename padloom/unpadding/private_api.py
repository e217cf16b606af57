"""Ways into a stock model. All that this package uses of other libraries' private attributes is here."""

import copy
import inspect
from functools import cache
from typing import Any

import torch
from torch import nn


def stock_class(kind: type) -> Any:
    """The class that a model had before `unpad`."""
    return getattr(kind, "stock_class", kind)


def parameters_of(model: Any) -> tuple[str, ...]:
    return _parameters(stock_class(type(model)).forward)


@cache
def _parameters(forward: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(forward).parameters)[1:]


def by_name(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(parameters_of(model), args, strict=False)) | kwargs


def view_with(module: nn.Module, path: str, replacement: Any) -> Any:
    """A module that shares everything with this one, but has `replacement` at `path`.

    The original is never changed, so threads and an interrupted call leave no trace in it.
    """
    name, _, rest = path.partition(".")
    child = view_with(module.get_submodule(name), rest, replacement) if rest else replacement
    return _view(module, _modules=module._modules | {name: child})


def view_with_attention(module: nn.Module, attention: str) -> Any:
    """The same for another attention implementation. A layer that is computed again for its gradient keeps that."""
    configs: dict[int, Any] = {}

    def viewed(part: Any) -> Any:
        children = {name: viewed(child) for name, child in part._modules.items() if child is not None}
        own = {}
        if hasattr(config := vars(part).get("config"), "_attn_implementation_internal"):
            own["config"] = configs.setdefault(id(config), copy.copy(config))
            own["config"]._attn_implementation_internal = attention
        if not own and all(child is part._modules[name] for name, child in children.items()):
            return part
        return _view(part, _modules=part._modules | children, **own)

    return viewed(module)


def can_switch_attention(model: Any) -> bool:
    """A view would lose the hooks that fetch the weights of a model that is sharded, or spread over devices."""
    return not is_sharded(model) and not any(hasattr(module, "_hf_hook") for module in model.modules())


def supports_sdpa(model: Any) -> bool:
    return model._supports_sdpa


def _view(module: nn.Module, **attributes: Any) -> Any:
    view = object.__new__(type(module))
    vars(view).update(vars(module), **attributes)
    for bound_to_original in ("forward", "_compiled_call_impl"):
        vars(view).pop(bound_to_original, None)
    return view


def uncompiled(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def attention_of(model: Any) -> str:
    return str(model.config._attn_implementation)


def forward_attribute(model: Any) -> str | None:
    """The attribute in which a model keeps a `forward` that hides its class's. A device map's hook has the first."""
    return next((name for name in ("_old_forward", "forward") if name in vars(model)), None)


def is_sharded(model: Any) -> bool:
    """Whether FSDP or ZeRO-3 gathers the weights from all processes for each call."""
    return torch.distributed.is_initialized() and (
        any(getattr(module, "_is_fsdp_managed_module", False) for module in model.modules())
        or any(hasattr(weight, "ds_id") for weight in model.parameters())
    )


def checkpoints_reentrantly(model: Any) -> bool:
    return any(
        getattr(module._gradient_checkpointing_func, "keywords", {}).get("use_reentrant", True)
        for module in model.modules()
        if getattr(module, "gradient_checkpointing", False) and hasattr(module, "_gradient_checkpointing_func")
    )


def has_adapters_by_row(model: Any) -> bool:
    """PEFT hands such choices for each row as `adapter_names` to its layers through hooks, behind the model's back."""
    return any(module._forward_pre_hooks and "base_layer" in module._modules for module in model.modules())


def has_batch_norm(model: Any) -> bool:
    return any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in model.modules())
