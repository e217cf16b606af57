"""Lets a collator and a model run, and leaves no trace of it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from collators.private_api import buffer_slots


@contextmanager
def random_state_kept(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    on_cpu = device.type == "cpu"
    try:
        with torch.random.fork_rng([] if on_cpu else [device], device_type="cuda" if on_cpu else device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def model_kept(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Attributes, such as a recurrent state, and buffers are put back."""
    attributes = [(module, dict(vars(module)), dict(buffer_slots(module))) for module in model.modules()]
    values = [(buffer, buffer.clone()) for buffer in model.buffers()]
    with torch.no_grad():
        try:
            model.eval()
            yield
        finally:
            for module, before, buffers in attributes:
                vars(module).clear()
                vars(module).update(before)
                buffer_slots(module).update(buffers)
            for buffer, value in values:
                buffer.copy_(value)
