"""Figures of the tests: every gene against a component, and each score against the sheet."""

import numpy as np
import pyarrow as pa

from jointpls.report.figures import style
from jointpls.report.figures.definition import (
    NO_PART,
    Chosen,
    Drawing,
    Figure,
    block_option,
    component_option,
)
from jointpls.report.figures.genome import ALWAYS_DRAWN, visible
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title
from jointpls_engine.constants import SIGNIFICANCE

NAMED_GENES, MOST_COLUMNS = 8, 16


def _gene_tests(job: Finished, chosen: Chosen) -> Drawing:
    component, every = chosen["component"], job.table(f"{chosen['block']}_genes.csv")
    table = job.table(f"{chosen['block']}_genes.csv", component=component)
    if not job.component(component)[f"{chosen['block']}_selected"]:
        return Drawing([], style.empty_layout(NO_PART), table[:0])
    total, passes = len(table), job.passes(component)
    takes_part = chosen["block"] in job.sharing(component)
    effects, heights = table["effect"].to_numpy(), style.minus_log(table["p"].to_numpy())
    rows = visible(effects, heights)
    table, effects, heights = table.take(rows), effects[rows], heights[rows]
    confirmed = (table["q"].to_numpy() <= job.settings["fdr"]) & passes & takes_part
    selected, names = table["selected"].to_numpy(), table["gene"].to_pylist()
    traces = [
        style.points(
            effects[members],
            heights[members],
            style.texts(names[row] for row in np.flatnonzero(members)),
            name=name,
            marker={"color": colour, "symbol": symbol, "size": 6},
            hovertemplate="%{hovertext}<br>Effect %{x:.2f}<extra></extra>",
        )
        for name, colour, symbol, members in (
            ("Neither passes nor selected", style.FAINT, "circle", ~confirmed & ~selected),
            ("Selected only", style.ORANGE, "diamond", ~confirmed & selected),
            ("Passes the test only", style.SKY, "square", confirmed & ~selected),
            ("Signature: passes and selected", style.BLUE, "circle", confirmed & selected),
        )
        if members.any()
    ]
    top, reach = max(heights.max(), 2), max(np.abs(effects).max(), 0.1)
    best = np.flatnonzero(confirmed)[np.argsort(-heights[confirmed], kind="stable")[:NAMED_GENES]]
    room = 0.45 * reach, 0.06 * top
    # A name stands above its point, where it must not cover another.
    rise, aside = heights - heights[best, None], np.abs(effects - effects[best, None])
    best = best[~((rise > 0) & (rise < room[1]) & (aside < room[0] / 2)).any(axis=1)]
    labels = [
        {"x": effects[row], "y": heights[row], "text": style.text(names[row], 16)}
        | {"showarrow": False, "yshift": 10, "font": {"size": 11}}
        for row in best[style.uncrowded(effects[best], heights[best], room)]
    ]
    layout = style.layout(
        style.axis("Effect (correlation)", range=[-1.25 * reach, 1.25 * reach]),
        style.axis(style.MINUS_LOG_P, range=[0, 1.1 * top]),
        annotations=labels,
        showlegend=True,
    )
    note = "" if passes else "This component does not pass its own test, so no gene does."
    if passes and not takes_part:
        note = "The test finds no part of this block in the component, so no gene passes."
    if rows.size < total:
        note += f" The top {ALWAYS_DRAWN:,} are all drawn; the rest are thinned where they overlap."
    return Drawing(traces, layout, table.select(every.column_names[1:]), note.strip())


def _annotations(job: Finished, chosen: Chosen) -> Drawing:
    table = job.table("annotations.csv", block=chosen["block"])
    columns = table["column"].unique()
    r2, q = (table[name].to_numpy().reshape(-1, len(columns)).T for name in ("r2", "q"))
    shown = np.argsort(-r2.max(axis=1), kind="stable")[:MOST_COLUMNS]
    r2, q, names = r2[shown], q[shown], columns.take(shown).to_pylist()
    titles = [component_title(each) for each in job.components]
    trace = {
        "type": "heatmap",
        "z": style.numbers(r2),
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#f4f7fa"], [1, style.BLUE]],
        "colorbar": style.colour_bar("R²"),
        "xgap": 2,
        "ygap": 2,
        "text": np.where(q <= SIGNIFICANCE, np.char.mod("%.2f", r2), "").tolist(),
        "texttemplate": "%{text}",
        "hovertext": [
            [f"{name}<br>{title}<br>q = {own:.2g}" for title, own in zip(titles, row, strict=True)]
            for name, row in zip(style.texts(names), q, strict=True)
        ],
        "hovertemplate": "%{hovertext}<br>R² = %{z:.2f}<extra></extra>",
    }
    numbers = [each.removeprefix("comp") for each in job.components]
    x = style.named_axis(numbers, downwards=False) | {"title": style.axis("Component")["title"]}
    layout = style.layout(x, style.named_axis(names), height=max(200, 90 + 30 * len(names)))
    note = "Columns that are adjusted for explain nothing."
    if shown.size < len(columns):
        note += f" Shows the {shown.size} strongest of {len(columns):,}."
    places = np.arange(len(titles)) * len(columns) + shown[:, None]
    return Drawing([trace], layout, table.take(pa.array(places.ravel())), note)


GENE_TESTS = Figure(
    "gene_tests",
    "Every gene against the component",
    "The higher a point, the less likely its correlation is chance. Those on the right rise with "
    "the component. The model selects for prediction, and the test decides the list.",
    _gene_tests,
    ["{}_genes.csv"],
    lambda job: [block_option(job, job.blocks_with("genes.csv")), component_option(job)],
)
ANNOTATIONS = Figure(
    "annotations",
    "What each component follows",
    "The share of each score that a column of the sample sheet explains. A number marks more than "
    "chance gives. A batch or a plate that explains much should be adjusted for.",
    _annotations,
    ["annotations.csv"],
    lambda job: [block_option(job, job.sides)],
    suits=lambda job: len(job.table("annotations.csv")) > 0,
)
