"""The leading features of every block in every sample, as a clustered heat map."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.report.figures import style
from jointpls.report.figures.cloud import MISSING, Cloud, Numbers
from jointpls.report.figures.definition import Chosen, Drawing, Figure, Plotly, colour_option
from jointpls.report.finished import Finished

# More would be thinner than a screen can show.
MOST_SAMPLES = 400
REACH = 3  # standard deviations
LONGEST_NAME = 18
# Heights in pixels: of a feature, the tree, the bar of the sheet's column, a gap and the key.
ROW, TREE, BAR, GAP, KEY = 12, 56, 16, 4, 64
HEADING_ROWS = 2
UNMEASURED = "#c3c9d0"


def _signature(job: Finished, chosen: Chosen) -> Drawing:
    cloud = Cloud.of(job, job.table("signature.csv"), chosen["colour"], most=MOST_SAMPLES)
    columns = cloud.table.column_names[1:]
    values = np.array([each.to_numpy() for each in cloud.table.columns[1:]]).clip(-REACH, REACH)
    across, tree = _clustered(values.T)
    rows, headings = list[int](), dict[int, str]()
    for block, run in groupby(range(len(columns)), lambda row: columns[row].partition(":")[0]):
        own = np.array(list(run))
        headings[len(rows)] = job.block_title(block)
        rows += [-1] * HEADING_ROWS + own[_clustered(values[own])[0]].tolist()
    names = [columns[row].partition(":")[2] if row >= 0 else "" for row in rows]
    cells = np.where(np.array(rows)[:, None] >= 0, values[rows][:, across], np.nan)

    shown = [row for row in rows if row >= 0]
    table = cloud.table.select([0, *(row + 1 for row in shown)]).take(across)
    table = pa.table(
        [table[0], *(_rounded(each) for each in table.columns[1:])], names=table.column_names
    )
    colouring = cloud.colouring and cloud.colouring._replace(values=cloud.colouring.values[across])
    cloud = Cloud(table, colouring, cloud.note)
    # As categories, the names show under the pointer without being repeated for every cell.
    ids = [f"{name} " for name in style.texts(table[0].to_pylist(), 10_000)]
    features = [
        style.text(columns[row], 10_000) if row >= 0 else " " * (place + 1)
        for place, row in enumerate(rows)
    ]
    heat = {
        "type": "heatmap",
        "x": ids,
        "y": features,
        "z": cells.round(2).tolist(),
        "yaxis": "y2",
        "zmin": -REACH,
        "zmax": REACH,
        "colorscale": style.DIVERGING,
        "colorbar": _key("SDs", 1),
        "hoverongaps": False,
        "hovertemplate": "%{x}<br>%{y}<br>%{z}<extra></extra>",
    }
    layout = _layout(len(ids), names, headings, tree, cloud)
    note = "Grey cells were not measured, and play no part in the order." * bool(
        np.isnan(values).any()
    )
    return cloud.drawing([heat, *_bar(cloud, ids)], layout, note)


def _rounded(column: pa.ChunkedArray) -> pa.Array:
    return pa.array(column.to_numpy().round(3), from_pandas=True)


def _clustered(values: Numbers) -> tuple[NDArray[np.intp], str]:
    """The rows' order by Ward's method, and its tree as a path: places across, and 0 to 1 up.

    Two rows are compared where both are known. If that is nowhere, they are as far as is usual.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    if (count := len(values)) < 2:
        return np.arange(count), ""
    known, filled = 1.0 * ~np.isnan(values), np.nan_to_num(values)
    squares, shared = filled**2 @ known.T, known @ known.T
    pairs = np.triu_indices(count, 1)
    sums, shared = (squares + squares.T - 2 * filled @ filled.T)[pairs].clip(0), shared[pairs]
    means = np.where(shared > 0, sums / shared.clip(1), sums.sum() / max(shared.sum(), 1))
    merges = linkage(np.sqrt(means), "ward")
    order = leaves_list(merges).astype(np.intp)
    places, heights, path = np.argsort(order).tolist(), [0.0] * count, []
    for left, right, height, _ in merges:
        a, b, top = int(left), int(right), height / (merges[-1, 2] or 1)
        path.append(f"M{places[a]:g},{heights[a]:.3f}V{top:.3f}H{places[b]:g}V{heights[b]:.3f}")
        places.append((places[a] + places[b]) / 2)
        heights.append(top)
    return order, "".join(path)


