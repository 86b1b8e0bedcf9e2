"""Three blocks, beside DIABLO and MOFA."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.csv

from benchmarks import peers
from benchmarks.comparison import FOLDS, require_agreement
from benchmarks.report import Comparison
from benchmarks.service import Service
from benchmarks.studies import sample_ids, write_matrix, write_table
from benchmarks.timing import timed
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.multiblock import tune_blocks
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search
from jointpls_engine.simulation import simulate_blocks

NAMES = ("mrna", "mirna", "protein")
BREAST, WIDE, TINY = (150, (200, 184, 142)), (200, (20_000, 5000, 500)), (120, (200, 150, 125))
COMPONENTS, LINK, FACTORS = 2, 0.1, 10
# Searches choose other features, and MOFA is another model, so only their scores must be alike.
ALIKE = 0.9

Job = dict[str, Any]


@dataclass(frozen=True)
class Assays:
    blocks: Sequence[Array]
    classes: Indices

    @classmethod
    def drawn(cls, seed: int, samples: int, widths: Sequence[int]) -> Self:
        """Three classes of one size, which follow two of the shared signals."""
        study = simulate_blocks(np.random.default_rng(seed), samples, widths, absent=0)
        angles = np.arctan2(*study.scores[:2])
        blocks = [np.asfortranarray(own.values.round(4)) for own in study.blocks]
        return cls(blocks, angles.argsort().argsort() * 3 // samples)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Those of breast_tcga, whose files have the samples in one order."""
        *tables, sheet = (pyarrow.csv.read_csv(folder / f"{n}.csv") for n in (*NAMES, "samples"))
        assert all(table.column(0) == sheet.column(0) for table in tables)
        classes = np.unique(sheet["subtype"].to_pylist(), return_inverse=True)[1]
        return cls([np.array(table.columns[1:], dtype=float).T for table in tables], classes)

    def upload(self, service: Service, folder: Path, **options: Any) -> dict[str, Any]:
        """A request for them, with these `options` in each block."""
        paths = map(write_matrix, (folder / f"{name}.csv" for name in NAMES), self.blocks)
        ids = (service.upload(path, "matrix") for path in paths)
        columns = {
            "sample": sample_ids(len(self.classes)),
            "class": [f"c{n}" for n in self.classes],
        }
        return {
            "blocks": {
                name: {"data": own, **options} for name, own in zip(NAMES, ids, strict=True)
            },
            "samples": service.upload(write_table(folder / "samples.csv", columns), "samples"),
            "outcome": "class",
        }


@dataclass(frozen=True)
class BlockRow:
    title: str
    peer: str
    goals: tuple[float | None, float | None]  # times the peer's speed: engine, job
    work: Callable[["BlockRow", Assays, Service, Path, bool], Comparison]
    keep: Sequence[int] = ()  # each block's candidates
    shape: tuple[int, Sequence[int]] = WIDE


def comparisons(
    service: Service,
    folder: Path,
    seed: int,
    real_data: Path | None,
    *,
    only: str,
    tiny: bool,
    with_peers: bool,
) -> Iterator[Comparison]:
    for row in (row for row in BLOCK_ROWS if only in row.title):
        if row.shape == BREAST and real_data and not tiny:
            assays = Assays.read(real_data / "breast_tcga")
            row = replace(row, title=f"{row.title}; on breast_tcga")
        else:
            assays = Assays.drawn(seed, *(TINY if tiny else row.shape))
        if tiny:
            row = replace(row, keep=[5, 10][: len(row.keep)])
        yield row.work(row, assays, service, folder, with_peers and bool(peers.version(row.peer)))


def _default_job(
    row: BlockRow, assays: Assays, service: Service, folder: Path, with_peer: bool
) -> Comparison:
    request = assays.upload(service, folder)
    seconds, job = timed(lambda: service.run(request))
    peer = _peer_tuning(row, assays, service, job) if with_peer else (None, "")
    return Comparison(row.title, row.peer, peer[0], (None, seconds), row.goals, peer[1])


def _tuning(
    row: BlockRow, assays: Assays, service: Service, folder: Path, with_peer: bool
) -> Comparison:
    cv = {"folds": FOLDS, "performance": False, "keep": dict.fromkeys(NAMES, row.keep)}
    request = assays.upload(service, folder) | _settings(cv)
    job_seconds, job = timed(lambda: service.run(request))
    engine_seconds, keeps = timed(lambda: engine_tuning(assays, row.keep))
    if keeps != _chosen(job):
        raise RuntimeError(f"{row.title}: the engine and the job chose differently.")
    peer = _peer_tuning(row, assays, service, job) if with_peer else (None, "")
    seconds = engine_seconds, job_seconds
    return Comparison(row.title, row.peer, peer[0], seconds, row.goals, peer[1])


