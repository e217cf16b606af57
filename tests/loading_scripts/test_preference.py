import json

import pytest
import torch

import padloom
from collators import PreferenceCollator
from padloom.demo import SAMPLES
from tests.helpers import delimited, jsonl, parquet, refusal, three_ways, write
from tests.loading_scripts.test_spans import TINY, losses
from tests.templates import byte_level

OPTIONS = {"tokenizer": TINY, "chat_template": SAMPLES / "template.jinja", "split": "train"}
QUESTION, SIDES = {"role": "user", "content": "what about it"}, {"chosen": "it is sturdy", "rejected": "it broke"}
AS_MESSAGES = {key: [{"role": "assistant", "content": text}] for key, text in SIDES.items()}
WHOLE = {key: [QUESTION, *answer] for key, answer in AS_MESSAGES.items()}
PLAIN = {"prompt": "what about it"} | SIDES


def load(content, name="a.jsonl", **options):
    path = write(name, jsonl(content) if isinstance(content, list) else content)
    return padloom.load_dataset("preference", data_files=path, **OPTIONS | options)


def as_chats(conversations, **options):
    records = [{"messages": messages} for messages in conversations]
    return list(padloom.load_dataset("chat", records=records, **OPTIONS | options)["input_ids"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [PLAIN]),
        ("a.jsonl", [{"prompt": [QUESTION]} | AS_MESSAGES]),
        ("a.jsonl", [WHOLE]),
        ("a.jsonl", [WHOLE | {"prompt": "what about it", "messages": WHOLE["chosen"], "score_chosen": 8}]),
        ("a.jsonl", [{"instruction": "what about it", "input": "", "output": "it works"} | SIDES]),
        ("a.jsonl", [{"system": "", "question": "what about it"} | SIDES]),
        ("a.jsonl", [{"system": "", "input": "what about it"} | SIDES]),
        (
            "a.jsonl",
            [
                {"conversations": [{"from": "human", "value": "what about it"}]}
                | {k: {"from": "gpt", "value": v} for k, v in SIDES.items()}
            ],
        ),
        ("a.csv", delimited([PLAIN])),
        ("a.csv", delimited([{key: json.dumps(value) for key, value in WHOLE.items()}])),
        ("a.parquet", parquet([WHOLE])),
    ],
    ids=range(11),
)
def test_each_side_has_the_ids_of_chat(name, content):
    (row,) = load(content, name)
    assert [row["chosen_ids"], row["rejected_ids"]] == as_chats(WHOLE.values()) and row["prompt_length"] == 10


def test_shared_turns_are_the_prompt_even_beside_a_prompt_column():
    start = [{"role": "system", "content": "a shop"}, QUESTION, AS_MESSAGES["chosen"][0], QUESTION]
    sides = {key: start + answer for key, answer in AS_MESSAGES.items()}
    for record in (sides, sides | {"prompt": "what about it"}):
        (row,) = load([record])
        assert [row["chosen_ids"], row["rejected_ids"]] == as_chats(sides.values())
        assert len(row["chosen_ids"]) - row["prompt_length"] == 4


def test_a_template_that_drops_earlier_reasoning():
    thought = {"role": "assistant", "content": "<think>\nhm\n</think>\n\nYes."}
    options = {"tokenizer": byte_level("qwen3"), "chat_template": None}
    rows = load([{"prompt": [QUESTION], "chosen": [thought], "rejected": AS_MESSAGES["rejected"]}], **options)
    assert "hm" in padloom.tokenizer_of(rows).decode(rows[0]["chosen_ids"][rows[0]["prompt_length"] :])
    record = {"prompt": [QUESTION], "chosen": [thought, QUESTION, thought], "rejected": [thought]}
    assert "reasoning" in refusal(load, [record], **options)


