"""All that the kernels use of the private API of `torch`."""

import torch


def onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """The operation that `torch.compile` uses. The public way copies the inputs and outputs, which undoes the gain."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
