"""The tutorial runs."""

import json

import pytest
from processes import ROOT, environment_with

import gpulinalg as gl

TUTORIAL = ROOT / "docs" / "guide" / "tutorial.ipynb"


def test_the_tutorial_runs_in_jupyter(device, tmp_path):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(str(TUTORIAL), as_version=4)
    environment = environment_with(GPULINALG_DEVICE=str(device))
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=tmp_path, env=environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("<svg" in output.get("data", {}).get("text/html", "") for output in outputs) >= 3
    assert "8 of 8 converged" in str(outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]


@pytest.mark.gpu
def test_the_tutorials_code_runs_on_a_gpu_without_jupyter():
    cells, names = json.loads(TUTORIAL.read_text())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["energies"].device == gl.current_device()
