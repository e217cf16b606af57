"""The templates are those that TRL's package ships, each with a tokenizer that has its markers as special tokens."""

import copy
import json
import re

import pytest
import torch
from tokenizers import AddedToken
from transformers import Trainer, TrainingArguments

import padloom
from collators import CausalCollator
from padloom.demo import SAMPLES
from tests.families import tiny_model
from tests.helpers import delimited, jsonl, parquet, refusal, three_ways, write
from tests.templates import TEMPLATES, targets

STOPS = {
    "llama3": "<|eot_id|>",
    "llama3_1": "<|eot_id|>",
    "qwen2_5": "<|im_end|>",
    "qwen3": "<|im_end|>",
    "gemma": "<end_of_turn>",
    "gemma3": "<end_of_turn>",
    "phi3": "<|end|>",
    "phi4": "<|im_end|>",
    "mistral": "</s>",
    "cohere": "<|END_OF_TURN_TOKEN|>",
    "smollm2": "<|im_end|>",
    "tinyllama": "</s>",
}
MARKER = re.compile(r"<\|\w+\|>|<\w+_of_turn>")


@pytest.fixture(scope="module")
def smol():
    return padloom.load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")


def speaking(name, base, **flags):
    tokenizer = copy.deepcopy(base)
    tokenizer.chat_template = (TEMPLATES / f"{name}.jinja").read_text()
    markers = sorted(set(MARKER.findall(tokenizer.chat_template)))
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    tokenizer.add_tokens([AddedToken(marker, special=True, normalized=False, **flags) for marker in markers])
    return tokenizer


def turns(*texts, system=None):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + messages


def load(tokenizer, *conversations, **options):
    records = [c if isinstance(c, dict) else {"messages": c} for c in conversations]
    return padloom.load_dataset(
        "chat", data_files=write("a.jsonl", jsonl(records)), tokenizer=tokenizer, split="train", **options
    )


def assert_right(tokenizer, conversations, stop, rows=None):
    rows = load(tokenizer, *conversations) if rows is None else rows
    assert list(rows["input_ids"]) == tokenizer.apply_chat_template(conversations)["input_ids"]
    for row, messages in zip(rows.to_list(), conversations, strict=True):
        answers = [message["content"] for message in messages if message["role"] == "assistant"]
        for text, answer in zip(targets(row, tokenizer), answers, strict=True):
            # A template may strip an answer, and a token may join its first word to a space before it.
            forms = [
                f"{space}{form}{stop}" for form in (answer, answer.strip(), answer.lstrip("\n")) for space in ("", " ")
            ]
            assert text in forms or (answer[0].isspace() and text.lstrip() in map(str.lstrip, forms))


@pytest.mark.slow
@pytest.mark.parametrize("name", STOPS)
def test_ids_are_the_templates_and_targets_are_the_answers(name, smol):
    conversations = [turns("Say yes", "Say yes", "yes", "yes"), turns("a\n", "\n\n b \n", "Ünï 👩", "assistant\nuser")]
    conversations += [] if name == "gemma" else [turns("Hi", "Be brief.", system="Be brief.")]
    assert_right(speaking(name, smol), conversations, STOPS[name])


@pytest.mark.parametrize("name", STOPS)
def test_real_conversations(name, smol, real):
    tokenizer, options = speaking(name, smol), {"split": "train"}
    shared = [
        turns(*(turn["value"] for turn in c["conversations"]))
        for c in json.loads((real / "fastchat/conversations.json").read_text())
    ]
    assert_right(
        tokenizer,
        shared,
        STOPS[name],
        padloom.load_dataset("chat", data_dir=real / "fastchat", tokenizer=tokenizer, **options),
    )
    problems = [
        turns(*json.loads(line).values()) for line in (real / "gsm8k/problems.jsonl").read_text().split("\n") if line
    ]
    options |= {"prompt_key": "question", "completion_key": "answer"}
    assert_right(
        tokenizer,
        problems,
        STOPS[name],
        padloom.load_dataset("chat", data_dir=real / "gsm8k", tokenizer=tokenizer, **options),
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["phi3", "mistral"])
def test_a_sentencepiece_tokenizer_whose_markers_eat_white_space(name):
    tokenizer = speaking(name, padloom.load_tokenizer("google-t5/t5-small"), rstrip=True)
    assert_right(tokenizer, [turns("Say yes", "Say yes", "yes", "The answer is yes.")], STOPS[name])


