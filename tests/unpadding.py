"""Padded batches for each kind of head, and a stock model as the expectation for an unpadded one."""

import copy
from contextlib import ExitStack, contextmanager

import torch
from torch.utils.flop_counter import FlopCounterMode

import padloom
from tests.families import VOCAB, tiny_model

LENGTHS = (60, 3, 9, 5, 17, 4, 8, 12, 2, 6, 7, 19, 3, 1, 10, 5) * 2
PER_TOKEN = ("logits", "start_logits", "end_logits", "last_hidden_state", "encoder_last_hidden_state")


def twins(family, head, **settings):
    """A stock model and an unpadded one, with the same weights."""
    stock = tiny_model(family, head, **settings)
    return stock, padloom.unpad(copy.deepcopy(stock))


def padded_batch(model, head, lengths=LENGTHS, left=False, seed=0):
    random, lengths = torch.Generator().manual_seed(seed), torch.tensor(lengths)
    real = torch.arange(lengths.max()) < lengths[:, None]
    real = real.flip(1) if left else real
    ids = torch.randint(5, VOCAB, real.shape, generator=random).masked_fill(~real, model.config.pad_token_id or 0)
    return _labelled(head, ids, real, random)


def branching_rows(count=8, seed=0):
    """Under one start lie two others, a row that ends in the shared part, and two equal rows."""
    random = torch.Generator().manual_seed(seed)
    start, *middles = (torch.randint(5, VOCAB, (size,), generator=random).tolist() for size in (40, 15, 9))
    ends = [torch.randint(5, VOCAB, (1 + row % 5,), generator=random).tolist() for row in range(count - 2)]
    rows = [start + middles[row % 2] + end for row, end in enumerate(ends)]
    return [*rows, start[:30], rows[0]]


def distinct(rows):
    """The size of their prefix tree."""
    return len({tuple(row[:end]) for row in rows for end in range(1, len(row) + 1)})


def batch_of(model, head, rows, side="right"):
    width = max(map(len, rows)) + 2 * (side == "both")
    ids = torch.full((len(rows), width), -1)
    for place, row in zip(ids, rows, strict=True):
        before = {"right": 0, "left": width - len(row), "both": (width - len(row)) // 2}[side]
        place[before : before + len(row)] = torch.tensor(row)
    return _labelled(
        head, ids.masked_fill(ids < 0, model.config.pad_token_id), ids >= 0, torch.Generator().manual_seed(0)
    )


def _labelled(head, ids, real, random):
    lengths = real.sum(1)
    chosen = real & (torch.rand(real.shape, generator=random) < 0.4)
    targets = {
        "": {},
        "SequenceClassification": {"labels": lengths % 2},
        "TokenClassification": {"labels": (ids % 2).masked_fill(~chosen, -100)},
        "MaskedLM": {"labels": ids.masked_fill(~chosen, -100)},
        "CausalLM": {"labels": ids.masked_fill(~chosen | (real.cumsum(1) == 1), -100)},
        "Seq2SeqLM": {"labels": torch.randint(5, VOCAB, (len(ids), 3), generator=random)},
        "QuestionAnswering": {"start_positions": lengths // 3, "end_positions": lengths // 2},
    }
    return {"input_ids": ids, "attention_mask": real.long()} | targets[head]


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """Beside the largest value, as small ones are the differences of large ones."""
    scale = max(float(expected.detach().abs().max()), 1e-2)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale, msg=lambda text: f"{name}: {text}")


def step(model, batch):
    """The loss and the gradients. A model without a head gets a loss on its real tokens."""
    model.train().zero_grad()
    output = model(**batch)
    loss = output["loss"] if "loss" in output else output[0][batch["attention_mask"] == 1].sin().mean()
    loss.backward()
    return loss.detach(), {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def assert_same_step(stock, ours, batch, tolerance=1e-4):
    (loss, gradients), (our_loss, our_gradients) = step(stock, batch), step(ours, batch)
    assert_close(our_loss, loss, tolerance, "loss")
    assert list(our_gradients) == list(gradients)
    for name, gradient in gradients.items():
        assert_close(our_gradients[name], gradient, tolerance, name)


@torch.no_grad()
def assert_same_outputs(stock, ours, batch, tolerance=1e-4):
    expected, actual, real = stock.eval()(**batch), ours.eval()(**batch), batch["attention_mask"] == 1
    assert type(actual) is type(expected)
    assert _tensors(actual) == _tensors(expected)
    for name, value in expected.items():
        if isinstance(value, torch.Tensor):
            assert actual[name].shape == value.shape, name
            where = real if name in PER_TOKEN and value.shape[:2] == real.shape else ...
            assert_close(actual[name][where], value[where], tolerance, name)


def operations(run):
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


@contextmanager
def embedded(model):
    """The shapes of the ids that reach the model's embedding."""
    shapes = []
    with model.get_input_embeddings().register_forward_pre_hook(lambda _, args: shapes.append(tuple(args[0].shape))):
        yield shapes


def tokens_in(models, run):
    """How many tokens the first layer of these models gets, other than in `generate` or again for a checkpoint."""
    counts = []

    def count(_, args, kwargs):
        if torch._C._current_graph_task_id() < 0 and kwargs.get("past_key_values") is None:
            counts.append((args[0] if args else kwargs["hidden_states"])[..., 0].numel())

    with ExitStack() as hooks:
        for model in models if isinstance(models, list) else [models]:
            layers = next(part for part in model.modules() if isinstance(part, torch.nn.ModuleList))
            hooks.enter_context(layers[0].register_forward_pre_hook(count, with_kwargs=True))
        run()
    return sum(counts)


def _tensors(output):
    return [name for name, value in output.items() if isinstance(value, torch.Tensor)]
