"""Each layout gives the rows of the same conversation in plain messages, and no part of a record goes unnoticed."""

import copy
import json

import datasets
import pytest

import padloom
from tests.helpers import delimited, jsonl, parquet, refusal, three_ways, write
from tests.templates import byte_level, targets

QWEN = byte_level("qwen2_5")
SCHEMA = {"name": "tide", "description": "Tides.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": SCHEMA}]
FUNCTION = {"name": "tide", "arguments": {"port": "Brest"}}
AS_STRING = {"name": "tide", "arguments": '{"port": "Brest"}'}


def said(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


PLAIN = said(("user", "Tide?"), ("assistant", "High."))
WITH_INPUT = said(("user", "Tide?\n\nBrest"), ("assistant", "High."))
WITH_SYSTEM = said(("system", "Be brief.")) + PLAIN
CALLING = [
    PLAIN[0],
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": FUNCTION}]},
    *said(("tool", '{"m": 7}')),
    PLAIN[1],
]


def load(*records, tokenizer=QWEN, **options):
    path = write("a.jsonl", jsonl(records))
    return padloom.load_dataset("chat", data_files=path, tokenizer=tokenizer, split="train", **options)


def text_of(messages, tokenizer=QWEN, **options):
    return tokenizer.apply_chat_template(messages, tokenize=False, **options)


def shared_gpt(*pairs):
    return [{"from": role, "value": text} for role, text in pairs]


LAYOUTS = [
    ({"instruction": "Tide?", "input": "", "output": "High."}, PLAIN, None),
    ({"instruction": "Tide?", "input": "Brest", "output": "High."}, WITH_INPUT, None),
    ({"instruction": "Tide?", "context": "Brest", "response": "High."}, WITH_INPUT, None),
    (
        {"instruction": "Tide?", "output": "High.", "system": "Be brief.", "history": [["Hi", "Hello"]]},
        said(("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello")) + PLAIN,
        None,
    ),
    ({"prompt": "Tide?", "completion": "High.", "system": "Be brief."}, WITH_SYSTEM, None),
    ({"messages": PLAIN, "system": "Be brief.", "tools": "[]"}, WITH_SYSTEM, None),
    ({"messages": WITH_SYSTEM, "system": "Be brief."}, WITH_SYSTEM, None),
    (
        {
            "conversations": shared_gpt(
                ("human", "Tide?"),
                ("function_call", json.dumps(FUNCTION)),
                ("observation", '{"m": 7}'),
                ("gpt", "High."),
            ),
            "tools": json.dumps([SCHEMA]),
        },
        CALLING,
        TOOLS,
    ),
    (
        {
            "messages": [
                PLAIN[0],
                {"role": "assistant", "function_call": AS_STRING},
                {"role": "function", "name": "tide", "content": '{"m": 7}'},
                PLAIN[1],
            ],
            "functions": [SCHEMA],
        },
        CALLING,
        TOOLS,
    ),
    (
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Ti"}, {"type": "text", "value": "de?"}]},
                {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(AS_STRING)}]},
                {"role": "tool", "content": {"m": 7}},
                {"role": "assistant", "content": [{"type": "text", "value": "High."}]},
            ],
            "tools": TOOLS,
        },
        CALLING,
        TOOLS,
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "parquet"])
@pytest.mark.parametrize(("record", "messages", "tools"), LAYOUTS, ids=range(len(LAYOUTS)))
def test_a_layout_loads_with_no_option(record, messages, tools, kind):
    if kind == "parquet":  # Mixed objects get Arrow's JSON type.
        datasets.Dataset.from_list([record], on_mixed_types="use_json").to_parquet("a.parquet")
    else:
        cells = {key: value if isinstance(value, str) else json.dumps(value) for key, value in record.items()}
        write(f"a.{kind}", {"jsonl": jsonl([record]), "json": json.dumps([record]), "csv": delimited([cells])}[kind])
    rows = padloom.load_dataset("chat", data_files=f"a.{kind}", tokenizer=QWEN, split="train")
    assert QWEN.decode(rows[0]["input_ids"]) == text_of(messages, tools=tools)
    assert len(targets(rows[0], QWEN)) == sum(message["role"] == "assistant" for message in messages)
    assert padloom.report(rows).remarks()[:-1] == [] and padloom.report(rows).splits["train"].losses == {}