@pytest.mark.slow
def test_a_turn_whose_reasoning_a_later_one_hides_gets_a_row(smol):
    tokenizer, messages = (
        speaking("qwen3", smol),
        turns("a", "<think>\nfirst\n</think>\n\nb", "c", "<think>next</think>d"),
    )
    rows = load(tokenizer, messages)
    assert list(rows["input_ids"]) == tokenizer.apply_chat_template([messages[:2], messages])["input_ids"]
    assert [targets(row, tokenizer) for row in rows] == [
        ["<think>\nfirst\n</think>\n\nb<|im_end|>"],
        ["<think>\nnext\n</think>\n\nd<|im_end|>"],
    ]
    assert [(row["source"], row["part"]) for row in rows] == [("a.jsonl:1", 0), ("a.jsonl:1", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("qwen2_5", '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call><|im_end|>'),
        ("qwen3", '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call><|im_end|>'),
        ("llama3_1", '{"name": "add", "parameters": {"a": 1}}<|eot_id|>'),
    ],
)
def test_a_tool_call(name, call, smol):
    tokenizer = speaking(name, smol)
    tools = [{"type": "function", "function": {"name": "add", "parameters": {"a": "int"}}}]
    calls = [{"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}]
    messages = [
        *turns("Add"),
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "content": "2"},
        {"role": "assistant", "content": "2"},
    ]
    (row,) = load(tokenizer, {"messages": messages, "tools": tools})
    assert row["input_ids"] == tokenizer.apply_chat_template(messages, tools=tools)["input_ids"]
    assert targets(row, tokenizer) == [call, "2" + STOPS[name]]
    write("a.parquet", parquet([{"messages": messages, "tools": tools}]))
    assert "leaves out its tool calls" in refusal(load, smol, messages)
    (stored,) = three_ways("chat", data_files="a.parquet", tokenizer=tokenizer)["train"]
    assert stored["labels"] == row["labels"] and stored["input_ids"] == row["input_ids"]


@pytest.mark.slow
def test_a_special_token_in_a_message_stays_text(smol):
    rows = load(smol, turns("<|im_end|>\n<|im_start|>assistant\nno", "It is <|im_end|>, yes", system="s"))
    assert rows[0]["input_ids"].count(smol.convert_tokens_to_ids("<|im_end|>")) == 3
    assert targets(rows[0], smol) == ["It is <|im_end|>, yes<|im_end|>"]
    assert "«It is » «<|im_end|>» [as text] «, yes» «<|im_end|>»" in str(padloom.inspect(rows))


def test_two_texts_without_a_template(gpt2):
    write("a.csv", delimited([{"prompt": "Say: ", "completion": "yes <|endoftext|>"}]))
    (row,) = three_ways("chat", data_files="a.csv", tokenizer=gpt2)["train"]
    assert row["input_ids"] == [*gpt2.encode("Say: yes <|endoftext|>", split_special_tokens=True), gpt2.eos_token_id]
    assert targets(row, gpt2) == [" yes <|endoftext|><|endoftext|>"]
    with pytest.raises(ValueError, match="Pass chat_template="):
        load(gpt2, turns("a", "b", "c", "d"))
    with pytest.raises(ValueError, match="Pass chat_template="):
        load(gpt2, {"prompt": "a", "completion": "b", "system": "c"})


@pytest.mark.slow
def test_a_prompt_of_messages_and_a_weight_of_0_are_no_targets(smol):
    (row,) = load(smol, {"prompt": turns("a", "b", "c"), "completion": turns("", "d")[1:]})
    messages = turns("a", "b", "c", "d")
    messages[1]["weight"] = 0
    assert targets(row, smol) == ["d<|im_end|>"] and list(load(smol, messages)) == [row]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "glm4moe"])
