"""What earlier versions stored still opens, and what later ones store is refused."""

import io
import json
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pytest

from jointpls.io import bundle, datafiles, models
from jointpls.io.versions import NewerFormat
from tests.service_harness import Deployment
from tests.storage.acting import everything
from tests.storage.write_home import ARCHIVES

HOMES = sorted(ARCHIVES.glob("*.tar.xz"))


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
    for path in unpacked.home.rglob(models.MODEL_FILE):
        np.savez(path, description=np.frombuffer(b'{"format_version": 99}', np.uint8))
    prediction = json.loads((tmp_path / "expected.json").read_text())["prediction"]
    error = unpacked.serve().run(**prediction)["error"]
    assert error["code"] == "newer_format"
    assert "service is older" in error["message"]


@pytest.mark.parametrize(
    ("module", "constant", "file", "load"),
    [
        (datafiles, "FORMAT_VERSION", datafiles.VALUES_FILE, datafiles.load_matrix),
        (models, "FORMAT_VERSION", models.MODEL_FILE, models.load_model),
        (bundle, "FORMAT", bundle.BUNDLE, lambda at: list(bundle.render(at, "summary.json"))),
    ],
)
def test_files_of_another_format_are_refused(unpacked, monkeypatch, module, constant, file, load):
    folder = next(unpacked.home.rglob(file)).parent
    load(folder)
    monkeypatch.setattr(module, constant, getattr(module, constant) * 0)
    with pytest.raises(NewerFormat):
        load(folder)
