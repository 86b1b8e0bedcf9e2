"""The work that is timed beside a peer. Each row is one request, run three ways."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from benchmarks.studies import Cohort, Design
from jointpls_engine.simulation import BlockDesign

# The shapes of Gu et al.'s two studies and simulation, of mixOmics's liver data, and of Broc et
# al.'s simulation and study.
CVON = Design(23, 2, BlockDesign(33_642, 33_642, 1000, 1), BlockDesign(15_882, 15_882, 500, 1))
TWINS = Design(405, 1, BlockDesign(126_299, 16_892, 100), BlockDesign(22, 22, 22, 3))
SCENARIO = Design(600, 2, BlockDesign(20_000, 1000, 50, 1), BlockDesign(10_000, 1000, 50, 1))
FEW_SAMPLES = replace(SCENARIO, samples=100)
LIVER = Design(64, 2, BlockDesign(3116, 3116, 50), BlockDesign(10, 10, 4))
SMALL_COHORT = Cohort((200, 200), BlockDesign(500, 25, 5))
LARGE_COHORT = Cohort((2297, 945), BlockDesign(3766, 337, 20))


@dataclass(frozen=True)
class Row:
    title: str
    design: Design | Cohort
    peer: str
    work: str  # its name in peers.R
    goals: tuple[float, float | None]  # times the peer's speed: engine, job
    fixed: dict[str, Any]  # fields of the request
    grid: dict[str, list[Any]] = field(default_factory=dict)  # candidates, over five folds
    grouped: str = ""  # the blocks that have a map
    bootstraps: int = 0

    def tiny(self) -> Self:
        fixed = {
            name: min(each, 8) if isinstance(each, int) else each
            for name, each in self.fixed.items()
        }
        grid = {name: [2, 4] if "keep" in name else each[:2] for name, each in self.grid.items()}
        return replace(
            self,
            design=self.design.tiny(),
            fixed=fixed,
            grid=grid,
            bootstraps=min(self.bootstraps, 4),
        )


def _o2pls(method: str, joint: int, x: int, y: int, **keep: int | str) -> dict[str, Any]:
    return {"method": method, "components": joint, "x_orthogonal": x, "y_orthogonal": y, **keep}


GO2PLS_TWINS = Row(
    "GO2PLS, 405 x 126,299 in 16,892 genes x 22; 1+0+3; keep 100",
    *(TWINS, "OmicsPLS", "o2m", (200, 100)),
    _o2pls("go2pls", 1, 0, 3, keep_x=100, keep_y="all"),
    grouped="x",
)
ASSOCIATION = Row(
    "per-SNP logistic, ASSET and Het SKAT-O, 2 x 200 x 500",
    *(SMALL_COHORT, "ASSET, MetaSKAT", "association", (30, 10)),
    {"kind": "association"},
    grouped="x",
)
ROWS = [
    Row(
        "SO2PLS, 23 x 33,642 x 15,882; 2+1+1; keep 1000, 500",
        *(CVON, "OmicsPLS", "o2m", (40, 4)),
        _o2pls("so2pls", 2, 1, 1, keep_x=1000, keep_y=500),
    ),
    GO2PLS_TWINS,
    Row(
        "O2PLS, 405 x 126,299 x 22; 1+0+3",
        TWINS,
        "OmicsPLS",
        "o2m",
        (20, 8),
        _o2pls("o2pls", 1, 0, 3),
    ),
    Row(
        "GO2PLS, 600 x 20,000 x 10,000; 1000 groups a side; 2+1+1; keep 50",
        *(SCENARIO, "OmicsPLS", "o2m", (6, 4)),
        _o2pls("go2pls", 2, 1, 1, keep_x=50, keep_y=50),
        grouped="xy",
    ),
    Row(
        "PLS, 405 x 126,299 x 22; 3 components",
        TWINS,
        "ikpls",
        "",
        (2, None),
        {"method": "pls", "components": 3},
    ),
    Row(
        "component CV, 100 x 20,000 x 10,000; 3 x 3 x 3 grid",
        *(FEW_SAMPLES, "OmicsPLS", "crossval_components", (200, 50)),
        {"method": "o2pls"},
        {"components": [1, 2, 3], "x_orthogonal": [0, 1, 2], "y_orthogonal": [0, 1, 2]},
    ),
    Row(
        "sparsity CV, the same data; 5 x 5 grid, 2+1+1",
        *(FEW_SAMPLES, "OmicsPLS", "crossval_sparsity", (40, 25)),
        _o2pls("so2pls", 2, 1, 1),
        {"keep_x": [250, 500, 1000, 2000, 4000], "keep_y": [125, 250, 500, 1000, 2000]},
    ),
    Row(
        "sPLS CV, 64 x 3116 x 10; 5 x 5 grid, 2 components",
        *(LIVER, "mixOmics", "tune_spls", (200, 60)),
        {"method": "spls", "components": 2},
        {"keep_x": [10, 25, 50, 100, 200], "keep_y": [2, 4, 6, 8, 10]},
    ),
    Row(
        "joint-sgPLS CV, 400 x 500; 25 x 3 grid",
        *(SMALL_COHORT, "joint-sgPLS", "tune_joint", (2000, 300)),
        {"method": "joint_sgpls", "components": 1},
        {"keep_x": list(range(1, 26)), "alpha": [0.1, 0.5, 0.9]},
        grouped="x",
    ),
    Row(
        "joint-sgPLS, 3242 x 3766 in 337 genes; 100 bootstraps",
        *(LARGE_COHORT, "joint-sgPLS", "fit_joint", (2000, 1000)),
        {"method": "joint_sgpls", "components": 1, "keep_x": 20, "alpha": 0.5},
        grouped="x",
        bootstraps=100,
    ),
    ASSOCIATION,
]
