"""Blocks that Arrow parses give what `json` gives, value for value and error for error."""

import json
import random

import pyarrow as pa
import pytest

import padloom
from loading_scripts.files.data_files import Shard
from loading_scripts.files.discovery import Finder
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import ReaderOptions, open_reader, regular_json
from loading_scripts.files.readers.json_lines import JsonLinesReader
from loading_scripts.pipeline import spool
from tests.helpers import jsonl, write

KEYS = ["text", "label", "score", "tags", "late", "meta.id"]
PLAIN = '"text": "2020-01-01", "label": 1, "score": 2.0, "tags": ["a"]'
ODD = [
    *(
        f'{{"text": {value}}}'
        for value in ("null", "7", '"\\ud800"', '"\\udc00"', '"\\u0000\\ud83d\\ude00é"', '"a\tb"')
    ),
    *(f'{{"label": {value}}}' for value in ("1.0", "1e2", "true", '"1"', "-0", "01", "9" * 30, "[1]", "NaN")),
    *(f'{{"score": {value}}}' for value in ("1", "3e-12", "1e999", "Inf", "NaN", "-0.0", "0.1234567890123456789")),
    *(f'{{"tags": {value}}}' for value in ("[]", "[null]", "[1]", '"a"', "null", '[["a"]]')),
    *('{"text": "a", "text": "b"}', '{"Text": "a"}', '{"late": 1}', '{"late": null}', '{"meta": {"id": 1}}', "{}"),
    *('{"text": "a"}{"text": "b"}', '{"text":\n"a"}', '{"text": "a",}', '{"text": "}, {"}', '{"x": [{}, {}]}'),
    *("null", "", '{"text": "a\nb"}', '{"x": ' + "[" * 300 + "]" * 300 + "}", '{"x": "\\q"}', '{"\\udc00": 1}'),
]


def blocks(path):
    (file,) = Finder(None, (), None, {}).find(path, None)["train"]
    return list(open_reader(file, KEYS, ReaderOptions()).read(Shard(file), KEYS))


def outcome(path):
    try:
        return repr(
            [(str(b.place(at)), [b.values(key)[at] for key in KEYS]) for b in blocks(path) for at in range(len(b))]
        )
    except FormatError as error:
        return str(error)


def saved(name, lines):
    return write(name, "\n".join(lines) if name.endswith("l") else "[" + ", ".join(lines) + "]")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_one_odd_record_among_plain_ones(name, monkeypatch):
    lines, rng = [f"{{{PLAIN}}}"] * 60, random.Random(0)
    assert isinstance(blocks(saved(name, lines))[0].columns["text"], pa.Array)
    for odd in ODD:
        at = rng.randrange(1, 58)
        fast = outcome(path := saved(name, [*lines[:at], odd, *lines[at:]]))
        with monkeypatch.context() as patch:
            patch.setattr(regular_json, "FEWEST_LINES", 10**9)
            assert fast == outcome(path), odd


def test_one_odd_object_among_those_that_a_dotted_key_reaches_into(monkeypatch):
    lines = ['{"text": "a", "meta": {"id": 1, "other": "b"}}'] * 60
    assert isinstance(blocks(saved("a.jsonl", lines))[0].columns["meta.id"], pa.Array)
    values = ["null", "{}", "7", "[]", '{"ID": 2}', '{"id": null}', '{"id": 2.5}', '{"id": 2, "id": 3}', '{"id": "2"}']
    for odd in [*(f'"meta": {value}' for value in values), '"meta.id": 2, "meta": {"id": 3}', '"Meta": {"id": 2}']:
        for at in (0, 30):
            fast = outcome(path := saved("a.jsonl", [*lines[:at], f'{{"text": "a", {odd}}}', *lines[at:]]))
            with monkeypatch.context() as patch:
                patch.setattr(regular_json, "FEWEST_LINES", 10**9)
                assert fast == outcome(path), odd


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_many_blocks(indent):
    records = [{"text": f"é {n} " * (n % 40), "label": n % 3} for n in range(20_000)]
    rows = padloom.load_dataset(
        "sentence", data_files=write("a.json", json.dumps(records, indent=indent)), split="train"
    )
    assert rows.rename_column("sentence", "text").to_list() == records


@pytest.mark.parametrize(("room", "passes"), [(1 << 30, 1), (100, 2)])
def test_a_file_is_parsed_once_if_its_records_fit_the_spool(room, passes, monkeypatch):
    records, read, calls = [{"text": f"{n} " * 20, "label": n % 3} for n in range(20_000)], JsonLinesReader.read, []
    monkeypatch.setattr(JsonLinesReader, "read", lambda *arguments: calls.append(1) or read(*arguments))
    monkeypatch.setattr(spool, "LARGEST_SPOOL", room)
    rows = padloom.load_dataset("sentence", data_files=write("a.jsonl", jsonl(records)), split="train")
    assert rows.rename_column("sentence", "text").to_list() == records and len(calls) == passes


def test_two_spellings_of_a_key_find_the_same_column():
    path = write("a.jsonl", jsonl({"text": f"t{n}", "label": n % 2} for n in range(60)))
    rows = padloom.load_dataset("sentence", data_files=path, text_key="Text", keep_columns="text", split="train")
    assert list(rows["sentence"]) == list(rows["text"]) == [f"t{n}" for n in range(60)]


def test_empty_lines_keep_blocks_in_arrow_and_count_as_lines(monkeypatch):
    monkeypatch.setattr("loading_scripts.files.line_blocks.BLOCK_SIZE", 9000)
    lines = random.Random(0).choices([f"{{{PLAIN}}}", ""], k=5000)
    found = blocks(saved("a.jsonl", lines))
    assert all(isinstance(block.columns["text"], pa.Array) for block in found[:-1])
    assert [n for block in found for n in block.numbers] == [n for n, line in enumerate(lines, 1) if line]
