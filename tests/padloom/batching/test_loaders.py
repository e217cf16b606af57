import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from accelerate.state import GradientState

import padloom
from padloom.demo import SAMPLES
from tests.families import tiny_model
from tests.helpers import FORMATS, assert_same_batch, jsonl, sample, write
from tests.plain_hbert import random_row


def numbered(**options):
    """Each row's label is its number, and its length varies."""
    content = "sentence,label\n" + "".join(f"{'a' * (1 + n * 37 % 90)},{n}\n" for n in range(203))
    files = {
        "train": write("a.csv", content),
        "test": [write("b.csv", content), write("c.csv", "sentence,label\na,203\n")],
    }
    return padloom.load_dataset("sentiment", data_files=files, label_type="class", **options)


def order(loader):
    return [number for batch in loader for number in batch["labels"].tolist()]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gets_its_collator(name, streaming):
    loaders = padloom.make_loaders(sample(name, streaming=streaming), 4)
    assert set(loaders) == set(sample(name))
    collator = {
        "hbert": "HBert",
        "vectors": "Vector",
        "articles": "Article",
        "corpus": "Masked",
        "chat": "Causal",
        "tags": "Tag",
        "spans": "Tag",
        "qa": "QA",
    }
    collator = collator.get(name, name.title())
    assert type(loaders["train"].collate_fn).__name__ == f"{collator}Collator"
    assert {len(value) for value in next(iter(loaders["train"])).values()} == {8 if name == "preference" else 4}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"streaming": True}])
@pytest.mark.parametrize("workers", [0, 2])
def test_only_train_is_shuffled_and_anew_in_each_epoch(options, workers):
    splits = numbered(**options)

    def make():
        return padloom.make_loaders(splits, 8, 50, num_workers=workers, persistent_workers=workers > 0)

    loaders = make()
    first, second = order(loaders["train"]), order(loaders["train"])
    assert sorted(first) == sorted(second) == list(range(203)) != first != second
    assert order(make()["train"]) == first
    assert order(loaders["test"]) == list(range(204))
    assert len(next(iter(loaders["test"]))["labels"]) == 50


def test_a_pass_that_is_left_early_is_not_repeated_and_drop_last_spares_evaluation():
    loaders = padloom.make_loaders(numbered(), 8, drop_last=True)
    assert next(iter(loaders["train"]))["labels"].tolist() != next(iter(loaders["train"]))["labels"].tolist()
    assert (len(order(loaders["train"])), len(order(loaders["test"]))) == (200, 204)


def test_length_grouping_saves_padding_in_train_alone():
    def places(loader):
        return sum(batch["input_ids"].numel() for batch in loader)

    plain, grouped = (padloom.make_loaders(numbered(), 8, group_by_length=choice) for choice in (False, True))
    assert places(grouped["train"]) < 0.65 * places(plain["train"])
    first = order(grouped["train"])
    assert sorted(first) == list(range(203)) and order(grouped["train"]) != first
    assert order(grouped["test"]) == list(range(204))


def test_packed_rows_lanes_and_rows_without_a_tokenizer(bert):
    packed = padloom.make_loaders(padloom.pack(sample("articles"), 512), 1, model=tiny_model("llama"))
    assert "position_ids" in next(iter(packed["train"]))
    lanes = padloom.make_loaders({"train": padloom.Lanes(sample("sentiment")["train"], 2, seq_length=9)}, 2)["train"]
    first, second = ([batch["input_ids"] for batch in lanes] for _ in range(2))
    assert torch.equal(first[0][:, -1], first[1][:, 0]) and not all(map(torch.equal, first, second))

    files = {"test": write("rows", jsonl([random_row(0, labelled=False)]))}
    with pytest.raises(ValueError, match="Pass theirs as tokenizer="):
        padloom.make_loaders(padloom.load_dataset("hbert", data_files=files), 2)
    loader = padloom.make_loaders(padloom.load_dataset("hbert", data_files=files), 2, tokenizer=bert)["test"]
    assert_same_batch(next(iter(loader)), next(iter(loader)))
    with pytest.raises(ValueError, match="Load them with tokenizer="):
        padloom.make_loaders(padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence"), 2)


@pytest.mark.parametrize("streaming", [False, True])
def test_without_shuffling_every_epoch_is_in_order(streaming):
    files = [write(f"{number}.csv", f"sentence,label\na,{number}\n") for number in range(6)]
    rows = padloom.load_dataset("sentiment", data_files=files, streaming=streaming)
    loader = padloom.make_loaders(rows, 4, shuffle=False)["train"]
    assert [order(loader) for _ in range(3)] == [list(range(6))] * 3


@pytest.mark.parametrize(
    ("streaming", "workers"), [(False, 0), (True, 0), pytest.param(True, 1, marks=pytest.mark.slow)]
)
def test_a_share_is_not_divided_again_by_accelerate(streaming, workers):
    def prepared(**share):
        loader = padloom.make_loaders(numbered(streaming=streaming), 8, num_workers=workers, **share)["train"]
        return prepare_data_loader(loader, num_processes=2, process_index=0)

    with pytest.raises(ValueError, match="world_size=1"):
        order(prepared(rank=0, world_size=2))
    GradientState._reset_state()
    assert len(order(prepared(world_size=1))) >= 102
