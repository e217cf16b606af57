"""Under every template, each part of a conversation is in its rows, or the load names the part that would be lost."""

import json
import random
import re

import pytest

import padloom
from loading_scripts.conversations.encoder import ChatEncoder
from loading_scripts.conversations.layouts import ChatLayout
from loading_scripts.conversations.messages import BadChat, Conversation, Message
from loading_scripts.conversations.template import Template
from loading_scripts.conversations.turns import TurnFinder
from loading_scripts.core.counts import Counts
from loading_scripts.tokens.encoder import Encoder
from tests.helpers import jsonl, refusal, write
from tests.templates import NAMES, byte_level, targets

FOR_IMAGES = re.compile(r"idefics|llava_next|smolvlm(_training)?$")
"""These take no message whose content is a string."""
PARAMETERS = {"type": "object", "properties": {"port": {"type": "string", "description": "A port."}}, "required": []}
NAMED = re.compile(r"tool calls|its tools|reasoning|system message|of the role '\w+'|content and thinking|single tool")


class Drawn:
    """A conversation in which each part has a word of its own."""

    def __init__(self, seed):
        self.random, self.learned, self.given, self.arguments = random.Random(seed), [], [], []
        has = {part: seed == 0 or self.random.random() < 0.5 for part in ("system", "tools", "calls", "reasoning")}
        self.has, self.record = has, {"messages": []}
        if has["system"]:
            self.add(self.random.choice(["system", "developer"]))
        if has["tools"]:
            self.record["tools"] = [{"name": self.word(self.given), "description": "Tides.", "parameters": PARAMETERS}]
        for _ in range(2):
            self.add("user")
            if has["calls"]:
                self.add("assistant", tool_calls=[self.call() for _ in range(self.random.choice([1, 1, 2]))])
                self.add("tool")
            self.add("assistant")

    def word(self, words):
        words.append(f"w{len(self.learned) + len(self.given):03}x")
        return words[-1]

    def call(self):
        self.arguments.append(arguments := {"port": f"Brest {self.word(self.learned)}"})
        written = self.random.choice([arguments, json.dumps(arguments)])
        return {"type": "function", "function": {"name": self.word(self.learned), "arguments": written}}

    def add(self, role, **keys):
        words = self.learned if role == "assistant" else self.given
        content = "" if keys else self.random.choice(["{}", "Say {}.", " {}\n"]).format(self.word(words))
        if role == "assistant" and self.has["reasoning"]:
            key = self.random.choice(["reasoning_content", "reasoning", "thinking", None])
            keys |= {key: self.word(words)} if key else {}
            content = content if key else f"<think>\n{self.word(words)}\n</think>\n\n{content}"
        self.record["messages"].append({"role": role, "content": content, **keys})

    def check(self, rows, tokenizer):
        learned = "\n".join(text for row in rows for text in targets(row, tokenizer))
        whole = tokenizer.decode(rows[-1]["input_ids"])
        assert [word for word in self.learned if word not in learned] == []
        assert [word for word in self.given if word in learned or word not in whole] == []
        for word in self.learned:  # Each answer is a target in one row.
            assert sum(word in "".join(targets(row, tokenizer)) for row in rows) == 1
        assert '\\"' not in learned and "{'" not in learned
        objects = [json.JSONDecoder().raw_decode(learned, m.start())[0] for m in re.finditer(r'\{\s*"port"', learned)]
        assert objects == self.arguments if objects else all(each["port"] in learned for each in self.arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if not FOR_IMAGES.match(name)])
def test_each_part_is_in_the_rows_or_is_named(name):
    tokenizer, served = byte_level(name), 0
    encoder = ChatEncoder(Encoder(tokenizer))
    for seed in range(24):
        drawn, counts = Drawn(seed), Counts()
        try:
            found = encoder.rows(ChatLayout().chat(drawn.record, [], counts), counts)
        except BadChat as problem:
            assert NAMED.search(str(problem)), (seed, problem)
            continue
        rows = []
        for ids, _, is_target in (encoder.encode([row]) for row in found):
            labels = [token if target else -100 for token, target in zip(ids.tolist(), is_target, strict=True)]
            rows.append({"input_ids": ids.tolist(), "labels": labels})
        drawn.check(rows, tokenizer)
        served += 1
    assert served


def load(name, record, **options):
    path = write("a.jsonl", jsonl([record]))
    return padloom.load_dataset("chat", data_files=path, tokenizer=byte_level(name), split="train", **options)


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "qwen3_coder", "glm4moe", "gemma4_v10", "mistral_large_4"])
def test_templates_that_take_every_part(name):
    drawn = Drawn(0)
    drawn.check(load(name, drawn.record).to_list(), byte_level(name))


