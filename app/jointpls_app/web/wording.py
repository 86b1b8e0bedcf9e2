"""States, stages and sizes in a researcher's words."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from jointpls.notices import counted
from jointpls.request.places import BLOCKS

STATES = {
    "queued": "Waiting",
    "running": "Running",
    "succeeded": "Finished",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "pending": "Being read",
    "ready": "Ready",
}
STAGES = {
    "queued": "Waiting for its turn",
    "prepare": "Matching the samples and preparing the data",
    "cv": "Trying settings on held-out samples",
    "fit": "Fitting the model",
    "scores": "Scoring each sample by fits that did not see it",
    "bootstrap": "Resampling, to see which selections are stable",
    "permutation": "Shuffling the samples, to see what chance alone gives",
    "tests": "Testing each component and each gene",
    "features": "Testing each SNP in each study",
    "groups": "Testing each gene",
    "predict": "Predicting the new samples",
    "tables": "Writing the tables and gene lists",
}
KINDS = {
    "matrix": "Measurements",
    "samples": "Sample sheet",
    "groups": "Feature-to-group map",
    "gene_sets": "Gene sets",
    "regions": "Positions",
}


def matrices(spec: Mapping[str, Any]) -> dict[str, str]:
    """The id of each block's dataset, by the block's name."""
    named = {name: own["data"] for name, own in (spec.get("blocks") or {}).items()}
    return named or {name: spec[name] for name in BLOCKS if spec.get(name)}


def question_of(spec: Mapping[str, Any]) -> str:
    """Which of the form's questions a request answers."""
    if (kind := spec.get("kind", "fit")) != "fit":
        return kind
    if spec.get("blocks"):
        return "several"
    if spec.get("y") or not spec.get("outcome"):
        return "blocks"
    joint = spec.get("study") and spec.get("method") in (None, "joint_sgpls")
    return "studies" if joint else "trait"


def analysis(spec: Mapping[str, Any]) -> str:
    if spec.get("check_only"):
        return "Check of the data"
    outcome = spec.get("outcome") or ""
    trait = outcome if isinstance(outcome, str) else ", ".join(outcome)
    count = len(matrices(spec))
    blocks = "two omics blocks" if count == 2 else counted(count, "omics block")
    link = f"Features of {blocks} related to {trait}" if trait else f"Link between {blocks}"
    return {
        "blocks": link,
        "several": link,
        "trait": f"Features related to {trait}",
        "studies": f"Features related to {trait}, across studies",
        "association": f"Association tests for {trait}",
        "predict": "Prediction of new samples",
    }[question_of(spec)]


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 999.5:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def duration(time: timedelta) -> str:
    minutes, seconds = divmod(max(1, round(time.total_seconds())), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def shape(dataset: Mapping[str, Any]) -> str:
    rows, columns = dataset["shape"]
    if dataset["kind"] not in ("matrix", "samples"):
        return counted(rows, "region" if dataset["kind"] == "regions" else "pair")
    down = "sample" if dataset["preview"][0][0] == "sample" else "row"
    across = "feature" if (dataset["kind"], down) == ("matrix", "sample") else "column"
    return f"{counted(rows, down)}, {counted(columns, across)}"
