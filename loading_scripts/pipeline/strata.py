"""`stratify`: deals groups of records out, so that each class gets the shares of a hold-out."""

import numpy as np


def stratified(groups: np.ndarray, classes: np.ndarray, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The share that each group goes to. `groups` and `classes` have an entry for each class of each record.

    `points` are the groups' hashes from 0 to 1, in rising order.

    1. Each class gets a whole number of records to put into each share.
    2. Groups of several records go, the weightiest first, where their classes are furthest from those numbers.
    3. Single records fill up what is left.
    """
    totals = np.bincount(classes)
    pairs, sizes = np.unique(groups * len(totals) + classes, return_counts=True)
    groups, classes = np.divmod(pairs, len(totals))
    quotas, surplus = np.zeros((len(totals), len(shares)), int), np.zeros(len(shares))
    for at, group_count in enumerate(np.bincount(classes).tolist()):
        quotas[at] = _quotas(int(totals[at]), shares, surplus, for_each=group_count >= len(shares))
        surplus += quotas[at] - totals[at] * shares

    places, is_single = np.zeros(len(points), int), np.bincount(groups, sizes) == 1
    weights = np.bincount(groups, sizes / totals[classes]) * (1 + points)  # So the seed has a say.
    needs, scales = quotas.tolist(), (1 / np.maximum(quotas, 0.5) / np.maximum(totals, 1)[:, None]).tolist()
    bounds, contents = groups.searchsorted(np.arange(len(points) + 1)).tolist(), np.stack([classes, sizes], 1)
    for group in (order := np.argsort(-weights, kind="stable"))[~is_single[order]].tolist():
        own = contents[bounds[group] : bounds[group + 1]].tolist()
        gains = [sum(n * (needs[c][at] - n / 2) * scales[c][at] for c, n in own) for at in range(len(shares))]
        places[group] = best = gains.index(max(gains))
        for own_class, size in own:
            needs[own_class][best] -= size

    singles = np.flatnonzero(is_single[groups])
    singles = singles[np.argsort(classes[singles], kind="stable")]
    for at, own in enumerate(np.split(groups[singles], np.bincount(classes[singles]).cumsum()[:-1])):
        if len(own):
            left = np.maximum(needs[at], 0)
            places[own] = np.arange(len(shares)).repeat(_quotas(len(own), left / left.sum(), surplus))
    return places


def _quotas(total: int, shares: np.ndarray, surplus: np.ndarray, *, for_each: bool = False) -> np.ndarray:
    """Whole numbers that add up to `total`. A tie goes to the share with the least `surplus` so far."""
    exact = total * shares
    quotas = np.floor(exact + 1e-9).astype(int)
    quotas[np.lexsort((surplus, (quotas - exact).round(6)))[: total - quotas.sum()]] += 1
    for at in np.flatnonzero(quotas == 0) if for_each else ():
        quotas[np.argmax(np.where(quotas > 1, quotas - exact, -np.inf))] -= 1
        quotas[at] = 1
    return quotas
