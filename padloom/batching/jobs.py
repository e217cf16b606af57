"""This process's place in a distributed job."""

import os

import torch

from padloom import private_api


def rank() -> int:
    return torch.distributed.get_rank() if _has_begun() else int(os.getenv("RANK", 0))


def world_size() -> int:
    return torch.distributed.get_world_size() if _has_begun() else int(os.getenv("WORLD_SIZE", 1))


def refuse_second_division(data: object) -> None:
    """For a sampler or a stream that holds one rank's share of the rows."""
    if (loader := private_api.active_loader()) is None:
        return
    holder = loader.dataset if isinstance(data, torch.utils.data.IterableDataset) else loader.batch_sampler
    while holder is not None and holder is not data:
        holder = _inner(holder)
    if holder is data:
        raise ValueError(
            "Accelerate would divide this rank's share again, and lose the other rows. "
            "Call make_loaders(..., world_size=1), or leave the loader out of prepare()."
        )


def _inner(wrapper: object) -> object:
    members = getattr(wrapper, "__dict__", {})
    return next((members[name] for name in ("batch_sampler", "sampler", "dataset") if name in members), None)


def _has_begun() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
