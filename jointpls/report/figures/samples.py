"""Figures with a point for each sample."""

import numpy as np
import pyarrow as pa

from jointpls.report.figures import style
from jointpls.report.figures.cloud import Cloud, ellipses
from jointpls.report.figures.definition import (
    Chosen,
    Control,
    Drawing,
    Figure,
    against_option,
    block_option,
    blocks_with,
    colour_option,
    component_option,
)
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title

NAMED_OUTLIERS = 5
LONGEST_NAME = 24  # A longer id shows only under the pointer.
ORTHOGONAL = "orthogonal1"


def _score_options(job: Finished) -> list[Control]:
    orthogonal = {ORTHOGONAL: "Orthogonal 1"} if blocks_with(job, "orthogonal_scores.csv") else {}
    return [
        block_option(job, job.measured),
        component_option(job),
        against_option(job, **orthogonal),
        colour_option(job),
    ]


def _scores(job: Finished, chosen: Chosen) -> Drawing:
    block, component, against = chosen["block"], chosen["component"], chosen["against"]
    scores = job.table(f"{block}_scores.csv")
    table, y_title = scores.select(["sample", component]), component_title(against)
    if against in job.components:
        table = table.append_column(against, scores[against])
    elif against == ORTHOGONAL and job.has(path := f"{block}_orthogonal_scores.csv"):
        table = table.append_column(against, job.table(path)["comp1"])
        y_title = "Orthogonal component 1 (this block alone)"
    cloud = Cloud.of(job, table, chosen["colour"])
    x = cloud.table[component].to_numpy()
    if table.num_columns == 2:
        return cloud.strips(x, component_title(component))
    y = cloud.table[against].to_numpy()
    outlines = list(ellipses(cloud, x, y))
    layout = style.layout(style.axis(component_title(component)), style.axis(y_title))
    note = (
        "Ellipses hold 95% of a normal distribution fitted to each group's points."
        if outlines
        else ""
    )
    return cloud.drawing([*outlines, *cloud.traces(x, y)], layout, note)


def _t_against_u(job: Finished, chosen: Chosen) -> Drawing:
    component = chosen["component"]
    t, u = (job.table(f"{block}_scores.csv") for block in "xy")
    table = pa.table({"sample": t["sample"], "t": t[component], "u": u[component]})
    cloud = Cloud.of(job, table, chosen["colour"])
    titles = (f"{score}: {style.text(job.block_title(block), 36)}" for score, block in ("tx", "uy"))
    correlation = job.summary["components"][job.components.index(component)]["correlation"]
    return cloud.drawing(
        cloud.traces(cloud.table["t"].to_numpy(), cloud.table["u"].to_numpy()),
        style.layout(*map(style.axis, titles)),
        f"Correlation {correlation:.2f} on the fitted samples, which always flatters it.",
    )


def _outliers(job: Finished, chosen: Chosen) -> Drawing:
    table = job.table(f"{chosen['block']}_outliers.csv")
    columns = {"sample": table["sample"]}
    for kind in ("score", "model"):
        distance, limit = (table[f"{kind}_{part}"].to_numpy() for part in ("distance", "limit"))
        columns[f"{kind}_distance_over_limit"] = distance / np.where(limit > 0, limit, 1)
    beyond = table["outlier"].to_numpy()
    cloud = Cloud.of(job, pa.table(columns | {"outlier": beyond}), chosen["colour"], beyond)
    x, y = (cloud.table[place].to_numpy() for place in (1, 2))
    width, height = 1.1 * max(1, x.max()), 1.1 * max(1, y.max())
    farthest = np.argsort(-np.maximum(x, y))[: min(NAMED_OUTLIERS, beyond.sum())]
    names = [
        {
            "x": float(x[row]),
            "y": float(y[row]),
            "text": style.text(name),
            "font": {"size": 10},
            "showarrow": False,
            "xanchor": "right" if x[row] > width / 2 else "left",
            "yshift": 10,
            "bgcolor": "rgba(255,255,255,0.7)",
        }
        for row in farthest[style.uncrowded(x[farthest], y[farthest], (width / 2, height / 20))]
        if len(name := cloud.table["sample"][row].as_py()) <= LONGEST_NAME
    ]
    layout = style.layout(
        style.axis("Score distance ÷ its limit", range=[0, width]),
        style.axis("Distance to the model ÷ its limit", range=[0.8 * y.min(), height]),
        shapes=[style.rule("x", 1), style.rule("y", 1)],
        annotations=names,
    )
    note = f"Beyond a limit: {beyond.sum():,} of {beyond.size:,}. A few in 100 are usual."
    return cloud.drawing(cloud.traces(x, y), layout, note)


SCORES = Figure(
    "scores",
    "Map of the samples",
    "Each point is a sample, placed by its scores: how strongly it shows each component's "
    "pattern. Samples that lie close together are alike in that pattern.",
    _scores,
    ["x_scores.csv"],
    _score_options,
)
T_AGAINST_U = Figure(
    "t_against_u",
    "How well the two sides agree",
    "Each sample's score on one side (t) against its score on the other (u). The closer the "
    "points lie to a rising line, the stronger the link.",
    _t_against_u,
    ["y_scores.csv"],
    lambda job: [component_option(job), colour_option(job)],
)
OUTLIERS = Figure(
    "outliers",
    "Unusual samples",
    "Right of the dashed line, a sample is extreme in the patterns found and may steer them. Above "
    "it, much of the sample is left unexplained. Check such samples for mix-ups or poor quality.",
    _outliers,
    ["x_outliers.csv"],
    lambda job: [block_option(job, job.measured), colour_option(job)],
)