def _one_fit(
    row: BlockRow, assays: Assays, service: Service, folder: Path, with_peer: bool
) -> Comparison:
    request = assays.upload(service, folder, keep=row.keep[0]) | _settings(False)
    job_seconds, job = timed(lambda: service.run(request))
    engine_seconds, loadings = timed(lambda: engine_fit(assays, row.keep))
    for name, own in zip(NAMES, loadings, strict=True):
        require_agreement(row.title, own, service.loadings(job, name))
    peer_seconds, answers = None, ""
    if with_peer:
        peer_seconds, theirs = _diablo("fit_blocks", row, assays)
        ends = np.cumsum([own.size for own in loadings])[:-1]
        pairs = zip(loadings, np.split(theirs, ends), strict=True)
        answers = f"cosine {min(require_agreement(row.title, *pair) for pair in pairs):.5f}"
    seconds = engine_seconds, job_seconds
    return Comparison(row.title, row.peer, peer_seconds, seconds, row.goals, answers)


def _no_outcome(
    row: BlockRow, assays: Assays, service: Service, folder: Path, with_peer: bool
) -> Comparison:
    request = {"blocks": assays.upload(service, folder)["blocks"]}
    seconds, job = timed(lambda: service.run(request))
    peer_seconds, answers = None, ""
    if with_peer:
        peer_seconds, factors = peers.run_mofa(assays.blocks, FACTORS)
        scores = service.numbers(job, "scores.csv")
        answers = f"{len(scores)} components; {_require_alike(row, scores, factors)}"
    return Comparison(row.title, row.peer, peer_seconds, (None, seconds), row.goals, answers)


def engine_tuning(assays: Assays, keep: Sequence[int]) -> list[list[int]]:
    """From raw arrays to each block's counts."""
    data, search = _problem(assays, keep)
    sampling = SamplingDesign.of(data.samples, classes=assays.classes)
    choice = tune_blocks(data, sampling, replace(search, sparse_starts=True), 0).choice
    return [own[:, 0].tolist() for own in choice.keeps[: data.measured]]


def engine_fit(assays: Assays, keep: Sequence[int]) -> list[Array]:
    """From raw arrays to each block's loadings (K, p)."""
    data, search = _problem(assays, keep)
    model = fit(data, search.params(search.first_choice())).model
    return [own.loadings[:, 0] for own in model.blocks[: data.measured]]


def _problem(assays: Assays, keep: Sequence[int]) -> tuple[Data, Search]:
    outcome = np.eye(assays.classes.max() + 1)[assays.classes]
    data = replace(Data.of([*assays.blocks, outcome]), has_outcome=True)
    return data, Search(
        Hyperparameters(PlsMethod(), [[Penalty()] * len(data.blocks)]),
        target="classes",
        components=[COMPONENTS],
        blocks=[*[BlockSearch([keep])] * data.measured, BlockSearch([[outcome.shape[1]]])],
        links=[LINK],
        rule="best",
        folds=FOLDS,
    )


def _settings(cv: dict[str, Any] | bool) -> dict[str, Any]:
    """The row's work and nothing else."""
    fixed = {"method": "block_spls", "components": COMPONENTS, "link": LINK}
    return fixed | {"cv": cv, "bootstraps": 0, "permutations": 0}


def _chosen(job: Job) -> list[Any]:
    return [own["keep"] for own in job["summary"]["settings"]["blocks"].values()]


def _diablo(work: str, row: BlockRow, assays: Assays) -> tuple[float, Array]:
    settings: dict[str, Any] = {"components": COMPONENTS, "link": LINK, "keep": row.keep}
    settings |= {"samples": len(assays.classes), "widths": [own.shape[1] for own in assays.blocks]}
    return peers.run_r(work, {"x": np.hstack(assays.blocks), "y": assays.classes}, settings)


def _peer_tuning(row: BlockRow, assays: Assays, service: Service, job: Job) -> tuple[float, str]:
    seconds, answer = _diablo("tune_blocks", row, assays)
    keeps, scores = np.split(answer, [len(NAMES) * COMPONENTS])
    theirs = keeps.astype(int).reshape(-1, COMPONENTS).tolist()
    ours = service.numbers(job, "scores.csv")
    alike = _require_alike(row, ours, scores.reshape(COMPONENTS, -1))
    return seconds, f"chose {_chosen(job)}; peer {theirs}; {alike}"


def _require_alike(row: BlockRow, ours: Array, theirs: Array) -> str:
    """By the least canonical correlation of two sets of scores (k, N)."""
    one, two = (np.linalg.qr(own.T - own.mean(axis=1))[0] for own in (ours, theirs))
    if (least := np.linalg.svdvals(one.T @ two).min()) < ALIKE:
        raise RuntimeError(f"{row.title}: the scores disagree (correlation {least:.3f}).")
    return f"scores correlate {least:.3f}"


BLOCK_ROWS = [
    BlockRow(
        "3 blocks, the default job, 150 x (200 + 184 + 142); the peer tunes a 4 x 4 x 4 grid",
        *("mixOmics", (None, 10), _default_job, [5, 10, 20, 40], BREAST),
    ),
    BlockRow(
        "3 blocks, tuning, 200 x (20,000 + 5,000 + 500); 3 x 3 x 3 grid, 2 components",
        *("mixOmics", (50, None), _tuning, [10, 50, 200]),
    ),
    BlockRow("3 blocks, one fit of those; keep 50", "mixOmics", (20, None), _one_fit, [50]),
    BlockRow(
        "3 blocks, the default job on those with no outcome; the peer fits 10 factors",
        *("mofapy2", (None, 4), _no_outcome),
    ),
]
