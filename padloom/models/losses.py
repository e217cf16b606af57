"""The losses of padloom's own models."""

from torch import Tensor
from torch.nn import functional

from loading_scripts.core.arrays import IGNORE


def mean_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """With no target it is 0, and not NaN."""
    return functional.cross_entropy(logits.float(), targets, reduction="sum") / (targets != IGNORE).sum().clamp(min=1)


def row_loss(logits: Tensor, labels: Tensor, problem_type: str | None) -> Tensor:
    """For a class, several labels or numbers in each row."""
    if not labels.is_floating_point() and labels.ndim == 1 and logits.shape[1] > 1:
        return mean_cross_entropy(logits, labels)
    is_regression = problem_type == "regression" or (problem_type is None and logits.shape[1] == 1)
    loss = functional.mse_loss if is_regression else functional.binary_cross_entropy_with_logits
    return loss(logits.float(), labels.float().view_as(logits))


def extraction_loss(logits: Tensor, labels: Tensor, sizes: Tensor) -> Tensor:
    """The mean over the rows of their cross-entropy and of a smooth F1's shortfall. `sizes` are the leaves' tokens."""
    sizes = sizes.clamp(min=0) * (labels != IGNORE)
    truth, logs = functional.one_hot(labels.clamp(min=0), logits.shape[2]), logits.float().log_softmax(2)
    weights = sizes.sqrt() / sizes.sqrt().sum(1, keepdim=True).clamp(min=1)
    found, wanted = (own[..., 1:] * sizes[..., None] for own in (logs.exp(), truth))
    f1 = (2 * (found * truth[..., 1:]).sum(1) + 1) / ((found + wanted).sum(1) + 1)
    return (1 - f1.mean(1) - (weights * (logs * truth).sum(2)).sum(1)).mean()
