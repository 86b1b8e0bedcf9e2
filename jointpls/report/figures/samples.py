"""Figures with a point for each sample."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from jointpls.report.figures import style
from jointpls.report.figures.cloud import Cloud, ellipses
from jointpls.report.figures.definition import (
    NO_PART,
    TOGETHER,
    Chosen,
    Control,
    Drawing,
    Figure,
    against_option,
    block_option,
    colour_option,
    component_option,
)
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title

NAMED_OUTLIERS = 5
LONGEST_NAME = 24  # A longer id shows only under the pointer.
ORTHOGONAL = "orthogonal1"


def _score_options(job: Finished) -> list[Control]:
    orthogonal = {ORTHOGONAL: "Orthogonal 1"} if job.blocks_with("orthogonal_scores.csv") else {}
    blocks = block_option(job, job.measured)
    if job.is_multiblock and len(job.measured) > 1:
        blocks = blocks._replace(choices={TOGETHER: "All blocks"} | blocks.choices)
    return [
        blocks,
        component_option(job),
        against_option(job, **orthogonal),
        colour_option(job),
    ]


def has_scores(scores: pa.ChunkedArray) -> bool:
    """A block that takes no part in a component has only zeros."""
    return bool(np.nan_to_num(scores.to_numpy()).any())


def _scores(job: Finished, chosen: Chosen) -> Drawing:
    block, component, against = chosen["block"], chosen["component"], chosen["against"]
    scores = job.table("scores.csv" if block == TOGETHER else f"{block}_scores.csv")
    table, y_title, note = scores.select(["sample", component]), component_title(against), ""
    if not has_scores(scores[component]):
        return Drawing([], style.empty_layout(NO_PART), table[:0])
    if against in job.components and has_scores(scores[against]):
        table = table.append_column(against, scores[against])
    elif against in job.components:
        note = f"This block takes no part in {y_title.lower()}. "
    elif against == ORTHOGONAL and job.has(path := f"{block}_orthogonal_scores.csv"):
        table = table.append_column(against, job.table(path)["comp1"])
        y_title = "Orthogonal component 1 (this block alone)"
    if block == TOGETHER:
        known = np.isfinite([each.to_numpy() for each in table.columns[1:]]).all(axis=0)
        table, note = table.filter(known), "A score is the mean over the sample's blocks. "
        if not known.all():
            note += f"Left out, with no block that takes part: {np.sum(~known):,}. "
    cloud = Cloud.of(job, table, chosen["colour"])
    cloud = replace(cloud, note=cloud.note + note)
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
    t, u = (job.table(f"{block}_scores.csv") for block in job.sides)
    table = pa.table({"sample": t["sample"], "t": t[component], "u": u[component]})
    cloud = Cloud.of(job, table, chosen["colour"])
    titles = (
        f"{score}: {style.text(job.block_title(block), 36)}"
        for score, block in zip("tu", job.sides, strict=True)
    )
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
    ["{}_scores.csv"],
    _score_options,
)
T_AGAINST_U = Figure(
    "t_against_u",
    "How well the two sides agree",
    "Each sample's score on one side (t) against its score on the other (u). The closer the "
    "points lie to a rising line, the stronger the link.",
    _t_against_u,
    ["edges.csv"],
    lambda job: [component_option(job), colour_option(job)],
    suits=lambda job: not job.is_multiblock,
)
OUTLIERS = Figure(
    "outliers",
    "Unusual samples",
    "Right of the dashed line, a sample is extreme in the patterns found and may steer them. Above "
    "it, much of the sample is left unexplained. Check such samples for mix-ups or poor quality.",
    _outliers,
    ["{}_outliers.csv"],
    lambda job: [block_option(job, job.measured), colour_option(job)],
)
