"""What earlier versions stored still opens, and what later ones store is refused."""

import io
import json
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import jointpls
from jointpls.io import bundle, datafiles, models
from jointpls.io.contents import MODEL, SUMMARY
from jointpls.io.stored_results import RESULTS, SUMMARIES
from jointpls.io.versions import NewerFormat
from jointpls.report.finished import Finished
from jointpls.request.spec import JobSpec
from jointpls.summary import Component, FitSummary, Summary
from jointpls.summary.association import AssociationSummary
from tests import small_study
from tests.service_harness import Deployment
from tests.storage.acting import everything
from tests.storage.write_home import ARCHIVES, SHEET

HOMES = sorted(ARCHIVES.glob("*.tar.xz"))
first_home = pytest.mark.parametrize(
    "unpacked", [ARCHIVES / "0.1.0.tar.xz"], indirect=True, ids=["0.1.0"]
)


@pytest.fixture
def unpacked(request, tmp_path):
    with tarfile.open(getattr(request, "param", HOMES[-1])) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(Deployment(tmp_path, embedded=True)) as deployment:
        yield deployment


def numbers(text):
    return np.genfromtxt(io.StringIO(text), delimiter=",", skip_header=1)[:, 1:]


@pytest.mark.parametrize("unpacked", HOMES, indirect=True, ids=lambda path: path.name)
def test_a_stored_home_is_served_whole_and_its_model_predicts(unpacked, tmp_path):
    expected, service = json.loads((tmp_path / "expected.json").read_text()), unpacked.serve()
    found = everything(service)
    assert {key: view["state"] for key, (view, _) in found.items()} == expected["states"]
    assert {path: service.client.get(path).text for path in expected["texts"]} == expected["texts"]
    then = expected["texts"][f"/jobs/{expected['predicted']}/files/predictions.csv"]
    now = service.file(service.run(**expected["prediction"]), "predictions.csv")
    assert numbers(then).shape == (20, 5)
    np.testing.assert_allclose(numbers(now), numbers(then), rtol=1e-6, equal_nan=False)


def test_a_newer_database_is_refused_and_left_alone(unpacked):
    with closing(sqlite3.connect(unpacked.home / "jointpls.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    refused = unpacked.command("serve", "--port", 0, "--workers", 0)
    assert refused.returncode == 1
    assert "newer jointpls" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_files_that_a_backup_lacks_are_named_as_missing(unpacked, tmp_path):
    expected = json.loads((tmp_path / "expected.json").read_text())
    model, x = expected["prediction"]["model"], expected["prediction"]["x"]
    for subject in (f"jobs/{model}", f"datasets/{x}"):
        shutil.rmtree(unpacked.home / "blobs" / subject)
    service = unpacked.serve()
    paths = f"/jobs/{model}/results.zip", f"/datasets/{x}/data.csv", f"/datasets/{x}/layout"
    reread = service.client.post(f"/datasets/{x}/reread?kind=matrix")
    for answer in (*map(service.client.get, paths), reread):
        assert (answer.status_code, answer.json()["code"]) == (409, "files_missing")
    assert service.run(**expected["prediction"])["error"]["code"] == "files_missing"
    assert service.client.delete(f"/datasets/{x}").status_code == 204


def test_a_download_of_newer_results_is_refused_before_it_begins(unpacked, tmp_path):
    for path in unpacked.home.rglob(bundle.BUNDLE):
        with zipfile.ZipFile(path, "a") as stored:
            stored.comment = b"jointpls results 99"
    job = json.loads((tmp_path / "expected.json").read_text())["predicted"]
    answer = unpacked.serve(workers=0).client.get(f"/jobs/{job}/results.zip")
    assert (answer.status_code, answer.json()["code"]) == (409, "newer_format")


def test_a_prediction_from_a_newer_model_says_that_the_service_is_older(unpacked, tmp_path):
    for path in unpacked.home.rglob(MODEL):
        np.savez(path, description=np.frombuffer(b'{"format_version": 99}', np.uint8))
    prediction = json.loads((tmp_path / "expected.json").read_text())["prediction"]
    error = unpacked.serve().run(**prediction)["error"]
    assert error["code"] == "newer_format"
    assert "service is older" in error["message"]


def read_summary(folder):
    contents, version = bundle.open_bundle(folder)
    return Finished("", datetime.now(UTC), {}, {}, [], contents, version).summary


def read_model(folder):
    return models.decode_model((folder / MODEL).read_bytes())


def read_row_ids(folder):
    return datafiles.load_matrix(folder).row_ids.to_pylist()


def read_paths(folder):
    return list(bundle.open_bundle(folder)[0])


def with_an_age_of_two_classes(stored):
    description, arrays = stored
    return description | {"covariates": {"age": ["young", "old"]}}, arrays


# For each format: a file that marks a folder of it, how that is read, a step, and its effect.
FORMATS = {
    "datasets": (
        *(datafiles.DATASETS, datafiles.VALUES_FILE, read_row_ids),
        lambda table: table.slice(0, 2),
        lambda before, after: after == before[:2] != before,
    ),
    "results": (
        *(RESULTS, bundle.BUNDLE, read_paths),
        lambda contents: {**contents, "new.csv": b""},
        lambda before, after: after == [*before, "new.csv"],
    ),
    "summaries": (
        *(SUMMARIES, MODEL, read_summary),
        lambda summary: summary | {"new": summary["settings"]["lists"]},
        lambda before, after: after == before | {"new": "selected"},
    ),
    "models": (
        *(models.MODELS, MODEL, read_model),
        with_an_age_of_two_classes,
        lambda _, after: after.description.covariates == {"age": ["young", "old"]},
    ),
}


@first_home
@pytest.mark.parametrize("name", FORMATS)
def test_a_new_step_of_a_format_is_applied_to_version_1(unpacked, monkeypatch, name):
    stored_format, marker, read, step, has_its_effect = FORMATS[name]
    before = read(folder := min(unpacked.home.rglob(marker)).parent)
    monkeypatch.setitem(vars(stored_format), "steps", [*stored_format.steps, step])
    assert has_its_effect(before, read(folder))


def write_dataset(folder):
    matrix = datafiles.load_matrix(folder)
    ids = [pa.array(each.to_pylist()) for each in (matrix.row_ids, matrix.column_ids)]
    datafiles.save_matrix_ids(folder, *ids, matrix.corner)


def write_results(folder):
    bundle.save_bundle(folder, {SUMMARY: json.dumps(read_summary(folder)).encode()})


def write_model(folder):
    (folder / MODEL).write_bytes(models.encode_model(read_model(folder)))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("datasets", write_dataset),
        ("results", write_results),
        ("summaries", write_results),
        ("models", write_model),
    ],
)
def test_what_a_later_version_of_a_format_wrote_is_refused(unpacked, monkeypatch, name, write):
    stored_format, marker, read, *_ = FORMATS[name]
    folder = min(unpacked.home.rglob(marker)).parent
    with monkeypatch.context() as later:
        later.setitem(vars(stored_format), "steps", [*stored_format.steps, lambda each: each])
        write(folder)
        read(folder)
    with pytest.raises(NewerFormat):
        read(folder)