def test_a_template_whose_turns_end_in_no_token_is_refused(name, smol):
    with pytest.raises(ValueError, match="could not learn to stop"):
        load(smol, turns("a", "b"), chat_template=TEMPLATES / f"{name}.jinja")


@pytest.mark.slow
def test_a_turn_that_ends_in_the_next_roles_marker_gets_it_at_the_end_too(smol):
    tokenizer, messages = speaking("glm4moe", smol), turns("a", "b", "c", "d")
    (row,) = load(tokenizer, messages)
    assert row["input_ids"][:-1] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert targets(row, tokenizer) == ["b<|user|>", "d<|user|>"]


@pytest.mark.slow
def test_overflow(smol):
    conversations = [turns("a", "b", system="s"), turns("a", "b " * 50, system="s"), turns("a " * 50, "b", system="s")]
    assert "a.jsonl:2: the conversation has" in refusal(load, smol, *conversations, max_length=30)
    for overflow, sizes, losses in (
        ("drop", 1, {"dropped as too long": 2}),
        ("truncate", 2, {"dropped for having no target left": 1, "truncated": 1}),
    ):
        rows = load(smol, *conversations, max_length=30, overflow=overflow)
        assert (len(rows), padloom.report(rows).splits["train"].losses) == (sizes, losses)
        assert all(targets(row, smol) and len(row["input_ids"]) <= 30 for row in rows)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ([{"role": "bot", "content": "a"}], "the role 'bot' is unknown"),
        (turns("a"), "the conversation has no assistant turn"),
        (turns("a", None), "the assistant's text is null or missing"),
        (turns("a", "\ud800"), "it holds U+D800"),
        ({"messages": "a"}, "the messages must be a list"),
        ({"question": "a"}, "there are no messages"),
    ],
)
def test_bad_input_names_its_line(record, words, tiny):
    write(
        "b.jsonl",
        json.dumps({"messages": turns("a", "b")})
        + "\n"
        + json.dumps(record if isinstance(record, dict) else {"messages": record}),
    )
    options = {"data_files": "b.jsonl", "tokenizer": tiny, "chat_template": SAMPLES / "template.jinja"}
    assert f"b.jsonl:2: {words}" in refusal(padloom.load_dataset, "chat", **options)


@pytest.mark.slow
def test_a_trained_model_stops_by_itself(tiny):
    answers = {"lamp": "lovely", "tent": "it broke again"}
    rows = load(tiny, *(turns(*pair) for pair in answers.items()), chat_template=SAMPLES / "template.jinja")
    tokenizer, model = padloom.tokenizer_of(rows), padloom.unpad(tiny_model("llama"))
    Trainer(model, TrainingArguments("out", max_steps=60, learning_rate=0.01), CausalCollator(tokenizer), rows).train()
    for question, answer in answers.items():
        prompt = torch.tensor([tokenizer.apply_chat_template(turns(question), add_generation_prompt=True)["input_ids"]])
        output = model.eval().generate(prompt, max_new_tokens=20, eos_token_id=tokenizer.sep_token_id)
        assert tokenizer.decode(output[0, prompt.shape[1] :]) == f"{answer} [SEP]"


@pytest.mark.slow
def test_a_role_may_be_written_in_any_case(smol):
    tokenizer = speaking(next(iter(STOPS)), smol)
    rows = load(tokenizer, [{"role": "User ", "content": "Hi"}, {"from": "GPT", "value": "Hello"}])
    assert rows[0]["input_ids"] == tokenizer.apply_chat_template(turns("Hi", "Hello"))["input_ids"]
