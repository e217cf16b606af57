"""This process's place in a distributed job."""

import os

import torch
from accelerate import PartialState


def world_size() -> int:
    return torch.distributed.get_world_size() if _has_begun() else int(os.getenv("WORLD_SIZE", 1))


def own_share() -> tuple[int, int]:
    """The rank and the number of ranks by which to divide data. Accelerate, and so Trainer, divides it itself."""
    if PartialState._shared_state or world_size() == 1:
        return 0, 1
    return torch.distributed.get_rank() if _has_begun() else int(os.getenv("RANK", 0)), world_size()


def _has_begun() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
