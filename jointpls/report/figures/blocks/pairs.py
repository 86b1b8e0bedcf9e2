"""One component's scores in every pair of blocks."""

from collections.abc import Sequence
from itertools import combinations
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.report.figures import style
from jointpls.report.figures.cloud import MOST_POINTS, Cloud, Numbers
from jointpls.report.figures.definition import (
    NO_PART,
    TOGETHER,
    Chosen,
    Control,
    Drawing,
    Figure,
    Plotly,
    block_option,
    colour_option,
    component_option,
)
from jointpls.report.finished import Finished
from jointpls.report.wording import decimal, listed

MOST_IN_TRIANGLE, COLUMNS = 5, 4
POINTS_IN_ALL = 8000
FEWEST_CORRELATED = 3
PANEL_GAP = 0.015


class Panel(NamedTuple):
    across: str
    up: str
    row: int
    column: int


def _options(job: Finished) -> list[Control]:
    """Where every pair is too many to draw, one block stands against each of the others."""
    blocks = {TOGETHER: "Every pair"}
    if len(job.measured) > MOST_IN_TRIANGLE:
        blocks |= block_option(job, job.measured).choices
    return [component_option(job), Control("block", "Data", blocks), colour_option(job)]


def _pairs(job: Finished, chosen: Chosen) -> Drawing:
    ids, block = job.table("scores.csv")[0], chosen["block"]
    every = {name: _standardised(job, name, chosen["component"], ids) for name in job.measured}
    scores = {name: own for name, own in every.items() if own is not None}
    if len(scores) < 2 or block not in (TOGETHER, *scores):
        return Drawing([], style.empty_layout(NO_PART), pa.table({"sample": ids[:0]}))
    names, note = list(scores), ""
    if aside := [job.block_title(name) for name in job.measured if name not in scores]:
        note = f"Not in this component: {listed(aside, 4)}."
    if block != TOGETHER:
        others = (name for name in names if name != block)
        panels = [Panel(block, up, *divmod(place, COLUMNS)) for place, up in enumerate(others)]
        note = f"Across, in every panel: {job.block_title(block)}. {note}"
    elif len(names) > MOST_IN_TRIANGLE:
        return _overview(job, scores, note)
    else:
        places = combinations(range(len(names)), 2)
        panels = [Panel(names[first], names[second], second - 1, first) for first, second in places]

    table = pa.table(
        [ids, *(pa.array(own, from_pandas=True) for own in scores.values())],
        names=["sample", *names],
    )
    most = min(MOST_POINTS, POINTS_IN_ALL // len(panels))
    cloud = Cloud.of(job, table, chosen["colour"], most=most)
    drawn = {name: own.to_numpy() for name, own in zip(names, cloud.table.columns[1:], strict=True)}
    traces = [
        trace | {"xaxis": f"x{_suffix(number)}", "yaxis": f"y{_suffix(number)}"}
        for number, panel in enumerate(panels)
        for trace in _points(cloud, drawn[panel.across], drawn[panel.up], number, len(panels))
    ]
    layout = _grid(job, panels, scores, is_triangle=block == TOGETHER)
    return cloud.drawing(traces, layout, note)


def _standardised(
    job: Finished, block: str, component: str, ids: pa.ChunkedArray
) -> Numbers | None:
    """With NaN for the samples that lack the block. None if it takes no part."""
    table = job.table(f"{block}_scores.csv")
    if not (spread := table[component].to_numpy().std()):
        return None
    return table[component].take(pc.index_in(ids, table[0])).to_numpy() / spread


def _correlation(first: Numbers, second: Numbers) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    if both.shape[1] < FEWEST_CORRELATED or not both.std(axis=1).all():
        return np.nan
    return float(np.corrcoef(both)[0, 1])


def _suffix(number: int) -> str:
    return str(number + 1) if number else ""


def _points(cloud: Cloud, x: Numbers, y: Numbers, number: int, panels: int) -> list[Plotly]:
    """Only the first panel has a legend or a colour bar, which serves for all."""
    traces = cloud.traces(x.round(2), y.round(2))
    for trace in traces:
        trace["marker"]["size"] *= 1 if panels == 1 else 0.75 if panels <= 6 else 0.6
        if number:
            trace["showlegend"] = trace["marker"]["showscale"] = False
    return traces


def _grid(
    job: Finished, panels: Sequence[Panel], scores: dict[str, Numbers], *, is_triangle: bool
) -> Plotly:
    rows, columns = 1 + max(each.row for each in panels), 1 + max(each.column for each in panels)
    ranges = {name: [np.nanmin(own) - 0.4, np.nanmax(own) + 0.4] for name, own in scores.items()}
    longest = (40, 20, 13, 10)[columns - 1]
    heading = 0 if is_triangle else 0.16 / rows
    frame: Plotly = {"showgrid": False, "showticklabels": columns == 1}
    frame |= {"showline": True, "mirror": True, "linecolor": style.FAINT}
    axes: Plotly = {}
    labels = []
    for number, (across, up, row, column) in enumerate(panels):
        x, y = (f"{letter}{_suffix(number)}" for letter in "xy")
        x_title, y_title = (style.text(job.block_title(name), longest) for name in (across, up))
        axes[f"xaxis{_suffix(number)}"] = style.axis(
            x_title * (is_triangle and row == rows - 1),
            domain=[column / columns, (column + 1) / columns - PANEL_GAP],
            anchor=y,
            range=style.numbers(ranges[across]),
            **frame,
        )
        axes[f"yaxis{_suffix(number)}"] = style.axis(
            y_title * (is_triangle and not column),
            domain=[1 - (row + 1) / rows, 1 - row / rows - max(heading, PANEL_GAP)],
            anchor=x,
            range=style.numbers(ranges[up]),
            **frame,
        )
        corner = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left"}
        corner |= {"showarrow": False, "font": {"size": 11 if columns < COLUMNS else 10}}
        if not np.isnan(r := _correlation(scores[across], scores[up])):
            labels.append(corner | {"text": f"r = {decimal(r)}", "yanchor": "top"})
        if not is_triangle:
            labels.append(corner | {"text": y_title, "yanchor": "bottom"})
    height = max(style.HEIGHT, min(260 * rows, 800)) if is_triangle else 40 + 200 * rows
    return style.layout({}, {}, annotations=labels, height=height, meta={"square": True}) | axes


def _overview(job: Finished, scores: dict[str, Numbers], note: str) -> Drawing:
    """Too many pairs for a panel each: their correlations."""
    values = np.full((len(scores), len(scores)), np.nan)
    own, names = list(scores.values()), list(scores)
    first, second = np.triu_indices(len(names), 1)
    found = [_correlation(own[a], own[b]) for a, b in zip(first, second, strict=True)]
    values[first, second] = values[second, first] = found
    titles = [job.block_title(name) for name in names]
    safe = style.texts(titles)
    trace = {
        "type": "heatmap",
        "z": style.numbers(values),
        "zmin": -1,
        "zmax": 1,
        "colorscale": style.DIVERGING,
        "colorbar": style.colour_bar(""),
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertext": [[f"{row}<br>{column}" for column in safe] for row in safe],
        "hovertemplate": "%{hovertext}<br>Correlation %{z:.2f}<extra></extra>",
    }
    letters = list(ascii_uppercase[: len(names)])
    labels = [
        f"{style.text(title, 14)} ({own})" for title, own in zip(titles, letters, strict=True)
    ]
    x = style.named_axis(letters, downwards=False, tickangle=0)
    y = style.named_axis(titles, ticktext=labels)
    layout = style.layout(x, y, height=60 + style.ROW_HEIGHT * len(names))
    columns = {"block": first, "against": second}
    table = pa.table({key: pa.array(names).take(rows) for key, rows in columns.items()})
    table = table.append_column("correlation", pa.array(found, from_pandas=True))
    many = "With so many pairs, each is shown as its correlation. Choose a block to see its points."
    return Drawing([trace], layout, table, f"{many} {note}".strip())


PAIRS = Figure(
    "pairs",
    "How well the blocks agree",
    "Each panel sets two blocks' standardised scores against each other, with a point for each "
    "sample that has both. The closer the points lie to a rising line, the stronger the link. The "
    "correlations (r) are on the fitted samples, which always flatters them.",
    _pairs,
    ["components.csv"],
    _options,
    wide=True,
)
