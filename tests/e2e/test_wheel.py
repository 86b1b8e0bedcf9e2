"""The package as a user installs it: from a wheel, and from a git URL of what is committed."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from zipfile import ZipFile

import pytest

from tests import service_harness
from tests.manual import ROOT, TRUE_GENES, examples

pytestmark = pytest.mark.slow

PACKAGES = {
    "jointpls": ROOT,
    "jointpls_app": ROOT / "app",
    "jointpls_engine": ROOT / "engine",
    "jointpls_migrations": ROOT / "migrations",
    "jointpls_worker": ROOT / "worker",
}
READ, ANALYSE, _, SAVE, PREDICT, _, _, ESTIMATE, _ = examples("docs/library.md", "python")
AS_ANNDATA = """
from anndata import AnnData
frames = methylation, glycans
methylation, glycans = AnnData(methylation, obs=sheet.loc[methylation.index]), AnnData(glycans)
"""
AS_FRAMES = "methylation, glycans = frames"
ON_THE_SERVICE = """
import os
client = jointpls.Client(os.environ["JOINTPLS_URL"], os.environ["JOINTPLS_TOKEN"])
jointpls.analyse = client.analyse
"""
REPORT = """
import json, pathlib
found = {"verdict": saved.verdict, "genes": genes, "kept": list(kept), "traces": len(figure.data)}
tables = {"loadings": loadings, "tests": saved.table("x_genes"), "predictions": predictions}
found |= {name: table.to_csv() for name, table in tables.items()}
pathlib.Path("found.json").write_text(json.dumps([jointpls.__file__, found]))
"""


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This needs {what}.")
    return found


def run(*command, cwd=ROOT, **settings):
    variables = service_harness.environment(**settings)
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def uv():
    found = shutil.which("uv", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    return require(found, "uv, which `make setup` installs")


@pytest.fixture(scope="module")
def wheel(uv, tmp_path_factory):
    run(uv, "build", "--wheel", "--out-dir", folder := tmp_path_factory.mktemp("wheel"))
    return next(folder.glob("*.whl"))


@pytest.fixture(params=["wheel", "git"])
def install(request, uv, tmp_path, monkeypatch):
    """Installs into a new environment, which starts with only what the package asks for."""
    if request.param == "git":
        require(shutil.which("git") and (ROOT / ".git").exists(), "git and a checkout")
        source = f"git+{ROOT.as_uri()}"
    else:
        source = request.getfixturevalue("wheel")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(uv, "venv", "--python", sys.executable, "--no-project", venv := tmp_path / "venv")

    def install(requirement):
        run(uv, "pip", "install", "--python", venv, requirement, cwd=tmp_path)

    install(source)
    yield install
    shutil.rmtree(venv)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, whose own modules have the names of our source folders."""
    shutil.copytree(ROOT / "examples", (folder := tmp_path / "project") / "examples")
    for name in ("app", "engine", "worker", "migrations"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('Imported my own {name}.py')")
    monkeypatch.chdir(folder)
    return folder


def test_the_wheel_holds_our_packages_whole_and_no_others(wheel):
    with ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in names} == PACKAGES.keys()
    assert names >= {
        "jointpls/py.typed",
        "jointpls/report/static/results.js",
        "jointpls/report/templates/report.html",
        "jointpls_app/web/static/form/main.js",
        "jointpls_app/web/templates/form.html",
        "jointpls_engine/py.typed",
        "jointpls_migrations/env.py",
        "jointpls_migrations/versions/0001_first_tables.py",
    }
    sources = {
        path.relative_to(root).as_posix()
        for package, root in PACKAGES.items()
        for path in (root / package).rglob("*")
        if path.suffix in (".py", ".html", ".css", ".js", ".svg")
    }
    assert sources <= names


def test_the_example_gives_the_same_numbers_in_every_way(install, project, tmp_path, monkeypatch):
    venv = tmp_path / "venv"

    def example(before="", after="", **settings):
        script = [READ, before, ANALYSE, SAVE, PREDICT, after, ESTIMATE, REPORT]
        (project / "example.py").write_text("\n".join(script))
        run(venv / "bin/python", "example.py", cwd=project, **settings)
        origin, found = json.loads((project / "found.json").read_text())
        assert origin.startswith(str(venv))
        return found

    expected = example()
    assert "are related" in expected["verdict"]
    assert set(expected["genes"]) == set(expected["kept"]) == TRUE_GENES
    assert expected["traces"]

    monkeypatch.setattr(service_harness, "JOINTPLS", str(venv / "bin/jointpls"))
    with closing(service_harness.Deployment(tmp_path, embedded=True)) as deployment:
        service = deployment.serve()
        there = {"url": service.url, "token": service.token}
        assert example(ON_THE_SERVICE, **there) == expected
        install("anndata")  # Only now, so that what it brings hides no missing dependency.
        assert example(AS_ANNDATA, AS_FRAMES) == expected
        assert example(AS_ANNDATA + ON_THE_SERVICE, AS_FRAMES, **there) == expected
        assert len(service.client.get("/jobs").json()["items"]) == 2
