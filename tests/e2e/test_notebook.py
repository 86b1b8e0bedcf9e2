"""The notebook tutorial runs, and finds what was planted."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.manual import ROOT, TRUE_GENES

NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"


def printed(outputs):
    """The lines `Label: value`, by their labels."""
    lines = "".join(each.get("text", "") for each in outputs).splitlines()
    return dict(line.split(": ") for line in lines)


def test_the_notebook_is_kept_without_outputs():
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.slow
def test_the_notebook_finds_the_planted_genes():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=NOTEBOOK.parent)
    outputs = {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
    assert [each for own in outputs.values() for each in own if each.get("name") == "stderr"] == []

    assert "are related" in outputs["verdict"][-1].data["text/html"]
    assert outputs["trust"][-1].data["text/plain"].startswith("('supported',")
    genes = {label: set(names.split()) for label, names in printed(outputs["genes"]).items()}
    assert genes["Listed"] == genes["Planted"] == TRUE_GENES
    assert set() < genes["Signature"] <= TRUE_GENES
    assert outputs["figure"][-1].data["application/vnd.plotly.v1+json"]["data"]
    assert "are related" in outputs["saving"][0].text
    assert float(printed(outputs["prediction"])["Mean correlation"]) > 0.1
    assert float(printed(outputs["coefficients"])["Largest difference"]) < 1e-9
    pipeline = printed(outputs["pipeline"])
    assert float(pipeline["Held-out AUC"]) > 0.7
    assert len(set(pipeline["Kept"].split()) & TRUE_GENES) >= 4
