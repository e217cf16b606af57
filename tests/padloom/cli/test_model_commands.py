"""`padloom train`, `predict` and `evaluate`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForSequenceClassification, Trainer
from typer.testing import CliRunner

from padloom.cli import app
from padloom.demo import SAMPLES
from tests.bases import assert_same_weights, base
from tests.helpers import ROOT, write

pytestmark = pytest.mark.slow

TRAIN = ["train", "sentence", "--data-files", str(SAMPLES / "sentence/train.csv"), "--model", "base"]
STEPS = ["--max-steps", "6", "--learning-rate", "1e-3", "--adam-epsilon", "1e-4"]
load = AutoModelForSequenceClassification.from_pretrained


def padloom(*arguments, fails=False):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.stderr if fails else result.stdout


def test_train_ends_with_the_metrics_and_the_line_to_run_next(tmp_path):
    base()
    shown = padloom(*TRAIN, "--output", "my model", "--max-steps", "60", "--learning-rate", "3e-3")
    assert "accuracy: " in shown and "true \\ predicted  negative  positive" in shown
    line = shown.splitlines()[-1].replace("FILE", write("new.csv", "sentence\nWhat an excellent chair!\n"))
    assert padloom(*shlex.split(line)[1:]) == "Wrote 1 row to predictions.csv\n"
    assert "What an excellent chair!,positive,0." in Path("predictions.csv").read_text()
    assert json.loads(padloom("predict", "my model", "new.csv"))["prediction"] == "positive"
    assert json.loads(padloom("evaluate", "my model", SAMPLES / "sentence/dev.csv", "--json"))["accuracy"] > 0.8
    names = {"README.md", "config.json", "model.safetensors", "padloom_recipe.json", "tokenizer.json"}
    assert set(os.listdir("my model")) == {*names, "tokenizer_config.json"}
    card = Path("my model/README.md").read_text()
    assert "accuracy: " in card and "chair" not in card
    for name in names - {"model.safetensors"} | {"tokenizer_config.json"}:
        assert str(tmp_path) not in (text := Path("my model", name).read_text()) and str(SAMPLES) not in text


def test_nothing_is_overwritten_unasked():
    base()
    padloom(*TRAIN, "--output", "model", "--max-steps", "1")
    weights = Path("model/model.safetensors").read_bytes()
    assert "holds a finished model" in padloom(*TRAIN, *STEPS, "--output", "model", fails=True)
    assert Path("model/model.safetensors").read_bytes() == weights
    write("notes/README.md", "mine")
    assert "holds other files" in padloom(*TRAIN, "--output", "notes", fails=True)
    padloom(*TRAIN, *STEPS, "--output", "model", "--overwrite")
    assert Path("model/model.safetensors").read_bytes() != weights


def test_the_same_command_resumes_an_interrupted_run(monkeypatch):
    base(vocab_size=3000)
    command, steps, step = [*TRAIN, *STEPS, "--save-steps", "3", "--output"], [], Trainer.training_step
    padloom(*command, "whole")

    def interrupted(trainer, *args):
        steps.append(trainer.state.global_step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return step(trainer, *args)

    monkeypatch.setattr(Trainer, "training_step", interrupted)
    padloom(*command, "model", fails=True)
    assert "unfinished run with other data or arguments" in padloom(
        *command, "model", "--weight-decay", "1", fails=True
    )
    padloom(*command, "model")
    assert steps == [0, 1, 2, 3, 4, 3, 4, 5]
    assert_same_weights(load("model"), load("whole"))


def test_two_processes_give_the_model_of_one():
    base()
    padloom(*TRAIN, *STEPS, "--output", "one", "--per-device-train-batch-size", "8")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    flags = ["--output", "two", "--per-device-train-batch-size", "4"]
    shown = subprocess.check_output([*launch, "-m", "padloom", *TRAIN, *STEPS, *flags], text=True, timeout=200)
    assert shown.count("The model is saved") == 1
    assert_same_weights(load("two"), load("one"))


def test_with_lora_the_model_needs_neither_its_base_nor_padloom():
    base("LlamaForCausalLM")
    data = ["--data-dir", SAMPLES / "chat", "--chat-template", SAMPLES / "template.jinja"]
    padloom(
        "train",
        "chat",
        *data,
        "--model",
        "base",
        "--lora",
        "--output",
        "model",
        "--max-steps",
        "20",
        "--learning-rate",
        "1e-2",
    )
    os.rename("base", "gone")
    ours = json.loads(
        padloom("predict", "model", write("a.csv", "prompt\nWhat about the lamp?\n"), "--max-new-tokens", "5")
    )
    code = """
import sys; sys.modules.update(dict.fromkeys(["padloom", "loading_scripts", "collators"]))
from transformers import pipeline
chat = [{"role": "user", "content": "What about the lamp?"}]
print(pipeline("text-generation", "model")(chat, max_new_tokens=5, do_sample=False)[0]["generated_text"][-1]["content"])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ours["prediction"] != ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TRAIN[:-2], "--output", "model"], "Name the model to start from with --model"),
        ([*TRAIN, "--output", "model", "--learning-rte", "1"], "--learning-rate"),
        ([*TRAIN, "--output", "model", "--max-steps", "many"], "--max-steps"),
        (["predict", "base", "a.csv"], "no head that padloom knows"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message):
    base()
    assert message in padloom(*arguments, fails=True)
    assert not Path("model").exists()


COMMANDS = re.findall(r"^\|.* \| `padloom (train [^`]*)`", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
BASES = {"seq2seq": "T5ForConditionalGeneration", "sentiment": None, "vectors": None}
BASES |= dict.fromkeys(("chat", "preference", "articles"), "LlamaForCausalLM")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_in_the_tutorials_table_saves_a_model(command):
    name, flag = [*command.split(), None][1:3]
    files = {"sentiment": "sentiment/posts.csv", "vectors": "vectors/regression", "hbert": "crawl.jsonl"}
    data = SAMPLES / files.get(name, name)
    if flag in ("--text-pair-key", "--label-separator"):
        rows = (f'chair {n},lamp,"{"ab"[n % 2]}{",c" * (flag == "--label-separator")}"\n' for n in range(30))
        data = Path(write("a.csv", "text,other,label\n" + "".join(rows)))
    elif flag == "--label-from":
        data = Path("texts")
        for n in range(30):
            write(f"texts/{'ab'[n % 2]}/{n}.txt", f"chair {n}")
    elif flag == "--selectors":
        data = Path(write("a.jsonl", data.read_text().replace("<h1>", "<h1 class=price>")))
    kind = BASES.get(name, "BertModel")
    more = ["--model", base(kind)] if kind else []
    more += ["--chat-template", SAMPLES / "template.jinja"] * (name in ("chat", "preference"))
    more += ["--generation-max-length", 4] * (name == "seq2seq")
    given = ["--data-dir" if data.is_dir() else "--data-files", data]
    assert "The model is saved" in padloom(*command.split(), *given, *more, "--output", "model", "--max-steps", 1)
    assert json.loads(Path("model/padloom_recipe.json").read_text())["format"] == name
