"""Each family and head gives the stock loss, gradients and outputs, for less work."""

import logging
import re

import pytest

from padloom.unpadding.state import verdict_of
from tests.helpers import ROOT
from tests.unpadding import assert_same_outputs, assert_same_step, operations, padded_batch, step, twins

pytestmark = pytest.mark.slow

ENCODER = ("", "SequenceClassification", "TokenClassification", "MaskedLM")
DECODER = ("", "SequenceClassification", "CausalLM")
FAMILIES = {
    "bert": ("BERT", "packed", ENCODER),
    "roberta": ("RoBERTa", "packed", ENCODER),
    "xlm-roberta": ("XLM-R", "packed", ENCODER),
    "electra": ("ELECTRA", "packed", ENCODER),
    "distilbert": ("DistilBERT", "packed", ENCODER),
    "albert": ("ALBERT", "packed", ENCODER),
    "modernbert": ("ModernBERT", "packed", ENCODER),
    "mpnet": ("MPNet", "packed", ENCODER),
    "deberta-v2": ("DeBERTa-v2", "groups", ENCODER),
    "gpt2": ("GPT-2", "packed", (*DECODER, "TokenClassification")),
    "llama": ("Llama", "packed", (*DECODER, "TokenClassification")),
    "qwen3": ("Qwen3", "packed", DECODER),
    "mistral": ("Mistral", "packed", DECODER),
    "mixtral": ("Mixtral", "packed", DECODER),
    "gemma2": ("Gemma 2", "packed", DECODER),
    "gpt_neox": ("GPT-NeoX", "packed", DECODER),
    "phi": ("Phi", "packed", DECODER),
    "opt": ("OPT", "packed", DECODER),
    "mpt": ("MPT", "packed", DECODER),
    "bloom": ("Bloom", "groups", DECODER),
    "lfm2": ("LFM2", "groups", ("", "CausalLM")),
    "mamba": ("Mamba", "groups", ("CausalLM",)),
    "qwen3_next": ("Qwen3-Next", "groups", ("CausalLM",)),
    "t5": ("T5", "packed", ("Seq2SeqLM", "TokenClassification")),
    "bart": ("BART", "groups", ("Seq2SeqLM",)),
    "convbert": ("ConvBERT", "as before", ("SequenceClassification", "MaskedLM")),
    "fnet": ("FNet", "as before", ("", "MaskedLM")),
}
CASES = [(family, head) for family, (_, _, heads) in FAMILIES.items() for head in heads]


@pytest.mark.parametrize(("family", "head"), CASES)
def test_the_same_results_for_less_work(family, head):
    stock, ours = twins(family, head)
    way = FAMILIES[family][1]
    assert verdict_of(ours)[0].way == way
    for left in (True, False):
        batch = padded_batch(stock, head, left=left)
        assert_same_step(stock, ours, batch)
        assert_same_outputs(stock, ours, batch)
    if way != "as before":
        assert operations(lambda: step(ours, batch)) < 0.5 * operations(lambda: step(stock, batch))


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert", "gpt2", "llama", "mistral", "gemma2", "opt"])
def test_eager_attention(family):
    head = FAMILIES[family][2][-1]
    stock, ours = twins(family, head, attention="eager")
    batch = padded_batch(stock, head)
    assert_same_step(stock, ours, batch)
    assert operations(lambda: step(ours, batch)) < 0.5 * operations(lambda: step(stock, batch))


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "modernbert", "llama"])
def test_extractive_answers(family):
    stock, ours = twins(family, "QuestionAnswering")
    batch = padded_batch(stock, "QuestionAnswering")
    assert_same_step(stock, ours, batch)
    assert_same_outputs(stock, ours, batch)
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    assert_same_outputs(stock, ours, inputs)
    assert operations(lambda: ours(**inputs)) < 0.5 * operations(lambda: stock(**inputs))
    assert batch["attention_mask"].gather(1, ours(**inputs).start_logits.argmax(1, keepdim=True)).all()


def test_a_window_that_a_mask_would_override_is_kept():
    stock, ours = twins("modernbert", "MaskedLM", local_attention=24)
    assert_same_step(stock, ours, padded_batch(stock, "MaskedLM"))


@pytest.mark.parametrize(
    ("family", "level", "line"),
    [
        ("bert", logging.INFO, "BertModel can pack its batches. It keeps their sequences apart by position_ids."),
        (
            "bloom",
            logging.INFO,
            "BloomModel can run its batches in groups of similar length. "
            "It cannot pack them, because the examples of a row see each other.",
        ),
        ("fnet", logging.WARNING, "FNetModel runs as before, because the padding changes its results."),
    ],
)
def test_one_log_line_says_which_way_and_why(family, level, line, caplog):
    with caplog.at_level(logging.INFO, "padloom"):
        _, ours = twins(family, "")
        step(ours, padded_batch(ours, ""))
    assert [record for record in caplog.record_tuples if record[0] == "padloom"] == [
        ("padloom", level, f"padloom.unpad: {line}")
    ]


def test_the_guide_lists_the_families_as_they_are_found():
    rows = re.findall(r"^\| \*\*(.*?)\*\* \|.*\| (.*) \|$", (ROOT / "docs/unpad.md").read_text(), re.MULTILINE)
    listed = {name: way.lower() for way, names in rows for name in names.split(", ")}
    assert listed == {name: way for name, way, _ in FAMILIES.values()}