def test_arrows_json_type_keeps_a_null_argument_and_gives_plain_texts():
    calls = [{"function": {"name": "tide", "arguments": arguments}} for arguments in ({"port": None}, {"day": 1})]
    messages = [PLAIN[0], {"role": "assistant", "content": "", "tool_calls": calls}]
    features = datasets.Features(messages=datasets.List(datasets.Json()), tools=datasets.List(datasets.Json()))
    datasets.Dataset.from_list([{"messages": messages, "tools": TOOLS}], features=features).to_parquet("a.parquet")
    (row,) = three_ways("chat", data_files="a.parquet", tokenizer=QWEN)["train"]
    assert QWEN.decode(row["input_ids"]) == text_of(messages, tools=TOOLS)


def test_the_advice_for_alpaca_that_lost_the_input_now_keeps_it():
    record = {"instruction": "Tide?", "input": "Brest", "output": "High."}
    (row,) = load(record, prompt_key="instruction", completion_key="output")
    assert QWEN.decode(row["input_ids"]) == text_of(WITH_INPUT)
    assert QWEN.decode(load(record, omit="input")[0]["input_ids"]) == text_of(PLAIN)


@pytest.mark.parametrize(
    ("key", "value"),
    [("input", "Brest"), ("context", "Brest"), ("history", [["a", "b"]]), ("chosen", "Low."), ("label", False)],
)
def test_a_column_that_changes_the_meaning_is_an_error_until_it_is_omitted_or_kept(key, value):
    records = [{"messages": PLAIN, key: None}, {"messages": PLAIN, key: value}]
    message = refusal(load, *records)
    assert message.startswith(f"a.jsonl:2: the column {key!r}") and f'omit=["{key}"]' in message
    assert padloom.report(load(*records, omit=[key])).splits["train"].losses == {f"with {key} omitted": 1}
    assert list(load(*records, keep_columns=[key])[key]) == [None, value]


def test_such_a_column_can_be_used():
    (row,) = load({"q": "Tide?", "context": "Brest", "a": "High."}, prompt_key=["q", "context"], completion_key="a")
    assert QWEN.decode(row["input_ids"]) == text_of(WITH_INPUT)
    for record in ({"conversations": PLAIN[:1], "chosen": PLAIN[1]}, {"prompt": "Tide?", "chosen": PLAIN}):
        rows = load(record | {"rejected": "Low."}, completion_key="chosen")
        assert QWEN.decode(rows[0]["input_ids"]) == text_of(PLAIN)
        assert padloom.report(rows).unused_columns == ["rejected"]


def test_other_columns_and_keys_are_reported():
    messages = [PLAIN[0] | {"time": 3}, PLAIN[1] | {"name": "Tides"}]
    rows = load({"messages": messages, "prompt": "Tide?", "label": "sea", "id": 1, "chat_template_kwargs": {"x": 1}})
    unused = ["chat_template_kwargs.x", "id", "label", "messages.name", "messages.time", "prompt"]
    assert padloom.report(rows).unused_columns == unused


def test_template_arguments_of_a_record_come_before_the_options():
    tokenizer, options = byte_level("llama3_1"), {"chat_template_kwargs": '{"date_string": "1 May"}'}
    records = [{"messages": PLAIN}, {"messages": PLAIN, "chat_template_kwargs": {"date_string": "2 June"}}]
    found = tokenizer.decode(list(load(*records, tokenizer=tokenizer, **options)["input_ids"]))
    assert found == [text_of(PLAIN, tokenizer, date_string=date) for date in ("1 May", "2 June")]
    assert "cannot be passed to a template" in refusal(
        load, {"messages": PLAIN, "chat_template_kwargs": {"tokenize": 1}}
    )
    with pytest.raises(ValueError, match="has no argument 'enable_thinking'"):
        load(*records, chat_template_kwargs={"enable_thinking": False})


