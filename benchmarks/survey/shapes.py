"""The studies of the survey, and their files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from benchmarks.studies import Design, feature_ids, sample_ids, write_matrix, write_table
from jointpls_engine.linalg.algebra import Indices
from jointpls_engine.simulation import BlockDesign

Map = Literal["even", "one huge", "overlapping", "nested"]
OVERLAPS = 8
GENES_A_PATHWAY = 40


@dataclass(frozen=True)
class Shape:
    """The default job on simulated data, but for `request`."""

    title: str
    samples: int = 400
    p: int = 20_000
    q: int = 20  # 0 for two classes
    groups: Map | None = None
    gaps: float = 0
    covariates: int = 0
    studies: int = 0
    is_noise: bool = False
    request: dict[str, Any] = field(default_factory=dict)

    def tiny(self) -> Self:
        return replace(self, samples=min(self.samples, 120), p=min(self.p, 200), q=min(self.q, 20))

    def write(self, folder: Path, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its files by field, with a list for levels of groups, and the rest of the request."""
        rng, genes = np.random.default_rng(seed), self.p // 10
        x = BlockDesign(self.p, genes, max(2, genes // 100), orthogonal=1)
        y = BlockDesign(self.q or 5, self.q or 5, max(3, self.q // 50), orthogonal=int(self.q > 0))
        study = Design(self.samples, 2, x, y).draw(seed)
        y_values = rng.permutation(study.y) if self.is_noise else study.y
        if self.gaps:
            study.x[rng.random(study.x.shape) < self.gaps] = np.nan
        files: dict[str, Any] = {"x": write_matrix(folder / "x.csv", study.x)}
        request, sheet = dict(self.request), dict[str, Any](sample=sample_ids(self.samples))
        if self.q:
            files["y"] = write_matrix(folder / "y.csv", y_values)
        else:
            trait = y_values[:, y_values.var(axis=0).argmax()]
            sheet["status"] = np.where(trait > np.median(trait), "case", "control")
            request["outcome"] = "status"
        if self.studies:
            sheet["site"] = [f"site{n % self.studies}" for n in range(self.samples)]
            request["study"] = "site"
        if names := [f"c{n}" for n in range(self.covariates)]:
            sheet |= {name: rng.standard_normal(self.samples) for name in names}
            request["covariates"] = names
        if len(sheet) > 1:
            files["samples"] = write_table(folder / "samples.csv", sheet)
        if self.groups:
            files["x_groups"] = _maps(folder, self.groups, study.labels["x"], rng)
        return files, request


def _maps(folder: Path, kind: Map, labels: Indices, rng: np.random.Generator) -> list[Path]:
    def written(name: str, members: list[str], groups: Indices) -> Path:
        names = feature_ids(name, groups.max() + 1)
        return write_table(folder / f"{name}.csv", {"id": members, name: np.take(names, groups)})

    features, genes = feature_ids("x", labels.size), labels.max() + 1
    if kind == "one huge":
        labels = np.maximum(labels, genes // 2)
    if kind == "overlapping":
        features *= OVERLAPS
        labels = np.concatenate([labels, rng.integers(genes, size=(OVERLAPS - 1) * labels.size)])
    maps = [written("gene", features, labels)]
    if kind == "nested":
        pathways = rng.integers(max(2, OVERLAPS * genes // GENES_A_PATHWAY), size=OVERLAPS * genes)
        maps.append(written("pathway", feature_ids("gene", genes) * OVERLAPS, pathways))
    return maps


SHAPES = [
    *(Shape(method, request={"method": method}) for method in ("pls", "spls", "o2pls", "so2pls")),
    *(Shape(each, groups="even", request={"method": each}) for each in ("gpls", "sgpls", "go2pls")),
    Shape("two classes", q=0),
    Shape("two classes, genes", q=0, groups="even"),
    Shape("joint_sgpls, two studies", q=0, groups="even", studies=2),
    Shape("joint_sgpls, ten studies", q=0, groups="even", studies=10),
    Shape("joint_sgpls, genes in pathways", q=0, groups="nested", studies=2),
    Shape("few samples", samples=20),
    Shape("few samples, wide Y", samples=20, q=10_000),
    Shape("many samples", samples=5000, p=5000),
    Shape("many samples, few features", samples=5000, p=100),
    Shape("many samples, wide Y", samples=5000, p=2000, q=1000),
    Shape("few features", p=100),
    Shape("ten times the features", p=200_000, groups="even"),
    Shape("wide Y", p=10_000, q=5000),
    Shape("one huge group", groups="one huge"),
    Shape("heavy overlap", groups="overlapping"),
    Shape("5% missing", groups="even", gaps=0.05),
    Shape("5% missing, low_rank", groups="even", gaps=0.05, request={"missing": "low_rank"}),
    Shape("ten covariates", groups="even", covariates=10),
    Shape("ten components", groups="even", request={"components": 10}),
    Shape("unscaled", groups="even", request={"scale": False}),
    Shape("pure noise", groups="even", is_noise=True),
    Shape("ten times the resamples", groups="even", request={"bootstraps": 1000}),
]
