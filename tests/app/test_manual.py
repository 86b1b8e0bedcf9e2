"""The manual names every field and code that a user can meet."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from jointpls import summary
from jointpls.request.spec import CrossValidation, JobSpec

ROOT = Path(__file__).parents[2]


def named(text):
    return set(re.findall(r"`(\w+)`", text))


def test_the_job_tables_list_exactly_the_fields_of_a_request():
    tables = re.findall(r"^\| Field.*?\n\n", (ROOT / "docs/jobs.md").read_text(), re.M | re.S)
    listed = named(
        " ".join(row.split("|")[1] for each in tables for row in each.splitlines()[2:-1])
    )
    assert listed == {*JobSpec.model_fields, *CrossValidation.model_fields}


@pytest.mark.parametrize(
    "model",
    [
        each
        for each in vars(summary).values()
        if isinstance(each, type)
        and issubclass(each, BaseModel)
        and each.__module__ == summary.__name__
    ],
)
def test_every_field_of_a_summary_is_described(model):
    page = "api.md" if model is summary.Progress else "results.md"
    assert model.model_fields.keys() <= named((ROOT / "docs" / page).read_text())


def test_every_warning_and_error_of_an_analysis_is_described():
    source = "".join(
        path.read_text() for path in (ROOT / "jointpls").rglob("*.py") if "io" not in path.parts
    )
    codes = set(re.findall(r'(?:InputError|\.warn)\(\s*"(\w+)"', source))
    assert "cannot_tune" in codes
    assert codes <= named("".join(path.read_text() for path in (ROOT / "docs").glob("*.md")))
