"""Proves, on a few tokens, that a model keeps the examples of a packed row apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from loading_scripts.core.arrays import runs
from padloom.probing.precision import ROUGH, float32_tolerance, in_float32, is_halved
from padloom.probing.private_api import uses_flash
from padloom.probing.undisturbed import model_kept, plain_weights, random_state_kept

TRIAL_ROWS = ((5, 7, 4), (9, 7))
"""The lengths of the examples in each row of the trial."""

Run = Callable[[Tensor, Tensor], Tensor]
"""From ids and their positions, both (rows, width), to a model's states or logits for each token."""


class Unproved(Exception):
    """Says why a model must run as it is."""


def flash_bounds(positions: np.ndarray) -> dict[str, Any]:
    """Where each example begins. FlashAttention looks at `position_ids` only in a batch of one row."""
    bounds = np.append(np.flatnonzero(positions.ravel() == 0), positions.size).astype(np.int32)
    longest = int(np.diff(bounds).max(initial=0))
    return {"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds, "max_length_q": longest, "max_length_k": longest}


def causal_fault(
    model: nn.Module, inputs: Callable[[np.ndarray], dict[str, Any]], rows: Sequence[Sequence[int]] = TRIAL_ROWS
) -> str | None:
    """`packing_fault` for a causal model. `inputs` gives a batch's other keys for its positions."""

    def run(ids: Tensor, positions: Tensor) -> Tensor:
        others = inputs(positions.numpy(force=True))
        others = {k: torch.from_numpy(v).to(ids.device) if isinstance(v, np.ndarray) else v for k, v in others.items()}
        return model(input_ids=ids, position_ids=positions, labels=ids, **others)["logits"]

    try:
        return on_trial(model, lambda tolerance: packing_fault(model, run, tolerance, rows))
    except Exception as error:
        return failure(error)


def failure(error: Exception) -> str:
    """Why a trial on packed rows proved nothing."""
    if isinstance(error, Unproved):
        return str(error)
    return f"a trial on packed rows failed with {type(error).__name__}: {error}"


def packing_fault(
    model: nn.Module, run: Run, tolerance: float, rows: Sequence[Sequence[int]] = TRIAL_ROWS
) -> str | None:
    """Why packed rows are not safe with this model, or `None` if they are. Call it `on_trial`.

    1. One example's output must have a gradient of exactly 0 at the embeddings of all others. Unlike a
       comparison of outputs, this finds a faint leak in any precision.
    2. It must have one at a token of its own whose output is left out. Or else nothing could leak, and 1 is no proof.
    3. Each example's output must be what it is alone, which shows that its positions start afresh.
    """
    lengths = np.concatenate(rows)
    ids = trial_ids(model, len(rows), sum(rows[0]))
    positions = torch.from_numpy(runs(np.zeros_like(lengths), lengths)).view_as(ids).to(ids.device)
    watched = list(range(lengths[0], lengths[0] + lengths[1]))
    with following(model, ids) as gradient_of:
        states = run(ids, positions).flatten(0, 1)
        reach = gradient_of(states[[*watched[:-2], watched[-1]]]).flatten(0, 1).any(1)
    if reach.sum() > reach[watched].sum():
        return "the examples of a row see each other"
    if not reach[watched[-2]]:
        return "no token reaches another with these weights, so a trial would not show a leak"
    examples = zip(*(tensor.view(1, -1).split(lengths.tolist(), 1) for tensor in (ids, positions)), strict=True)
    pairs = zip(states.split(lengths.tolist()), (run(*example)[0] for example in examples), strict=True)
    if not all(difference(*pair) < tolerance for pair in pairs):
        return "an example's output depends on where in the row it lies"
    return None


def on_trial[T](model: nn.Module, trial: Callable[[float], T]) -> T:
    """Run a trial in evaluation mode, and leave the model's weights, its modes and the random state as they were.

    The trial is told the `difference` that rounding can cause. It runs in float32, if the model's kernels allow that.
    """
    device = _device(model)
    needs_half = uses_flash(model) and device.type != "cpu"
    with torch.inference_mode(False), random_state_kept(device), _without_zeros(model), model_kept(model):
        if not needs_half and not is_halved(model):
            return trial(float32_tolerance(device))
        try:
            if not needs_half:
                with in_float32(device):
                    return trial(float32_tolerance(device))
        except Unproved:
            raise
        except Exception:
            pass  # A kernel may take only half precision. Any other error comes again below.
        with torch.autocast(device.type, torch.bfloat16, enabled=needs_half, cache_enabled=False):
            return trial(ROUGH)


@contextmanager
def _without_zeros(model: nn.Module) -> Iterator[None]:
    """Weights that are all zero get random values. Training will change them, and until then they hide a leak."""
    zeros = [w.data for w in plain_weights(model) if w.is_floating_point() and not (w.flatten()[0] or w.any())]
    generator = torch.Generator().manual_seed(0)
    try:
        for weight in zeros:
            scale = weight.shape[-1] ** -0.5 if weight.ndim > 1 else 0.2
            weight.copy_(torch.randn(weight.shape, generator=generator) * scale)
        yield
    finally:
        for weight in zeros:
            weight.zero_()


def trial_ids(model: nn.Module, *shape: int) -> Tensor:
    """The same ordinary tokens each time."""
    config, table = getattr(model, "config", None), _tables(model)[0]
    special = [getattr(config, f"{name}_token_id", None) for name in ("pad", "bos", "eos", "sep")]
    choices = [token for token in range(min(len(table.weight), 256)) if token not in special]
    return torch.from_numpy(np.random.default_rng(0).choice(choices, shape)).to(_device(model))


def difference(actual: Tensor, expected: Tensor) -> float:
    """The relative error of a typical token. Rounding can send a few to another expert, which changes them wholly."""
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = actual.detach().float(), expected.detach().float()
    errors = (actual - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-12)
    return float(errors.median().nan_to_num(math.inf))


@contextmanager
def following(model: nn.Module, ids: Tensor) -> Iterator[Callable[..., Tensor]]:
    """Gives a function from outputs that are computed within, to their gradient at the embedding of each of the ids."""
    embedded = []

    def trace(_: nn.Module, arguments: tuple[Any, ...], output: Tensor) -> Tensor:
        if not (arguments and isinstance(arguments[0], Tensor) and torch.equal(arguments[0].flatten(), ids.flatten())):
            return output
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()  # The model may change it in place.

    def gradient_of(*outputs: Tensor) -> Tensor:
        if not embedded:
            raise Unproved("it has no input embedding, which the trial needs to trace tokens")
        # Random weights, because the plain sum of a normalized state is constant.
        weights = [torch.randn_like(output) if output.ndim else torch.ones_like(output) for output in outputs]
        gradients = torch.autograd.grad(outputs, embedded, weights, materialize_grads=True)
        return torch.cat([gradient.reshape(*ids.shape, -1) for gradient in gradients], -1)

    with ExitStack() as hooks, torch.enable_grad():
        for table in _tables(model):
            hooks.enter_context(table.register_forward_hook(trace))
        yield gradient_of


def _tables(model: Any) -> list[Any]:
    """The embedding of the ids or, if the model doesn't say which that is, all that it has."""
    tables = [module for module in model.modules() if isinstance(module, nn.Embedding)]
    if hasattr(model, "get_input_embeddings"):
        main = model.get_input_embeddings()  # T5's encoder and decoder each have a copy, with the same weight.
        return [main, *(table for table in tables if table is not main and table.weight is main.weight)]
    return tables


def _device(model: nn.Module) -> torch.device:
    return _tables(model)[0].weight.device
