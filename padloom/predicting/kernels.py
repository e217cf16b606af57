"""torch multiplies matrices with MKL. On AMD's processors that is half as fast as oneDNN, which it also has."""

import torch
from torch import nn

from padloom.predicting.private_api import onednn_linear

FEWEST_WEIGHTS = 1 << 16
"""A call of oneDNN has a higher fixed cost."""


class OneDnnLinear(nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        is_plain = input.is_cpu and input.dtype == self.weight.dtype == torch.float32 and input.numel()
        if not is_plain or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        return onednn_linear(input, self.weight, self.bias)


def with_fast_kernels(model: nn.Module) -> nn.Module:
    """The model is changed. Its outputs differ only by the rounding of float32."""
    for module in model.modules() if _mkl_is_slow() else ():
        if type(module) is nn.Linear and module.weight.is_cpu and module.weight.numel() >= FEWEST_WEIGHTS:
            module.__class__ = OneDnnLinear
    return model


def _mkl_is_slow() -> bool:
    """Older versions of torch don't name the processor."""
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return "AMD" in name and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
