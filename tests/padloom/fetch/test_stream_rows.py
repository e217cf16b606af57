"""A stream's rows are made a table at a time. They and the stream's states must be those of `datasets` itself."""

import datasets
import pyarrow as pa
import pytest
from datasets.formatting import PythonFormatter
from torchdata.stateful_dataloader import StatefulDataLoader

import padloom

STEPS = {
    "plain": lambda stream: stream,
    "mapped": lambda stream: stream.map(lambda row: {"double": 2 * row["n"]}),
    "in batches": lambda stream: stream.map(lambda rows: {"size": [len(rows["n"])] * len(rows["n"])}, batched=True),
    "filtered": lambda stream: stream.filter(lambda row: row["n"] % 3),
    "without a column": lambda stream: stream.remove_columns("ids"),
    "a part": lambda stream: stream.skip(270).take(400),
    "cast": lambda stream: stream.cast_column("n", datasets.Value("float32")),
    "interleaved": lambda stream: datasets.interleave_datasets([stream.take(350), stream.skip(500)]),
}


@pytest.fixture
def stock():
    for name, numbers in (("a", range(601)), ("b", range(601, 900))):
        rows = [{"n": n, "ids": list(range(n % 4)), "text": None if n % 5 else str(n)} for n in numbers]
        with pa.ipc.new_stream(f"{name}.arrow", (table := pa.Table.from_pylist(rows)).schema) as writer:
            writer.write_table(table, max_chunksize=300)
    return lambda: datasets.load_dataset("arrow", data_files="?.arrow", streaming=True, split="train")


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_state_of_either_resumes_both(stock, step):
    kinds = (lambda: step(stock()), lambda: padloom.as_stream(step(stock())))
    expected = list(kinds[0]())
    for saving, loading in ((1, 1), (0, 1), (1, 0)):
        stream, states = kinds[saving](), {}
        for given, row in enumerate(stream, 1):
            assert row == expected[given - 1]
            if given in (1, 256, 300, 301, 601, 602, len(expected)):
                states[given] = stream.state_dict()
        assert len(expected) in states
        again = kinds[loading]()
        for given, state in states.items():
            again.load_state_dict(state)
            assert list(again) == expected[given:]


def test_a_resumed_stream_can_be_resumed(stock):
    stream, seen = padloom.as_stream(stock()), []
    while rows := [row["n"] for _, row in zip(range(170), stream, strict=False)]:
        seen += rows
        stream.load_state_dict(stream.state_dict())
    assert seen == list(range(900))


@pytest.mark.parametrize("epoch", [0, 1])
def test_a_shuffled_stream_has_the_stock_order(stock, epoch):
    theirs, ours = stock().shuffle(0, buffer_size=100), padloom.as_stream(stock()).shuffle(0, buffer_size=100)
    theirs.set_epoch(epoch), ours.set_epoch(epoch)
    assert list(ours) == list(theirs)


def test_workers_resume(stock):
    loader, again = (
        StatefulDataLoader(padloom.as_stream(stock()), 200, num_workers=2, collate_fn=list) for _ in range(2)
    )
    batches = iter(loader)
    first = next(batches)
    again.load_state_dict(loader.state_dict())
    assert sorted(row["n"] for batch in (first, *again) for row in batch) == list(range(900))


@pytest.mark.parametrize("step", ["plain", "mapped", "without a column"])
def test_many_rows_are_converted_at_once(stock, step, monkeypatch):
    stream, sizes, convert = STEPS[step](padloom.as_stream(stock())), [], PythonFormatter.format_batch
    monkeypatch.setattr(PythonFormatter, "format_batch", lambda *args: sizes.append(len(args[1])) or convert(*args))
    assert len(list(stream)) == sum(sizes) == 900 and len(sizes) < 10
