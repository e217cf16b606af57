import random
from collections import Counter

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, GPT2Config

import padloom
from collators import ArticleCollator
from tests.families import tiny_model


def examples(count, longest):
    rng = random.Random(0)
    return [rng.choices(range(1, 257), k=rng.randint(1, longest)) for _ in range(count)]


def unpacked(rows):
    found = []
    for row in rows:
        for token, position in zip(row["input_ids"], row["position_ids"], strict=True):
            if position == 0:
                found.append([])
            assert position == len(found[-1])
            found[-1].append(token)
    return found


@pytest.mark.parametrize("route", [lambda ds: ds, lambda ds: ds.shuffle(seed=0), Dataset.to_iterable_dataset])
def test_every_example_is_there_whole_in_full_rows(route, monkeypatch):
    monkeypatch.setattr("padloom.batching.packing.WINDOW_TOKENS", 64 * 700)
    given = [*examples(2000, 30), list(range(64))]
    rows = list(padloom.pack(route(Dataset.from_dict({"input_ids": [*given, []], "topic": [0] * 2002})), 64))
    assert Counter(map(tuple, unpacked(rows))) == Counter(map(tuple, given))
    lengths = [len(row["input_ids"]) for row in rows]
    assert max(lengths) == 64 and sum(lengths) / (64 * len(rows)) > 0.97
    assert set(rows[0]) == {"input_ids", "position_ids"}


def test_an_example_goes_to_the_fullest_row_that_it_fits():
    rows = padloom.pack(Dataset.from_dict({"input_ids": [[n] * n for n in (1, 4, 5, 7)]}), 10)
    assert list(rows["input_ids"]) == [[7] * 7, [5] * 5 + [4] * 4 + [1]]


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_packed_example_has_the_logits_and_loss_that_it_has_alone(attention):
    packed = padloom.pack(Dataset.from_dict({"input_ids": examples(14, 9)}), 24)
    config = GPT2Config(vocab_size=257, n_embd=16, n_layer=2, n_head=2, initializer_range=0.3)
    model = AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
    collator = ArticleCollator("bytes", packed=True, model=model, pad_to_multiple_of=16)
    batch = collator(packed.__getitems__(range(len(packed))))
    assert set(batch) == {"input_ids", "position_ids", "labels", "use_cache"}
    together, losses = model(**batch), []
    for row, logits in zip(packed, together.logits, strict=True):
        alone = [model(torch.tensor([ids])).logits[0] for ids in unpacked([row])]
        torch.testing.assert_close(logits[: len(row["input_ids"])], torch.cat(alone), atol=1e-4, rtol=0)
        for ids, own in zip(unpacked([row]), alone, strict=True):
            losses += torch.nn.functional.cross_entropy(own[:-1], torch.tensor(ids)[1:], reduction="none").tolist()
    assert together.loss.item() == pytest.approx(sum(losses) / len(losses), abs=1e-4)


def test_refusals():
    dataset = Dataset.from_dict({"input_ids": [[1, 2, 3], [4]]})
    with pytest.raises(ValueError, match="3 tokens, more than max_length=2"):
        padloom.pack(dataset, 2)
    with pytest.raises(ValueError, match="padded already"):
        padloom.pack(dataset.add_column("attention_mask", [[1, 1, 0], [1]]), 8)
    packed = padloom.pack(dataset, 8)
    with pytest.raises(ValueError, match="not packed yet"):
        padloom.pack(packed, 16)
    with pytest.raises(ValueError, match="needs the position_ids"):
        ArticleCollator("bytes", packed=True, model=tiny_model("gpt2"))(list(packed.remove_columns("position_ids")))
