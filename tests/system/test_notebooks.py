from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("first_run", "How long an ad keeps working"),
        ("paper_experiments", "How well the models predict"),
        ("forecasting", "Conversions still to come from clicks"),
    ],
)
def test_a_notebook_runs_and_shows_its_results(name, heading, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(heading in output.get("data", {}).get("text/html", "") for output in outputs)
