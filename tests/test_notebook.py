import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
LEARNED = "assert steps[-1]['loss'] < steps[0]['loss']\n%reset -f"


def test_each_notebook_trains_offline_and_plots(tmp_path):
    """One kernel runs them all, as its imports take longer than the notebooks do."""
    joined = nbformat.v4.new_notebook()
    for name in NOTEBOOKS:
        notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
        assert not any(cell.get("outputs") for cell in notebook.cells), "Outputs can hold a machine's paths."
        joined.cells += [*notebook.cells, nbformat.v4.new_code_cell(LEARNED)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    NotebookClient(joined, timeout=300, kernel_name="python3").execute(env=offline, cwd=str(tmp_path))

    shown = [output.get("data", {}) for cell in joined.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in shown) == len(NOTEBOOKS)
    assert sum('class="padloom' in data.get("text/html", "") for data in shown) == len(NOTEBOOKS)
    assert (tmp_path / "reviews/README.md").exists()
