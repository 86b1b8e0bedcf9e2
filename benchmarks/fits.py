"""Single fits, beside OmicsPLS and ikpls."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks import peers
from benchmarks.report import Comparison
from benchmarks.service import Service
from benchmarks.studies import Design, Study, write_map, write_matrix
from benchmarks.timing import timed
from engine.algebra import Array, unit
from engine.groups import Groups
from engine.model import Data, Settings, fit
from engine.shrinkage import Penalty
from engine.simulation import BlockDesign

FIT_ONLY = {"cv": False, "bootstraps": 0, "permutations": 0}
# The peers run at their default tolerances, which stop some 1e-3 short of the solution.
AGREEMENT = 0.999

# The shapes of Gu et al.'s two studies and of their simulation.
CVON = Design(23, 2, BlockDesign(33_642, 33_642, 1000, 1), BlockDesign(15_882, 15_882, 500, 1))
TWINS = Design(405, 1, BlockDesign(126_299, 16_892, 100), BlockDesign(22, 22, 22, 3))
SCENARIO = Design(600, 2, BlockDesign(20_000, 1000, 50, 1), BlockDesign(10_000, 1000, 50, 1))


@dataclass(frozen=True)
class Fit:
    title: str
    design: Design
    method: str
    goals: tuple[float, float | None]  # times the peer's speed: engine, job
    components: int
    keep: dict[str, int] = field(default_factory=dict)  # by block
    grouped: str = ""  # the blocks that have a map

    def tiny(self) -> Self:
        return replace(self, design=self.design.tiny(), keep=dict.fromkeys(self.keep, 8))

    @property
    def counts(self) -> dict[str, int]:
        orthogonal = {f"{name}_orthogonal": getattr(self.design, name).orthogonal for name in "xy"}
        return {"components": self.components} | (orthogonal if self.method != "pls" else {})

    def engine(self, study: Study) -> Array:
        x_penalty, y_penalty = (
            Penalty(
                self.keep.get(name),
                Groups.from_labels(getattr(study, name).labels) if name in self.grouped else None,
            )
            for name in "xy"
        )
        settings = Settings(
            "regression" if self.method == "pls" else "o2pls",
            [(x_penalty, y_penalty)] * self.components,
            self.counts.get("x_orthogonal", 0),
            self.counts.get("y_orthogonal", 0),
        )
        return fit(Data.of(study.x.values, study.y.values), settings).x.loadings[:, 0]

    def request(self, study: Study, service: Service, folder: Path) -> dict[str, Any]:
        request: dict[str, Any] = {"method": self.method, **self.counts, **FIT_ONLY}
        for name in "xy":
            block = getattr(study, name)
            request[name] = service.upload(
                write_matrix(folder / f"{name}.csv", block.values), "matrix"
            )
            request[f"keep_{name}"] = self.keep.get(name, "all")
            if name in self.grouped:
                path = write_map(folder / "map.csv", name, block.labels.tolist())
                request[f"{name}_groups"] = service.upload(path, "groups")
        return request

    def peer(self, study: Study) -> tuple[float, Array]:
        if self.method == "pls":
            return peers.run_ikpls(study.x.values, study.y.values, self.components)
        arrays = {"x": study.x.values, "y": study.y.values}
        groups = {f"{name}_groups": getattr(study, name).labels for name in self.grouped}
        settings = {"samples": self.design.samples, **self.counts}
        for name in "xy" if self.keep else "":
            settings[f"keep_{name}"] = self.keep.get(name) or getattr(self.design, name).groups
        return peers.run_r("o2m", arrays | groups, settings)

    def measure(self, service: Service, folder: Path, seed: int, *, with_peer: bool) -> Comparison:
        study = Study.draw(self.design, seed)
        engine_seconds, loadings = timed(lambda: self.engine(study))
        request = self.request(study, service, folder)
        job_seconds, job = timed(lambda: service.run(request))
        answers, peer_seconds = [service.loadings(job)], None
        peer = "ikpls" if self.method == "pls" else "OmicsPLS"
        if with_peer and peers.version(peer):
            peer_seconds, theirs = self.peer(study)
            answers.append(theirs.reshape(loadings.shape))
        cosine = min(np.abs(np.vecdot(loadings, unit(other))).min() for other in answers)
        if cosine < AGREEMENT:
            raise RuntimeError(f"{self.title}: the answers disagree (cosine {cosine:.5f}).")
        return Comparison(self.title, peer, peer_seconds, (engine_seconds, job_seconds), self.goals)


GO2PLS_TWINS = Fit(
    "GO2PLS, 405 x 126,299 in 16,892 genes x 22; 1+0+3; keep 100",
    *(TWINS, "go2pls", (200, 100), 1, {"x": 100}, "x"),
)
FITS = [
    Fit(
        "SO2PLS, 23 x 33,642 x 15,882; 2+1+1; keep 1000, 500",
        *(CVON, "so2pls", (40, 4), 2, {"x": 1000, "y": 500}),
    ),
    GO2PLS_TWINS,
    Fit("O2PLS, 405 x 126,299 x 22; 1+0+3", TWINS, "o2pls", (20, 8), 1),
    Fit(
        "GO2PLS, 600 x 20,000 x 10,000; 1000 groups a side; 2+1+1; keep 50",
        *(SCENARIO, "go2pls", (6, 4), 2, {"x": 50, "y": 50}, "xy"),
    ),
    Fit("PLS, 405 x 126,299 x 22; 3 components", TWINS, "pls", (2, None), 3),
]