@pytest.mark.parametrize("flag", [{"weight": 0}, {"weight": "0"}, {"label": False}, {"loss_weight": 0.0}])
def test_a_turn_that_is_marked_as_not_to_be_learned(flag):
    (row,) = load({"messages": [PLAIN[0], {"role": "assistant", "content": "Low."} | flag, *PLAIN]})
    assert targets(row, QWEN) == ["High.<|im_end|>"]


def test_an_empty_answer_is_not_learned():
    empty = said(("user", "Hm?"), ("assistant", " "))
    rows = load({"messages": empty}, {"messages": empty + PLAIN}, {"instruction": "Hm?", "output": ""})
    assert [targets(row, QWEN) for row in rows] == [["High.<|im_end|>"]]
    losses = {"empty answers that are not learned": 1, "left out for having no answer": 2}
    assert padloom.report(rows).splits["train"].losses == losses


def test_only_the_last_answer():
    (row,) = load({"messages": said(("user", "Hi"), ("assistant", "Hello")) + PLAIN}, turns="last")
    assert targets(row, QWEN) == ["High.<|im_end|>"]


def test_prompts_alone(gpt2):
    records = [{"messages": PLAIN}, {"messages": PLAIN[:1]}, {"instruction": "Tide?"}, {"prompt": "Tide?"}]
    expected = QWEN.apply_chat_template(PLAIN[:1], add_generation_prompt=True)["input_ids"]
    assert load(*records, completion_key=None).to_list() == [{"input_ids": expected}] * 4
    assert load(*records, completion_key=None, tokenizer=gpt2).to_list() == [{"input_ids": gpt2.encode("Tide?")}] * 4


@pytest.mark.parametrize("templated", [True, False])
def test_a_special_token_that_the_template_does_not_write(templated):
    tokenizer, answer = copy.deepcopy(QWEN), "<think>Hm</think>High <b>"
    tokenizer.add_tokens(["<think>", "</think>", "<b>"], special_tokens=True)
    tokenizer.chat_template = tokenizer.chat_template if templated else None
    record, tags = {"prompt": "Tide?", "completion": answer}, ["<think>", "</think>"]
    message = refusal(load, record, tokenizer=tokenizer)
    assert "special_tokens=['<b>', '<think>', '</think>']" in message and "special_tokens=[]" in message
    for meant in ([], tags):
        rows = load(record, tokenizer=tokenizer, special_tokens=meant)
        tokens = tokenizer.convert_ids_to_tokens(rows[0]["input_ids"])
        assert [token for token in tokens if token in (*tags, "<b>")] == meant
        assert targets(rows[0], tokenizer)[0].startswith(answer)
        assert padloom.report(rows).splits["train"].losses == {"with a special token kept as text": 1}
    end = "<|im_end|>" if templated else "</s>"
    assert len(load({"prompt": "Is <b> bold?", "completion": f"Yes {end}"}, tokenizer=tokenizer)) == 1


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "a part of the type 'image_url'"),
        ({"messages": [PLAIN[0], PLAIN[1] | {"weight": 0.5}]}, "weight=0.5"),
        ({"messages": [PLAIN[0], PLAIN[1] | {"function_call": {"name": "f", "arguments": "{a"}}]}, "one JSON object"),
        (
            {"conversations": shared_gpt(("human", "a"), ("function_call", "f(1)"))},
            "the tool call 'f(1)' is not a JSON",
        ),
        ({"messages": WITH_SYSTEM, "system": "Be long."}, "different system prompts"),
        ({"messages": PLAIN, "tools": "tide"}, "the tool 'tide' is not a JSON object"),
        ({"instruction": "a", "output": "b", "history": [["c"]]}, "not a pair of a question and its answer"),
        ({"messages": '[{"role": "user", "x": %s}]' % ("[" * 600 + "]" * 600)}, "nested too deeply"),
    ],
)
def test_bad_records(record, words):
    assert (message := refusal(load, record)).startswith("a.jsonl:1: ") and words in message


def test_a_parquet_file_with_nulls_for_what_a_record_lacks():
    records = [{"instruction": "Tide?", "input": text, "output": "High.", "system": None} for text in (None, "Brest")]
    rows = three_ways("chat", data_files=write("a.parquet", parquet(records)), tokenizer=QWEN)["train"]
    assert [QWEN.decode(row["input_ids"]) for row in rows] == [text_of(PLAIN), text_of(WITH_INPUT)]


