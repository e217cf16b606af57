"""torchdata's `StatefulDataLoader`, with a state that has been through a file."""

import pickle

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import padloom
from padloom.batching.collating import collator_for
from tests.helpers import sample


def make(kind, workers):
    torch.manual_seed(0)
    rows = (sample("articles", streaming=True) if kind == "streamed" else sample("sentiment"))["train"]
    rows = padloom.Lanes(rows, 4, seq_length=50) if kind == "lanes" else rows
    return StatefulDataLoader(rows, 4, kind == "cached" or None, collate_fn=collator_for(rows), num_workers=workers)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["cached", "streamed", "lanes"])
def test_it_goes_on_in_the_second_pass(kind, workers):
    loader = make(kind, workers)
    list(loader)
    if kind == "lanes":
        loader.dataset.set_epoch(1)
    batches = []
    for batch in loader:
        batches.append(batch["input_ids"].tolist())
        if len(batches) == 3:
            state = pickle.dumps(loader.state_dict())

    again = make(kind, workers)
    again.load_state_dict(pickle.loads(state))
    assert [batch["input_ids"].tolist() for batch in again] == batches[3:] != []
    assert len(list(again)) == len(batches)
