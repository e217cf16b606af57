"""Makes `concatenate_datasets` and `interleave_datasets` keep the provenance and the subclass of our datasets."""

import functools
from collections.abc import Callable
from typing import Any

from loading_scripts.core.builder import traced
from loading_scripts.core.provenance import Provenance
from padloom import private_api
from padloom.fetch.dataset import FastDataset, with_fast_fetch
from padloom.fetch.streams import Stream, as_stream


@functools.cache
def follow_joins() -> None:
    private_api.wrap_joins(_following)


def _following(join: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(join)
    def wrapper(parts: list[Any], *args: Any, **kwargs: Any) -> Any:
        joined = join(parts, *args, **kwargs)
        if not any(isinstance(part, FastDataset | Stream) for part in parts) or any(joined is part for part in parts):
            return joined
        return traced(as_stream(with_fast_fetch(joined)), Provenance.joined(map(Provenance.of, parts)))

    return wrapper