ASKED = {"role": "user", "content": "Tide?"}
ANSWERED = {"role": "assistant", "content": "High."}
CALL = {"id": "call_62136354", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Brest"}'}}
CALLED = [ASKED, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "7 m"}, ANSWERED]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("qwen2_5", '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call><|im_end|>'),
        ("llama3_1", '{"name": "tide", "parameters": {"port": "Brest"}}<|eot_id|>'),
        ("mistral_nemo", '[TOOL_CALLS][{"name": "tide", "arguments": {"port": "Brest"}, "id": "call00001"}]</s>'),
        ("gptoss", ' to=functions.tide<|channel|>commentary json<|message|>{"port": "Brest"}<|call|>'),
        (
            "deepseekv3",
            '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n{"port":"Brest"}\n```'
            "<｜tool▁call▁end｜><｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
        ),
    ],
)
def test_arguments_that_are_a_string_of_json(name, call):
    assert targets(load(name, {"messages": CALLED})[0], byte_level(name))[0] == call


@pytest.mark.parametrize(
    ("name", "record", "words", "part"),
    [
        ("gemma3", {"messages": [ASKED, ANSWERED], "tools": [{"name": "tide"}]}, "leaves out its tools", "tools"),
        ("deepseek_r1_distill", {"messages": [ASKED, ANSWERED | {"thinking": "Hm"}]}, "its reasoning", "reasoning"),
        ("phi3", {"messages": [ASKED, CALLED[2], ANSWERED]}, "message 2, of the role 'tool'", "tool_calls"),
        ("cohere", {"messages": CALLED}, "takes no tool calls", "tool_calls"),
        ("mistral_nemo", {"messages": [ASKED, ANSWERED], "system": "Be brief."}, "of the role 'system'", "system"),
        ("gemma", {"messages": [ASKED, ANSWERED], "system": "Be brief."}, "takes no system message", "system"),
    ],
)
def test_what_a_template_leaves_out_is_refused_until_it_is_omitted(name, record, words, part):
    message = refusal(load, name, record)
    assert message.startswith("a.jsonl:1:") and words in message and re.search(rf"omit=\[.{part}.\]", message)
    rows = load(name, record, omit=part)
    assert rows[0]["input_ids"] == byte_level(name).apply_chat_template([ASKED, ANSWERED])["input_ids"]
    assert padloom.report(rows).splits["train"].losses == {f"with {part} omitted": 1}


def test_a_role_that_the_template_lacks_gets_its_stand_in():
    for name, role in (("qwen2_5", "system"), ("gptoss", "developer")):
        (row,) = load(name, {"messages": [{"role": "developer", "content": "Be brief."}, ASKED, ANSWERED]})
        expected = [{"role": role, "content": "Be brief."}, ASKED, ANSWERED]
        assert row["input_ids"] == byte_level(name).apply_chat_template(expected)["input_ids"]


def test_a_template_that_reads_how_a_message_begins():
    result = {"role": "user", "content": "<tool_response>\n7 m\n</tool_response>"}
    messages = [ASKED, ANSWERED | {"reasoning_content": "Hm"}, result, ANSWERED]
    (row,) = load("qwen3", {"messages": messages})
    assert row["input_ids"] == byte_level("qwen3").apply_chat_template(messages)["input_ids"]
    assert targets(row, byte_level("qwen3")) == ["<think>\nHm\n</think>\n\nHigh.<|im_end|>", "High.<|im_end|>"]


def test_hidden_reasoning_of_a_turn_that_is_not_learned_is_counted():
    rows = load("qwen3", {"messages": [ASKED, ANSWERED | {"reasoning": "Hm"}, ASKED, ANSWERED]}, turns="last")
    assert [targets(row, byte_level("qwen3")) for row in rows] == [["High.<|im_end|>"]]
    assert padloom.report(rows).splits["train"].losses == {"unlearned turns whose reasoning the template leaves out": 1}


@pytest.mark.parametrize("extra", [{"name": "Tides"}, {"tool_calls": [CALL]}])
def test_a_long_conversation_is_rendered_no_more_often_than_a_short_one(extra, monkeypatch):
    render, sizes = Template.render, []
    monkeypatch.setattr(Template, "render", lambda *a, **k: sizes.append(len(a[1].messages)) or render(*a, **k))
    (row,) = load("qwen2_5", {"messages": [ASKED, ANSWERED | extra] * 1000}, max_length=None)
    assert len(targets(row, byte_level("qwen2_5"))) == 1000 and sum(size > 10 for size in sizes) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if not ("training" in name or FOR_IMAGES.match(name))])
def test_an_outline_gives_the_turns_that_marks_give(name):
    def outcome(finder, chat):
        try:
            text, turns, lost = finder.rendered(chat)
            return text, list(turns), lost
        except BadChat as problem:
            return str(problem)

    rng, template = random.Random(name), Template(byte_level(name))
    quick, marking = TurnFinder(template), TurnFinder(template)
    marking._outline = lambda *_: None
    texts = ["a", "é b\nc", "a", "a\n", "\n\nb ", " ", "x</think>y", "<tool_response>a</tool_response>"]
    for _ in range(60):
        messages = [Message("system", rng.choice(texts))] * rng.randrange(2)
        for _ in range(rng.randint(1, 2)):
            reasoning = rng.choice([None, None, *texts[:6]])
            answer = Message("assistant", rng.choice(texts[:7]), rng.random() < 0.8, reasoning, rng.random() < 0.5)
            messages += [Message("user", rng.choice(texts)), answer]
        assert outcome(quick, Conversation(messages)) == outcome(marking, Conversation(messages)), messages
