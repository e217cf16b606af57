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
        provenance = Provenance.joined(map(Provenance.of, parts))
        names = {tuple(b.report.label_names) for b in provenance.builds if b.report and b.report.label_names}
        if len(names) > 1 and {"label", "labels"}.intersection(joined.column_names or ["label"]):
            raise ValueError(
                "These datasets have other labels in the same places. Load each with the same label_names=."
            )
        return traced(as_stream(with_fast_fetch(joined)), provenance)

    return wrapper
