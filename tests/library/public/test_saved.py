"""A result is the same fresh, saved, pickled and downloaded."""

import copy
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
import pytest

import jointpls
from jointpls import InputError, ServiceError
from jointpls.io.versions import NewerFormat
from tests.library.public.notebook import (
    GENES,
    SETS,
    SHEET,
    TESTED,
    X,
    Y,
    assert_same_tables,
    association,
    fit,
)
from tests.service_harness import jointpls as command

ODD = ["007", "NA", "=x", "a,b", 'say "so"', "two\nlines", "<b>é</b>", "1e3"]
FIRST = Path(__file__).parents[2] / "data" / "results" / "0.1.0.zip"


def odd(frame):
    return frame.rename(dict(zip(X.index, ODD, strict=False))).rename(
        columns=dict(zip(X.columns, ODD, strict=False))
    )


JOBS = {
    "blocks": {"x": X, "y": Y, "samples": SHEET, "x_groups": GENES, "gene_sets": SETS, **TESTED},
    "odd ids": {"x": odd(X), "samples": odd(SHEET), "outcome": "grade", "keep_x": "all", **TESTED},
    "association": association(),
    "check": {"x": X, "y": Y, "check_only": True},
}
JOBS["blocks"] |= {"x_orthogonal": 1, "y_orthogonal": 0, "keep_y": "all"}
JOBS["odd ids"] |= {"lists": "selected", "x_samples_in": "rows"}
PREDICTIONS = {
    "wide prediction": ("blocks", X),
    "classes": ("odd ids", odd(X).rename_axis("sample")[8:]),
}


def run_all(analyse):
    results = {name: analyse(**fields) for name, fields in JOBS.items()}
    return results | {name: analyse(x, model=results[of]) for name, (of, x) in PREDICTIONS.items()}


@pytest.fixture(scope="module")
def fresh():
    return run_all(jointpls.analyse)


@pytest.fixture(scope="module")
def client(service):
    with jointpls.Client(service.url, service.token) as client:
        yield client


@pytest.fixture(scope="module")
def served(client):
    return run_all(client.analyse)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit(X, Y).save(folder := tmp_path_factory.mktemp("saved"))
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "out")


def lists(result):
    paths = (path for path in result.finished.contents if path.endswith((".txt", ".gmt")))
    return {path: result.finished.table(path).to_pylist() for path in paths}


def drawings(result):
    """Without Plotly's checks, which take most of the time."""
    from jointpls.report import figures

    job = result.finished
    return {
        name: json.dumps(figures.view(job, figure, figures.choose(job, figure, {})), default=str)
        for name, figure in figures.available(job).items()
    }


def assert_same(result, expected):
    assert_same_tables(result, expected)
    assert lists(result) == lists(expected)
    assert (result.verdict, result.warnings) == (expected.verdict, expected.warnings)
    assert drawings(result) == drawings(expected)


@pytest.mark.parametrize("job", [*JOBS, *PREDICTIONS])
def test_a_result_is_the_same_saved_or_pickled(fresh, tmp_path, job):
    result = fresh[job]
    result.save(tmp_path / "out")
    (loaded := jointpls.load(tmp_path / "out")).save(tmp_path / "out.zip")
    zipped = jointpls.load(tmp_path / "out.zip")
    for other in (loaded, pickle.loads(pickle.dumps(result)), copy.deepcopy(zipped)):
        assert_same(other, result)
        assert (other.summary, other.inputs) == (result.summary, result.inputs)
    assert all(isinstance(zipped.figure(name), go.Figure) for name in result.figures)


@pytest.mark.parametrize("job", [*JOBS, *PREDICTIONS])
def test_a_service_gives_the_same_result(fresh, served, job):
    def findings(result):
        settings = result.summary["settings"]
        unnamed = {k: v for k, v in settings.items() if k not in (*result.inputs, "model")}
        return result.summary | {"provenance": None, "settings": unnamed}

    assert_same(served[job], fresh[job])
    assert findings(served[job]) == findings(fresh[job])
    assert served[job].inputs == fresh[job].inputs


def test_odd_ids_come_back_as_they_were_given(fresh):
    assert fresh["odd ids"].table("x_scores")["sample"][:8].tolist() == ODD
    assert set(ODD) <= set(fresh["odd ids"].genes("x", "background"))


