"""The libraries that compute the metrics. Each is imported on its first use, as `predict` needs none."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def _from(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: resolve_name(name)(*args, **kwargs)


accuracy_score = _from("sklearn.metrics:accuracy_score")
f1_score = _from("sklearn.metrics:f1_score")
root_mean_squared_error = _from("sklearn.metrics:root_mean_squared_error")
StandardScaler = _from("sklearn.preprocessing:StandardScaler")
spearmanr = _from("scipy.stats:spearmanr")
entity_f1 = _from("seqeval.metrics:f1_score")
corpus_chrf = _from("sacrebleu:corpus_chrf")
