"""Settings, the summary and the archive."""

import io
import json
import zipfile

import numpy as np
import pytest

from tests.library.analyses.lab import GENE_MAP, Matrix, X, run


def test_the_reported_settings_give_the_same_model(fit, service):
    first = fit(x_groups=GENE_MAP, keep_x=[3, 2], components=None)
    again = run(service, **first.summary["settings"])
    assert first.summary["settings"]["components"] == 2
    assert again.summary["settings"] == first.summary["settings"]
    assert again.column("x_loadings.csv", "comp2") == pytest.approx(
        first.column("x_loadings.csv", "comp2")
    )


def test_the_archive_holds_every_file_as_it_is_served(fit, service):
    result = fit(x_groups=GENE_MAP, keep_x=2)
    content = service.client.get(f"/jobs/{result.job['id']}/results.zip").content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert all(each.date_time[0] > 2020 for each in archive.infolist())
        assert sorted(archive.namelist()) == result.job["files"]
        for path in archive.namelist():
            assert archive.read(path) == service.content(result.job, path)
    assert json.loads(result.text("summary.json")) == result.summary


def test_missing_cells_take_the_mean_and_leave_the_dataset_as_it_was(fit, service):
    dataset = service.upload(bytes(X.with_cells(np.s_[:3, 5], np.nan)), "matrix")
    service.dataset(dataset)
    before = service.client.get(f"/datasets/{dataset}/data.csv").text
    result = fit(x=dataset, keep_x="all")
    filled = fit(x=X.with_cells(np.s_[:3, 5], X.values[3:, 5].mean()), keep_x="all")
    assert result.column("x_loadings.csv") == pytest.approx(filled.column("x_loadings.csv"))
    assert result.summary["features"]["x"]["missing_cells"] == 3
    assert "3 missing cells" in result.warnings["missing_values"]
    assert service.client.get(f"/datasets/{dataset}/data.csv").text == before


def test_too_many_components_name_the_most_that_would_work(fit):
    message = fit(components=9).error("too_many_components")
    assert "components is 9, but the data allow at most 8" in message
    assert "x_orthogonal" in fit(components=6, x_orthogonal=3).error("too_many_components")


def test_keeping_more_than_there_is_keeps_all_and_says_so(fit):
    result = fit(keep_x=100)
    assert result.summary["settings"]["keep_x"] == "all"
    assert "has 60" in result.warnings["keep_lowered"]


def test_duplicates_at_the_cut_are_reported(fit):
    twice = Matrix(X.rows, X.columns + [f"{each}_copy" for each in X.columns], np.tile(X.values, 2))
    result = fit(x=twice, keep_x=5)
    assert result.summary["components"][0]["x_selected"] == 4
    assert "keeps 4 where keep_x is 5" in result.warnings["tied_at_cut"]


def test_a_stand_in_for_infinity_is_refused(fit):
    assert "x.csv" in fit(x=X.with_cells((0, 0), 1e300)).error("values_too_large")