def test_a_client_predicts_from_any_model(client, fresh, served, tmp_path):
    fresh["blocks"].save(tmp_path)
    for model in (served["blocks"].id, fresh["blocks"], tmp_path, str(tmp_path)):
        assert_same_tables(client.analyse(X, model=model, workers=1), fresh["wide prediction"])
    assert_same_tables(served["blocks"].predict(X), fresh["wide prediction"])
    assert client.result(served["wide prediction"].id).id == served["wide prediction"].id


def test_a_client_raises_what_analyse_raises(client, fresh, served):
    def refusal(analyse, results, fields):
        model = {"model": results[fields["model"]]} if "model" in fields else {}
        with pytest.raises(InputError) as raised:
            analyse(**fields | model)
        return raised.value.code, str(raised.value) * (not model), raised.value.warnings

    for fields in (
        {"x": X.rename({"S02": "S01"}), "y": Y},
        {"x": X.assign(note="text"), "y": Y.rename("other{}".format)},
        {"x": X, "y": Y, "component": 2},
        {"x": X, "model": "check"},
    ):
        assert refusal(client.analyse, served, fields) == refusal(jointpls.analyse, fresh, fields)
    with pytest.raises(InputError, match="no job"):
        client.analyse(X, model="0" * 24)


def test_an_interrupt_cancels_the_job(client, service):
    def interrupt(stage, done, total):
        if not stage.startswith("uploading"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.analyse(X, Y, name="interrupted", permutations=10**6, progress=interrupt)
    jobs = service.client.get("/jobs").json()["items"]
    (job,) = (each for each in jobs if each["spec"].get("name") == "interrupted")
    with pytest.raises(ServiceError, match="cancelled"):
        client.result(job["id"])


def test_a_result_that_was_computed_here_has_a_random_id():
    assert len({"", fit(X, Y).id, fit(X, Y).id}) == 3


@pytest.mark.parametrize("name", ["results", "results.zip"])
def test_predictions_do_not_replace_their_fit(tmp_path, name):
    (fitted := fit(X, Y)).save(path := tmp_path / name)
    predictions = jointpls.load(path).predict(X)
    with pytest.raises(InputError, match="replace their fit"):
        predictions.save(path)
    assert jointpls.load(path).tables == fitted.tables
    for _ in range(2):
        predictions.save(tmp_path)


def test_errors_pickle():
    for error in (InputError("code", "Text."), NewerFormat(), ServiceError("Text.")):
        for again in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
            assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


def test_what_the_first_version_wrote_loads(tmp_path):
    shutil.unpack_archive(FIRST, old := tmp_path / "old")
    (old / "mine.csv").write_text("a,b\n1,2\n")
    result = jointpls.load(old)
    assert_same(result, jointpls.load(FIRST))
    assert result.genes()
    assert result.verdict in result._repr_html_().replace("&#39;", "'")
    assert repr(result)
    assert all(isinstance(result.figure(name), go.Figure) for name in result.figures)
    result.save(tmp_path / "new")
    assert_same(jointpls.load(tmp_path / "new"), result)
    again = result.rerun(x=X, y=Y, x_groups=GENES)
    assert again.genes() == result.genes()
    with pytest.raises(InputError, match="saved without it"):
        result.predict(X)


def edit_manifest(folder, change):
    (folder / ".jointpls-checksums").unlink()
    manifest = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(change(manifest)))


def test_a_later_format_is_refused(folder):
    edit_manifest(folder, lambda _: {"format": 99})
    with pytest.raises(InputError, match="Upgrade jointpls"):
        jointpls.load(folder)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("name", ["result.json", "summary.json", "x_scores.csv", "model.npz"])