def _key(title: str, side: int) -> Plotly:
    """A colour bar above the figure, where it takes no width: on the left (0) or the right (1)."""
    return {
        "title": {"text": style.text(title, 16), "side": "top", "font": {"size": 11}},
        "orientation": "h",
        "x": side,
        "xanchor": "right" if side else "left",
        "y": 1,
        "yanchor": "bottom",
        "len": 0.5,
        "xpad": 4,
        "thickness": 8,
        "outlinewidth": 0,
        "tickfont": {"size": 10},
        "tickangle": 0,
    }


def _bar(cloud: Cloud, ids: list[str]) -> Iterator[Plotly]:
    """The sheet's column, along the top."""
    if not (colouring := cloud.colouring):
        return
    if not colouring.classes:
        yield {
            "type": "heatmap",
            "x": ids,
            "z": [style.numbers(colouring.values)],
            "colorscale": "Viridis",
            "colorbar": _key(colouring.name, 0),
            "hoverongaps": False,
            "hovertemplate": "%{x}<br>%{z}<extra></extra>",
        }
        return
    for number, (name, members) in enumerate(cloud.classes):
        colour = style.ABSENT if name is MISSING else style.marker(number)["color"]
        yield {
            "type": "bar",
            "x": [ids[place] for place in np.flatnonzero(members)],
            "y": [1] * int(members.sum()),
            "base": -0.5,
            "width": 1,
            "name": style.text(name, 36),
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertemplate": "%{x}<br>%{fullData.name}<extra></extra>",
        }


def _layout(
    samples: int, names: list[str], headings: dict[int, str], tree: str, cloud: Cloud
) -> Plotly:
    body = max(ROW * len(names), 260)
    total = body + (BAR + GAP) * bool(cloud.colouring) + TREE
    top_of_body, foot_of_tree = body / total, 1 - TREE / total
    x = {"type": "category", "visible": False, "range": [-0.5, samples - 0.5], "anchor": "y2"}
    bar = {"visible": False, "range": [-0.5, 0.5], "fixedrange": True}
    bar["domain"] = [top_of_body, (body + BAR) / total]
    features = style.named_axis(
        names,
        type="category",
        ticktext=style.texts(names, LONGEST_NAME),
        tickfont={"size": 10, "color": style.INK},
        range=[len(names) - 0.5, -0.5],
        domain=[0, top_of_body],
    )
    ends = [*list(headings)[1:], len(names)]
    shapes: list[Plotly] = [
        {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "yref": "y2", "layer": "below"}
        | {"y0": start + HEADING_ROWS - 0.5, "y1": end - 0.5}
        | {"fillcolor": UNMEASURED, "line": {"width": 0}}
        for start, end in zip(headings, ends, strict=True)
    ]
    line = {"color": style.MUTED, "width": 0.7}
    shapes.append({"type": "path", "path": tree, "xref": "x", "yref": "y3", "line": line})
    labels = [
        {"text": style.text(title, 28), "font": {"size": 12, "weight": 700}, "showarrow": False}
        | {"xref": "paper", "x": 0, "xanchor": "left", "borderpad": 0}
        | {"yref": "y2", "y": row + HEADING_ROWS - 0.5, "yanchor": "bottom"}
        for row, title in headings.items()
    ]
    if cloud.colouring:
        labels.append(
            {"text": style.text(cloud.colouring.name, 12), "font": {"size": 11}, "showarrow": False}
            | {"xref": "paper", "x": 0, "xanchor": "right", "xshift": -4, "yref": "y", "y": 0}
        )
    return style.layout(
        x,
        bar,
        yaxis2=features,
        yaxis3={"visible": False, "range": [0, 1.02], "domain": [foot_of_tree, 1]},
        shapes=shapes,
        annotations=labels,
        margin={"l": 8, "r": 8, "t": KEY, "b": 8},
        height=total + KEY + 8,
        showlegend=bool(cloud.colouring and cloud.colouring.classes),
    )


SIGNATURE = Figure(
    "signature",
    "Heat map of the signature",
    "Each column is a sample, and each row one of the features that weigh most, under its block's "
    "name. Red is above the feature's average and blue below, in standard deviations (SDs). "
    "Samples that are alike are put together, as the tree shows, and so are each block's features.",
    _signature,
    ["signature.csv"],
    lambda job: [colour_option(job)],
    wide=True,
)