@first_home
def test_the_first_summaries_are_read_with_the_fields_of_today(unpacked):
    schemas = {"fit": FitSummary, "association": AssociationSummary, "predict": Summary}
    for path in unpacked.home.rglob(bundle.BUNDLE):
        summary = read_summary(path.parent)
        schema = schemas.pop(summary["settings"]["kind"])
        assert summary.keys() == schema.model_fields.keys()
        assert summary["settings"].keys() == JobSpec(x="x", y="y").model_dump().keys()
        for component in summary.get("components", []):
            assert component.keys() == Component.model_fields.keys()
    assert not schemas


@first_home
def test_the_first_model_is_read_with_the_arrays_of_today(unpacked):
    (path,) = unpacked.home.rglob(MODEL)
    model = read_model(path.parent)
    with np.load(path) as first, np.load(io.BytesIO(models.encode_model(model))) as today:
        assert json.loads(first["description"].tobytes())["format_version"] == 1
        np.testing.assert_array_equal(today["block0.study0.rotation"], first["study0.x_weights"])
        np.testing.assert_array_equal(today["block0.study0.slopes"], first["study0.y_weights"])
    features = small_study.X.decode().splitlines()[0].split(",")[1:]
    assert list(model.blocks) == ["x"]
    assert (block := model.blocks["x"]).feature_ids.to_pylist() == features
    assert block.columns.tolist() == list(range(len(features)))
    assert (model.description.mends_wild_cells, block.alleles, model.blend) == (False, None, None)


@pytest.mark.parametrize("unpacked", HOMES, indirect=True, ids=lambda path: path.name)
def test_a_stored_fits_zip_loads_and_predicts_as_the_service_does(unpacked, tmp_path):
    expected, service = json.loads((tmp_path / "expected.json").read_text()), unpacked.serve()
    download = service.client.get(f"/jobs/{expected['prediction']['model']}/results.zip")
    files = {"results.zip": download.content, "x.csv": small_study.X, "sheet.csv": SHEET.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    fit = jointpls.load(tmp_path / "results.zip")
    listed = expected["texts"][f"/jobs/{fit.id}/files/gene_lists/x_comp1.txt"]
    assert fit.genes() == listed.split()
    assert all(map(fit.figure, fit.figures))
    assert fit.summary["verdict"] in repr(fit)
    here = fit.predict(x=tmp_path / "x.csv", samples=tmp_path / "sheet.csv").table("predictions")
    then = expected["texts"][f"/jobs/{expected['predicted']}/files/predictions.csv"]
    now = service.file(service.run(**expected["prediction"]), "predictions.csv")
    for served in (then, now):
        np.testing.assert_allclose(here.iloc[:, 1:], numbers(served), rtol=1e-6, equal_nan=False)