@pytest.mark.parametrize("damage", ["missing", "empty", "halved", "binary"])
def test_damage_is_reported(folder, name, damage, has_checksums):
    whole = (folder / name).read_bytes()
    left = {"empty": b"", "halved": whole[: whole.rfind(b"\n", 0, len(whole) // 2) + 1]}
    (folder / name).write_bytes(left.get(damage, b"\xff\x00\x80"))
    for gone in [name] * (damage == "missing") + [".jointpls-checksums"] * (not has_checksums):
        (folder / gone).unlink()

    def use(result):
        return result.table("x_scores"), result.predict(X)

    with pytest.raises(InputError) as raised:
        use(jointpls.load(folder))
    assert raised.value.code == "not_a_result"


def test_an_edited_table_is_neither_read_nor_overwritten(folder):
    path = folder / "x_scores.csv"
    path.write_text(edited := path.read_text().replace("S01", "S99"))
    result = jointpls.load(folder)
    assert len(result.table("x_loadings")) == 60
    with pytest.raises(InputError, match=r"x_scores\.csv is no longer"):
        result.table("x_scores")
    with pytest.raises(InputError, match="overwrite"):
        fit(X, Y).save(folder)
    assert path.read_text() == edited


def test_a_folder_that_was_zipped_by_hand_loads(folder):
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    assert_same_tables(jointpls.load(archive), jointpls.load(folder))


def test_a_manifest_cannot_lead_outside_the_folder(folder, tmp_path):
    (outside := tmp_path / "outside.csv").write_text("a\n1\n")
    names = dict.fromkeys(["../outside.csv", "gene_lists/../../outside.csv", str(outside)], "int64")
    edit_manifest(folder, lambda manifest: manifest | {"files": manifest["files"] | names})
    jointpls.load(folder).save(tmp_path / "deep" / "copy")
    assert [each.name for each in (tmp_path / "deep").iterdir()] == ["copy"]
    assert outside.read_text() == "a\n1\n"


def test_saving_replaces_a_result_and_nothing_else(saved, tmp_path):
    result = jointpls.load(saved)
    for _ in range(2):
        result.save(archive := tmp_path / "out.zip")
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("notes.txt", "Mine.")
    (mine := tmp_path / "x_scores.csv").write_text("Mine.")
    for target in (archive, tmp_path, mine, mine / "out.zip"):
        with pytest.raises(InputError, match="of yours"):
            result.save(target)
    assert (mine.read_text(), len(list(tmp_path.iterdir()))) == ("Mine.", 2)


def test_a_result_runs_again_from_unchanged_files(tmp_path):
    X.T.to_csv(tmp_path / "x.csv")
    result = fit(tmp_path / "x.csv", Y, x_samples_in="columns")
    assert_same_tables(result.rerun(tmp_path, y=Y), result)
    assert len(result.rerun(tmp_path, y=Y, components=1).summary["components"]) == 1
    with pytest.raises(InputError, match="it was not a file"):
        result.rerun(tmp_path)
    (X.T + 1).to_csv(tmp_path / "x.csv")
    with pytest.raises(InputError, match="has changed"):
        result.rerun(tmp_path, y=Y)


def test_the_command_runs_again_and_predicts_from_a_folder(tmp_path):
    X.to_csv(tmp_path / "x.csv"), Y.to_csv(tmp_path / "y.csv")
    first = fit(tmp_path / "x.csv", tmp_path / "y.csv", cv={"folds": 3, "performance": False})
    first.save(tmp_path / "fit")
    for flags in ("--again fit --cv-folds 4 --out again", "--model again --x x.csv --out new"):
        done = command("run", *flags.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    cv = jointpls.load(tmp_path / "again").summary["settings"]["cv"]
    assert (cv["folds"], cv["performance"]) == (4, False)
    assert_same_tables(jointpls.load(tmp_path / "new"), first.predict(X))


def test_a_result_shows_its_verdict_and_keeps_text_as_text(fresh):
    for result in fresh.values():
        assert result.summary.get("verdict", "samples") in repr(result)
        assert result._repr_html_()
    marked = fit(X.add_prefix("<i>").assign(**{"\x1b[2J<b>": "text"}), Y, lists="selected")
    assert "&lt;i&gt;cg" in marked._repr_html_()
    assert not any(tag in marked._repr_html_() for tag in ("<i>", "<b>"))
    assert "\x1b" not in repr(marked)


def test_a_result_cannot_be_changed_through_what_it_gives(fresh):
    result = fresh["blocks"]
    result.summary.clear()
    (table := result.table("x_scores")).loc[0, "comp1"] = 99
    assert result.trust
    assert not pd.Series.equals(table["comp1"], result.table("x_scores")["comp1"])


def test_a_wrong_name_is_refused_with_the_right_ones(fresh):
    result = fresh["blocks"]
    for call, remedy in [
        (lambda: result.table("x_loading"), 'Did you mean "x_loadings"'),
        (lambda: result.genes("x", 3), "x_comp2"),
        (lambda: result.figure("scores", colour="height"), "Choose from"),
    ]:
        with pytest.raises(InputError, match=remedy):
            call()
    assert result.figure("scores", block="y", component=2, colour="sex").data
