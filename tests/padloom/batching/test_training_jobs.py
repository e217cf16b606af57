"""Real jobs of one and of two processes. training_job.py runs them, and these tests read what their models saw."""

import json
from collections import Counter
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from tests import training_job as job
from tests.cluster import run_module

pytestmark = pytest.mark.slow


def run_job(folder, ranks):
    with chdir(folder):
        job.write_data()
    run_module("tests.training_job", folder, ranks)
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(ranks)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return folder, run_job(folder, 2)


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    return folder, run_job(folder, 1)


def identities(name, split):
    rows = job.load(name)[split]
    column = next(key for key in ("token_input_ids", "input_ids", "encoder_input_ids") if key in rows.features)
    return [job.identity(np.hstack(row)) for row in rows[column]]


@pytest.mark.parametrize("kind", job.KINDS[:-1])
@pytest.mark.parametrize("loop", job.LOOPS)
def test_an_epoch_sees_each_row_once_and_predict_keeps_the_order(pair, loop, kind):
    job.write_data()
    name = kind.split()[0]
    ranks = [rank[f"{loop} {kind}"] for rank in pair[1]]
    assert [len(rank["seen"]) for rank in ranks] == [12, 12]
    for epoch in (slice(0, 6), slice(6, 12)):
        seen = Counter(row for rank in ranks for batch in rank["seen"][epoch] for row in batch)
        assert set(seen) == set(identities(name, "train"))
        assert (len(seen), seen.total()) == (23, 24)

    predicted = [rank["predicted"] for rank in ranks]
    if (loop, kind) == ("loaders", f"{name} cached"):
        predicted = [predicted[0] + predicted[1]] * 2  # It was asked to shard the test split.
    assert predicted == [identities(name, "test")] * 2
    assert not any(rank.get("problems") for rank in ranks)


@pytest.mark.parametrize("loop", job.LOOPS)
def test_lanes_stay_continuous_on_each_rank(pair, loop):
    job.write_data()
    documents = sorted(job.load("sentiment")["train"]["sentence"])
    orders = []
    for epoch in (0, 1):
        texts = []
        for seen in (rank[f"{loop} lanes"]["seen"] for rank in pair[1]):
            half = len(seen) // 2
            for lane in zip(*seen[epoch * half : (epoch + 1) * half], strict=True):
                rows = list(filter(None, lane))
                assert all(before[-1] == after[0] for before, after in pairwise(rows))
                ids = rows[0][:1] + [token for row in rows for token in row[1:]]
                texts += bytes(token - 1 for token in ids).decode().splitlines()
        assert sorted(texts) == documents
        orders.append(texts)
    assert orders[0] != orders[1]


def test_ranks_that_load_at_once_build_each_cache_once(pair):
    assert (pair[0] / "log").read_text().count("Generating train split: 0 examples") == len(job.FORMATS)
    assert len(list(Path(pair[0], "cache").rglob("*-train.arrow"))) == len(job.FORMATS)


@pytest.mark.parametrize("kind", job.RESUMED)
@pytest.mark.parametrize("loop", job.LOOPS)
@pytest.mark.parametrize("processes", ["single", "pair"])
def test_a_resumed_run_sees_the_batches_that_were_left(processes, loop, kind, request):
    for rank in request.getfixturevalue(processes)[1]:
        result = rank[f"{loop} {kind}"]
        assert len(result["resumed"]) >= 3
        for stop, seen in result["resumed"].items():
            assert seen == result["seen"][int(stop) :], stop


def test_check_finds_the_set_ups_that_lose_rows(pair):
    names = ["dispatched", "split stream", "split cache", "stock stream", "own lanes"]
    assert [rank["traps"] for rank in pair[1]] == [{name: ["rows lost"] for name in names}] * 2
