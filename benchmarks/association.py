"""The association row. We also run the homogeneous gene tests, which the peer is spared."""

import io
from typing import Any

import numpy as np
import pyarrow.csv

from benchmarks import peers
from benchmarks.report import Comparison
from benchmarks.rows import Row
from benchmarks.service import Service
from benchmarks.studies import Study
from benchmarks.timing import timed
from jointpls_engine.association import associate
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array

# The package's SKAT-O integral is coarse, and its accuracy is absolute.
RELATIVE, ABSOLUTE, SHOWN_FROM = 0.02, 1e-5, 1e-4
# Above this, the package may round SKAT-O's p-value up to exactly 1.
ROUNDED_UP_FROM = 0.76


def compare(
    row: Row, study: Study, request: dict[str, Any], service: Service, *, with_peer: bool
) -> Comparison:
    job_seconds, job = timed(lambda: service.run(request))
    engine_seconds, ours = timed(lambda: _engine(study))
    snps, genes = (
        pyarrow.csv.read_csv(io.BytesIO(service.download(job, f"files/{name}.csv")))
        for name in ("asset", "metaskat")
    )
    served = [snps["p_fixed"], snps["p_one_sided"], genes["p_skato"].to_numpy()[1::2]]
    if not np.allclose(np.hstack(served), ours, rtol=1e-5, atol=0):
        raise RuntimeError(f"{row.title}: the engine and the job disagree.")

    peer_seconds, answers = None, ""
    if with_peer and all(map(peers.version, row.peer.split(", "))):
        arrays = {"x": study.x, "y": study.y, "studies": study.studies}
        arrays |= {"x_groups": study.labels["x"]}
        peer_seconds, theirs = peers.run_r(row.work, arrays, {"samples": len(study.x)})
        answers = _require_agreement(row, ours, theirs)
    seconds = engine_seconds, job_seconds
    return Comparison(row.title, row.peer, peer_seconds, seconds, row.goals, answers)


def _engine(study: Study) -> Array:
    """The p-values that the packages get right: the fixed effect, one-sided ASSET, Het SKAT-O."""
    groups = Groups.from_labels(study.labels["x"])
    result = associate(study.x, study.y[:, 1], study.sizes, groups=groups)
    assert result.groups
    return np.hstack([result.meta.p_fixed, result.meta.p_one_sided, result.groups.skato[:, 1]])


def _require_agreement(row: Row, ours: Array, theirs: Array) -> str:
    compared = (theirs < 1) | (ours < ROUNDED_UP_FROM)
    ours, theirs = ours[compared], theirs[compared]
    if not np.allclose(ours, theirs, rtol=RELATIVE, atol=ABSOLUTE):
        raise RuntimeError(f"{row.title}: the p-values disagree.")
    return f"p above {SHOWN_FROM:g} within {np.abs(ours / theirs - 1)[ours > SHOWN_FROM].max():.1%}"