def test_equal_sides_are_dropped_also_after_a_cut():
    records = [PLAIN, PLAIN | {"rejected": "It is STURDY"}, PLAIN | {"rejected": "it is noisy"}]
    assert losses(load(records)) == {"dropped for having equal sides": 1}
    assert "a.jsonl:1: the conversation has 14 tokens" in refusal(load, records, max_length=12)
    rows = load(records, max_length=12, overflow="truncate")
    assert list(map(len, (rows["chosen_ids"], rows[0]["chosen_ids"]))) == [1, 12]
    assert losses(rows)["dropped for having equal sides after the cut"] == losses(rows)["truncated"] == 1
    assert len(load([*records, PLAIN | {"chosen": "it"}], max_length=13, overflow="drop")) == 1


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (PLAIN | {"rejected": None}, "'rejected' is missing"),
        (PLAIN | {"chosen": " "}, "'chosen' is missing"),
        (WHOLE | {"rejected": [QUESTION]}, "'rejected' has no assistant's turn"),
        (AS_MESSAGES, "prompt_key="),
        ({"prompt": "", "chosen": "yes", "rejected": "no"}, "'prompt' is missing"),
        (PLAIN | {"chosen": 3}, "3"),
    ],
)
def test_bad_pairs(record, words):
    message = refusal(load, [PLAIN, record])
    assert message.startswith("a.jsonl:2: ") and words in message


def test_other_keys():
    record = {"ask": "what about it", "good": SIDES["chosen"], "bad": SIDES["rejected"]}
    assert "chosen_key=" in refusal(load, [record])
    assert load([record], prompt_key="ask", chosen_key="good", rejected_key="bad")[0] == load([PLAIN])[0]


@pytest.mark.slow
def test_a_hold_out_keeps_a_prompts_pairs_together():
    options = {"data_dir": SAMPLES / "preference", **OPTIONS, "split": None}
    splits = three_ways("preference", split_ratios="1/1", **options)
    found = padloom.inspect(padloom.load_dataset("preference", split_ratios="1/1", **options))
    first, second = ({tuple(row["chosen_ids"][: row["prompt_length"]]) for row in rows} for rows in splits.values())
    assert second and not first & second and not found.leaks.count


def by_trl(records, tokenizer):
    """TRL's rows and its collator."""
    import datasets
    import transformers
    import trl

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=0, n_embd=12))
    arguments = trl.DPOConfig("out", max_length=None, bf16=False, pad_to_multiple_of=None)
    reference = transformers.GPT2LMHeadModel(model.config)
    trainer = trl.DPOTrainer(model, reference, arguments, None, datasets.Dataset.from_list(records), None, tokenizer)
    return trainer.train_dataset, trainer.data_collator


def assert_as_trl(rows, records, tokenizer):
    theirs, collator = by_trl(records, tokenizer)
    theirs = [row for row in theirs if row["chosen_ids"] != row["rejected_ids"]]
    torch.testing.assert_close(dict(PreferenceCollator(tokenizer)(list(rows))), collator(theirs))


@pytest.mark.slow
def test_whole_transcripts_take_no_template():
    tokenizer = padloom.load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    endings = [(" Yes.", " No."), (" Yes, it is.", " Yes, and why?"), (" Certainly", " Certain")]
    start = "\n\nHuman: Is it high tide?\n\nAssistant:"
    records = [{"chosen": start + chosen, "rejected": start + rejected} for chosen, rejected in endings]
    assert_as_trl(load(records, tokenizer=tokenizer, chat_template=None), records, tokenizer)


@pytest.mark.parametrize(("folder", "equal"), [("dpo_pairs", 0), ("polite_pairs", 6)])
def test_real_pairs_give_the_batch_of_trl(real, folder, equal):
    tokenizer, records = padloom.load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"), []
    roles = {"human": "user", "gpt": "assistant", "system": "system"}
    for record in json.loads((real / folder / "train.json").read_bytes()):
        if "instruction" in record:
            asked = "\n\n".join(filter(None, [record["instruction"], record["input"]]))
            record = {"conversations": [{"from": "human", "value": asked}]} | {
                key: {"from": "gpt", "value": record[key]} for key in SIDES
            }
        parts = {"prompt": record["conversations"]} | {key: [record[key]] for key in SIDES}
        records.append(
            {k: [{"role": roles[m["from"]], "content": m["value"]} for m in own] for k, own in parts.items()}
        )
    rows = padloom.load_dataset("preference", data_dir=real / folder, tokenizer=tokenizer, max_length=None)["train"]
    assert losses(rows).get("dropped for having equal sides", 0) == equal
    assert_as_trl(rows, records, tokenizer)
