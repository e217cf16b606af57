import json
import subprocess
import sys

import nbformat
from nbclient import NotebookClient

import padloom
from padloom.demo import SAMPLES
from tests.helpers import ROOT
from tests.hub import stand_in_hub

LOAD_BACK = """
import json, datasets, padloom
datasets.config.USE_PARQUET_EXPORT = False  # It would ask the live Hub's dataset viewer.
loads = [module.load_dataset("me/padloom-reviews") for module in (datasets, padloom)]
print(json.dumps([{name: split.to_dict() for name, split in splits.items()} for splits in loads]))
print(json.dumps(loads[0]["test"].features["label"].names))
"""


def test_the_quickstart_trains_and_its_push_loads_back(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/quickstart.ipynb", as_version=4)
    with stand_in_hub(tmp_path / "home") as hub:
        NotebookClient(notebook, timeout=300).execute(env=hub.environment, cwd=str(tmp_path))
        output = subprocess.check_output([sys.executable, "-c", LOAD_BACK], env=hub.environment, text=True)
    (stock, ours), names = map(json.loads, output.splitlines())

    assert hub.repos["me/padloom-reviews"].private
    (training,) = (cell for cell in notebook.cells if "trainer.train()" in cell.source)
    assert float(training.outputs[-1].data["text/plain"]) < 0.69
    built = padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence", tokenizer=SAMPLES / "tokenizer")
    assert ours == {name: split.to_dict() for name, split in built.items()}
    assert stock == ours | {"test": ours["test"] | {"label": [None] * 8}}
    assert names == ["negative", "positive"]
