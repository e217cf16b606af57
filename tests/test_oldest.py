"""A whole job at the lower bounds of setup.cfg."""

import configparser
import subprocess
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from tests.helpers import FORMATS, ROOT, losses

JOB = """
import sys
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".lock") and print(args[0], file=LOCKS))
LOCKS = open("locks.txt", "w", buffering=1)

import accelerate, pyarrow, transformers
import padloom
from collators import SentenceCollator
from padloom.cli import app
from padloom.demo import SAMPLES

print(accelerate.__version__, pyarrow.__version__, transformers.__version__)
app(["demo"], standalone_mode=False)
splits = padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence", tokenizer=SAMPLES / "tokenizer")
padloom.export(splits, "out")
splits = padloom.load_dataset("out")
assert padloom.inspect(splits).splits["train"].rows == 160
config = transformers.BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
model = padloom.unpad(transformers.BertForSequenceClassification(config))
collator, arguments = SentenceCollator(padloom.tokenizer_of(splits)), transformers.TrainingArguments("run", max_steps=2)
for rows in (splits["train"], padloom.load_dataset("out", split="train", streaming=True)):
    trainer = transformers.Trainer(model, arguments, collator, rows)
    assert padloom.check(trainer) == []
    assert trainer.train().global_step == 2
"""


def requirements():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return {
        item.name: item.specifier
        for item in map(Requirement, setup["options"]["install_requires"].strip().splitlines())
    }


def test_a_whole_job_at_the_lower_bounds(python3):
    output = subprocess.check_output([python3, "-c", JOB], text=True)
    bounds = [
        s.version
        for name in ("accelerate", "pyarrow", "transformers")
        for s in requirements()[name]
        if ">" in s.operator
    ]
    assert list(map(Version, output.split()[:3])) == list(map(Version, bounds))
    locks = Path("locks.txt").read_text().splitlines()
    assert locks and [path for path in locks if path.startswith(str(ROOT))] == []  # The package may be read-only.
    assert [after < before for before, after in losses(output)] == [True] * (len(FORMATS) - 1)
    assert "[trl]" in output  # TRL needs a newer datasets.


def test_each_dependency_has_an_upper_bound():
    # fsspec is numbered by date, and datasets bounds it.
    assert [name for name, bounds in requirements().items() if "<" not in str(bounds)] == ["fsspec"]
