"""The stock `datasets.load_dataset(script)` call, in a second environment that has datasets 3.6.0."""

import json
import os
import shutil
import subprocess

import padloom
from padloom.demo import SAMPLES
from tests.helpers import FORMATS, ROOT, jsonl, write
from tests.plain_hbert import random_row

CALLS = {
    "hbert": {"data_files": "rows/*.jsonl"},
    "hbert html": {"name": "html", "data_dir": "samples/hbert", "tokenizer": "samples/tokenizer"},
    "sentence": {"data_dir": "samples/sentence", "tokenizer": "samples/tokenizer", "max_length": 12},
    "sentiment": {
        "data_files": "samples/sentiment/*.csv",
        "split_ratios": "8/1/1",
        "process_fn": "process_tweet",
        "tokenizer": "pieces.model",
        "vocab_size": 70,
    },
    "corpus": {"data_dir": "samples/corpus", "tokenizer": "samples/tokenizer", "max_length": 20},
    "chat": {"data_dir": "samples/chat", "tokenizer": "samples/tokenizer", "chat_template": "samples/template.jinja"},
    "tags": {"data_dir": "samples/tags", "tokenizer": "samples/tokenizer"},
    "spans": {"data_dir": "samples/spans", "tokenizer": "samples/tokenizer", "max_length": 12},
    "qa": {"data_dir": "samples/qa", "tokenizer": "samples/tokenizer", "max_length": 20},
    "preference": {"data_dir": "samples/preference", "tokenizer": "samples/tokenizer"},
    "seq2seq": {"data_dir": "samples/seq2seq", "tokenizer": "samples/tokenizer"},
    "vectors": {"data_dir": "samples/vectors"},
    "articles": {"data_dir": "samples/articles", "tokenizer": "samples/tokenizer", "max_length": 20},
}
PROGRAM = """
import json, sys, datasets, padloom
assert datasets.__version__ == "3.6.0"

def rows(splits):
    return {name: list(split) for name, split in splits.items()}

results = {}
for call, options in json.loads(sys.argv[1]).items():
    name = call.split()[0]
    script = f"loading_scripts/{name}.py"
    ways = [{}, {"streaming": True}, {"num_proc": 2, "download_mode": "force_redownload"}]
    results[call] = [rows(datasets.load_dataset(script, trust_remote_code=True, **options, **way)) for way in ways]
    results[call].append(rows(padloom.load_dataset(name, **options)))
try:
    datasets.load_dataset("loading_scripts/hbert.py", data_files="cut.jsonl", trust_remote_code=True)
except padloom.FormatError as error:
    print(error)
print(json.dumps(results))
"""


def test_every_script_gives_the_same_rows(python3, tmp_path):
    shutil.copytree(SAMPLES, "samples")
    for name in FORMATS:
        write(f"loading_scripts/{name}.py", (ROOT / f"loading_scripts/{name}.py").read_bytes())
    write("rows/a.jsonl", jsonl(random_row(seed) for seed in range(20)))
    write("cut.jsonl", jsonl([random_row(0)])[:99])
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    output = subprocess.check_output([python3, "-c", PROGRAM, json.dumps(CALLS)], env=environment, text=True)
    error, results = output.splitlines()

    assert error.startswith("cut.jsonl:1: the JSON ends too early")
    assert set(CALLS) >= set(FORMATS)
    for call, options in CALLS.items():
        name = call.split()[0]
        expected = {split: rows.to_list() for split, rows in padloom.load_dataset(name, **options).items()}
        assert json.loads(results)[call] == [expected] * 4
