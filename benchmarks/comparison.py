"""One row, run on the engine, as a job and by its peer, with the answers compared."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import association, peers
from benchmarks.report import Comparison
from benchmarks.rows import Row
from benchmarks.service import Service
from benchmarks.studies import Study, sample_ids, write_map, write_matrix, write_table
from benchmarks.timing import timed
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, unit
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters, JointMethod
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.bootstrap import resample
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search, TunedValues
from jointpls_engine.selection.tune import tune

FOLDS = 5
# The peers run at their default tolerances, which stop some 1e-3 short of the solution.
AGREEMENT = 0.999


def compare(row: Row, service: Service, folder: Path, seed: int, *, with_peer: bool) -> Comparison:
    study = row.design.draw(seed)
    if row.work == "association":
        request = upload(row, study, service, folder) | row.fixed
        return association.compare(row, study, request, service, with_peer=with_peer)
    request = upload(row, study, service, folder) | settings(row)
    job_seconds, job = timed(lambda: service.run(request))
    engine_seconds, (choice, loadings) = timed(lambda: _engine(row, study))
    if choice.components != job["summary"]["settings"]["components"]:
        raise RuntimeError(f"{row.title}: the engine and the job chose differently.")
    if loadings is not None and study.sizes is None:
        require_agreement(row.title, loadings, service.loadings(job))

    peer_seconds, answers = None, ""
    if with_peer and peers.version(row.peer):
        peer_seconds, theirs = _peer(row, study)
        peer_seconds *= row.bootstraps or 1
        answers = _answers(row, choice, loadings, theirs)
    return Comparison(
        row.title, row.peer, peer_seconds, (engine_seconds, job_seconds), row.goals, answers
    )


def upload(row: Row, study: Study, service: Service, folder: Path) -> dict[str, Any]:
    request = {"x": service.upload(write_matrix(folder / "x.csv", study.x), "matrix")}
    if study.sizes is None:
        request["y"] = service.upload(write_matrix(folder / "y.csv", study.y), "matrix")
    else:
        columns = {
            "sample": sample_ids(len(study.y)),
            "study": study.studies,
            "case": study.y[:, 1],
        }
        sheet = service.upload(write_table(folder / "samples.csv", columns), "samples")
        request |= {"samples": sheet, "study": "study", "outcome": "case"}
    for name in row.grouped:
        path = write_map(folder / "map.csv", name, study.labels[name].tolist())
        request[f"{name}_groups"] = service.upload(path, "groups")
    return request


def settings(row: Row) -> dict[str, Any]:
    """The row's work and nothing else."""
    cv = row.grid | {"folds": FOLDS, "repeats": 1, "performance": False} if row.grid else False
    return row.fixed | {"cv": cv, "bootstraps": row.bootstraps, "permutations": 0}


def _engine(row: Row, study: Study) -> tuple[TunedValues, Array | None]:
    """From raw arrays to the choice or, where nothing is tuned, to X's loadings."""

    def candidates(name: str, default: float) -> list[Any]:
        value = row.fixed.get(name, default)
        return row.grid.get(name) or [default if value == "all" else value]

    x, y = (
        Penalty(groups=Groups.from_labels(study.labels[name]) if name in row.grouped else None)
        for name in "xy"
    )
    method: JointMethod = O2plsMethod() if "o2pls" in row.fixed["method"] else PlsMethod()
    search = Search(
        Hyperparameters(method, [(x, y)], per_study=study.sizes is not None),
        target="block" if study.sizes is None else "classes",
        components=candidates("components", 1),
        alphas=candidates("alpha", 0.0),
        rule="one_se" if study.sizes is None else "best",
        folds=FOLDS,
        blocks=[
            BlockSearch(
                [candidates("keep_x", study.x.shape[1])], orthogonal=candidates("x_orthogonal", 0)
            ),
            BlockSearch(
                [candidates("keep_y", study.y.shape[1])], orthogonal=candidates("y_orthogonal", 0)
            ),
        ],
    )
    data = Data.of([study.x, study.y], study_sizes=study.sizes)
    classes = None if study.sizes is None else study.y[:, 1].astype(np.intp)
    sampling = SamplingDesign.of(data.samples, studies=study.studies, classes=classes)
    if row.grid:
        return tune(data, sampling, search, 0).choice, None
    model = fit(data, chosen := search.params(search.first_choice())).model
    if row.bootstraps:
        weights = sampling.bootstraps(0, range(row.bootstraps))
        resample(data, chosen, weights, [own.loadings for own in model.blocks])
    return search.first_choice(), model.blocks[0].loadings[:, 0]


def _peer(row: Row, study: Study) -> tuple[float, Array]:
    if row.peer == "ikpls":
        return peers.run_ikpls(study.x, study.y, row.fixed["components"])
    arrays = {"x": study.x, "y": study.y, "studies": study.studies}
    arrays |= {f"{name}_groups": study.labels[name] for name in row.grouped}
    numbers = {
        name: study.y.shape[1] if each == "all" else each for name, each in row.fixed.items()
    }
    del numbers["method"]
    return peers.run_r(row.work, arrays, numbers | row.grid | {"samples": len(study.x)})


def _answers(row: Row, choice: TunedValues, loadings: Array | None, theirs: Array) -> str:
    """Fits must agree. Searches use other folds and criteria, so their choices are only shown."""
    if loadings is None:
        counts = [choice.components, *choice.orthogonal]
        ours = counts if "components" in row.grid else choice.keeps[0][:, 0].tolist()
        return (
            f"chose {', '.join(map(str, ours))}; peer {', '.join(f'{each:g}' for each in theirs)}"
        )
    if not row.bootstraps:
        return f"cosine {require_agreement(row.title, loadings, theirs):.5f}"
    if not np.array_equal(loadings[0] != 0, theirs[: loadings.shape[1]] != 0):
        raise RuntimeError(f"{row.title}: the selections differ.")
    return "same selection"


def require_agreement(title: str, ours: Array, theirs: Array) -> float:
    cosine = float(np.abs(np.vecdot(ours, unit(theirs.reshape(ours.shape)))).min())
    if cosine < AGREEMENT:
        raise RuntimeError(f"{title}: the answers disagree (cosine {cosine:.5f}).")
    return cosine
