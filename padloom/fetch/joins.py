"""Makes `concatenate_datasets` and `interleave_datasets` keep the provenance and the subclass of our datasets."""

import functools
from collections.abc import Callable
from itertools import product
from typing import Any

import datasets.combine

from loading_scripts.core.private_api import wrap
from loading_scripts.core.provenance import Provenance, traced


@functools.cache
def follow_joins() -> None:
    """The two calls have no hook for a subclass, so the functions behind them are wrapped."""
    for verb, kind in product(("concatenate", "interleave"), ("map_style", "iterable")):
        wrap(datasets.combine, f"_{verb}_{kind}_datasets", _following)


def _following(join: Callable[..., Any], parts: list[Any], *args: Any, **kwargs: Any) -> Any:
    joined = join(parts, *args, **kwargs)
    ours = [part for part in parts if hasattr(part, "to_own_class")]  # `surviving` gives our subclasses that.
    if not ours or any(joined is part for part in parts):
        return joined
    provenance = Provenance.joined(map(Provenance.of, parts))
    names = {tuple(b.report.label_names) for b in provenance.builds if b.report and b.report.label_names}
    if len(names) > 1 and {"label", "labels"}.intersection(joined.column_names or ["label"]):
        raise ValueError(
            "These datasets use the same label positions for different labels. Load each with the same label_names=."
        )
    return traced(ours[0].to_own_class(joined), provenance)