def calling(*functions):
    return {"tool_calls": [{"type": "function", "function": function} for function in functions]} if functions else {}


def alpaca(record):
    question = record["instruction"] + (f"\n\n{record['input']}" if record["input"] else "")
    return said(("user", question), ("assistant", record["output"])), None


def glaive(record):
    roles = {"human": "user", "gpt": "assistant", "observation": "tool"}
    messages = [
        {"role": roles[turn["from"]], "content": turn["value"]}
        if turn["from"] in roles
        else {"role": "assistant", "content": "", **calling(json.loads(turn["value"]))}
        for turn in record["conversations"]
    ]
    return messages, [{"type": "function", "function": schema} for schema in json.loads(record["tools"])]


def stock(record):
    for message in (message for message in record["messages"] if "function_call" in message):
        call = message.pop("function_call")
        message |= {"content": "", **calling(call | {"arguments": json.loads(call["arguments"])})}
    return record["messages"], [{"type": "function", "function": schema} for schema in record["functions"]]


def with_reasoning(record):
    for message in record["messages"]:
        texts, thoughts, calls = (
            [part["value"] for part in message["content"] if part["type"] == kind]
            for kind in ("text", "reasoning", "tool_call")
        )
        message |= {"content": "".join(texts), **calling(*map(json.loads, calls))}
        message |= {"reasoning_content": thoughts[0]} if thoughts else {}
    return record["messages"], json.loads(record["tools"])


@pytest.mark.parametrize(
    ("path", "parse", "size"),
    [
        ("alpaca/train.json", alpaca, 999),
        ("glaive_tools/train.json", glaive, 300),
        ("stock_functions/train.jsonl", stock, 96),
        ("reasoning_tools/train.jsonl", with_reasoning, 50),
    ],
)
def test_real_files_equal_an_independent_parse(path, parse, size, real):
    text, tokenizer = (real / path).read_text(), byte_level("qwen3_training" if parse is with_reasoning else "qwen2_5")
    records = json.loads(text) if path.endswith(".json") else map(json.loads, text.strip().split("\n"))
    rows = padloom.load_dataset("chat", data_files=real / path, tokenizer=tokenizer, max_length=None, split="train")
    assert len(rows) == size and padloom.report(rows).unused_columns == []
    for row, (messages, tools) in zip(rows, map(parse, records), strict=True):
        options = {"tools": tools or None, "return_assistant_tokens_mask": True}
        marked = byte_level(f"{'qwen3' if parse is with_reasoning else 'qwen2_5'}_training")
        expected = marked.apply_chat_template(messages, **options)
        assert row["input_ids"] == expected["input_ids"]
        theirs = [i if mask else -100 for i, mask in zip(row["input_ids"], expected["assistant_masks"], strict=True)]
        assert targets(row, tokenizer) == [t.removesuffix("\n") for t in targets(row | {"labels": theirs}, tokenizer)]


def test_real_reasoning_is_a_target_once_under_a_template_that_hides_it(real):
    tokenizer, path = byte_level("qwen3"), real / "reasoning_tools/train.jsonl"
    rows = padloom.load_dataset("chat", data_files=path, tokenizer=tokenizer, max_length=None, split="train")
    records = [with_reasoning(json.loads(line))[0] for line in path.read_text().strip().split("\n")]
    thoughts = [
        m["reasoning_content"].strip("\n") for messages in records for m in messages if m["role"] == "assistant"
    ]
    learned = [text for row in rows for text in targets(row, tokenizer)]
    assert [text.removeprefix("<think>\n").partition("\n</think>")[0] for text in learned] == thoughts
    assert (len(thoughts), len(rows)) == (112, 70)


def test_calls_in_messages_of_their_own_are_one_turn():
    call = ("tool_call", json.dumps(FUNCTION))
    (row,) = load({"messages": said(("user", "Tide?"), ("assistant", "Wait."), call, call)})
    assert QWEN.decode(row["input_ids"]) == text_of(
        [PLAIN[0], {"role": "assistant", "content": "Wait."} | calling(FUNCTION, FUNCTION)]
    )
