"""The links between the blocks' top features, around a circle."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from jointpls.report.figures import style
from jointpls.report.figures.definition import Chosen, Drawing, Figure, Plotly, component_option
from jointpls.report.finished import Finished

Edge = Mapping[str, Any]  # a row of network.csv
Node = tuple[str, str]  # its block and its feature

# As many names as fit around the circle on a phone.
MOST_NODES, LONGEST_NAME = 36, 14
MOST_EDGES = 70
BLOCK_GAP = 0.7  # in steps from one node to the next
# From each of these correlations up, a line has this width and opacity.
STRENGTHS = {0.0: (0.8, 0.45), 0.5: (1.6, 0.55), 0.7: (2.8, 0.65), 0.85: (4.2, 0.75)}
SIGNS = {1: ("", "#b2182b", "solid"), -1: ("\N{MINUS SIGN}", "#2166ac", "6px,3px")}
CURVE_POINTS = 13


def _ends(edge: Edge) -> list[Node]:
    return [(edge[f"{end}_block"], edge[f"{end}_feature"]) for end in ("source", "target")]


def _network(job: Finished, chosen: Chosen) -> Drawing:
    table = job.table("network.csv", component=chosen["component"])
    if not len(table):
        return Drawing([], style.empty_layout("No two features are strongly linked."), table)
    every = table.to_pylist()
    rows = _leading(every)
    edges = [every[row] for row in rows]
    nodes = list(dict.fromkeys(node for edge in edges for node in _ends(edge)))
    nodes.sort(key=lambda node: job.sides.index(node[0]))
    angles = _angles(nodes)
    traces = [*_lines(edges, angles), *_nodes(job, edges, angles)]
    room = 14 + 6 * min(LONGEST_NAME, max(len(feature) for _, feature in nodes))  # pixels
    hidden = {"visible": False, "range": [-1.02, 1.02], "constrain": "domain"}
    # A blank title keeps the legend clear of the names, which a margin would not.
    below = style.axis(showgrid=False, zeroline=False, showticklabels=False, visible=True)
    below["title"] = {"text": "\N{NO-BREAK SPACE}", "standoff": room - 16}
    layout = style.layout(
        hidden | below,
        hidden | {"scaleanchor": "x"},
        annotations=[_name(feature, angle) for (_, feature), angle in angles.items()],
        margin={"l": room, "r": room, "t": room, "b": 8},
        height=min(700, 2 * room + 160 + 14 * len(nodes)),
        showlegend=True,
    )
    layout["legend"]["itemsizing"] = "trace"
    sizes = [abs(edge["correlation"]) for edge in edges]
    note = f"The correlations drawn run from {min(sizes):.2f} to {max(sizes):.2f} in size."
    if len(edges) < len(every):
        note += (
            f" Shows {len(edges):,} of this component's {len(every):,} links in network.csv: the "
            "strongest of each pair of blocks in turn."
        )
    return Drawing(traces, layout, table.take(rows), note)


def _leading(edges: Sequence[Edge]) -> list[int]:
    """The places of the first `edges`, taken from each pair of blocks in turn."""
    seen, turns = Counter[tuple[str, str]](), []
    for edge in edges:
        turns.append(seen[pair := (edge["source_block"], edge["target_block"])])
        seen[pair] += 1
    nodes, rows = set[Node](), list[int]()
    for row in np.argsort(turns, kind="stable").tolist():
        if len(more := nodes.union(_ends(edges[row]))) <= MOST_NODES and len(rows) < MOST_EDGES:
            nodes = more
            rows.append(row)
    return sorted(rows)


def _angles(nodes: Sequence[Node]) -> dict[Node, float]:
    """Clockwise from the top, with a gap between blocks."""
    steps = [1 + BLOCK_GAP * (a[0] != b[0]) for a, b in pairwise([nodes[-1], *nodes])]
    turns = (np.cumsum(steps) - steps[0] / 2) / sum(steps)
    return dict(zip(nodes, (np.pi / 2 - 2 * np.pi * turns).tolist(), strict=True))


def _lines(edges: Sequence[Edge], angles: Mapping[Node, float]) -> Iterator[Plotly]:
    """A trace for each sign and strength, the weakest beneath."""
    along = np.linspace(0, 1, CURVE_POINTS)
    for low, high in pairwise([*STRENGTHS, np.inf]):
        for sign, (minus, colour, dash) in SIGNS.items():
            own = [edge for edge in edges if low <= sign * edge["correlation"] < high]
            path, labels = list[complex](), list[str]()
            for edge in own:
                start, end = (np.exp(1j * angles[node]) for node in _ends(edge))
                # Neighbours are joined near the rim, and far ones through the middle.
                bend = (start + end) * abs(start + end) / 8
                curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
                path += [*curve.round(3), complex(np.nan, np.nan)]
                ends = "<br>".join(style.texts([edge["source"], edge["target"]]))
                labels += [f"{ends}<br>Correlation {edge['correlation']:.2f}"] * (CURVE_POINTS + 1)
            if own:
                width, opacity = STRENGTHS[low]
                size = f"{minus * bool(low)}{low:g} to {minus}{min(high, 1):g}"
                yield style.points(
                    np.real(path),
                    np.imag(path),
                    labels,
                    mode="lines",
                    name=f"r = {size}",
                    line={"color": colour, "width": width, "dash": dash, "shape": "spline"},
                    opacity=opacity,
                    legendrank=2000 - sign,
                    hovertemplate="%{hovertext}<extra></extra>",
                )


def _nodes(job: Finished, edges: Sequence[Edge], angles: Mapping[Node, float]) -> Iterator[Plotly]:
    degrees = Counter(node for edge in edges for node in _ends(edge))
    for number, block in enumerate(job.sides):
        if own := [node for node in angles if node[0] == block]:
            places, title = [angles[node] for node in own], style.text(job.block_title(block), 36)
            yield style.points(
                np.cos(places),
                np.sin(places),
                [f"{style.text(node[1])}<br>{title}<br>Links: {degrees[node]}" for node in own],
                name=title,
                marker=style.marker(number, 11),
                cliponaxis=False,
                hovertemplate="%{hovertext}<extra></extra>",
            )


def _name(feature: str, angle: float) -> Plotly:
    """Along the radius and never upside down. Plotly anchors a corner of the box around it."""
    x, y = float(np.cos(angle)), float(np.sin(angle))
    clear, half = 9, 6  # pixels: from the node, and half of a line's height
    return {
        "x": round(x, 4),
        "y": round(y, 4),
        "text": style.text(feature, LONGEST_NAME),
        "textangle": round((90 - float(np.degrees(angle))) % 180 - 90, 1),
        "xanchor": "left" if x > 0 else "right",
        "yanchor": "bottom" if y > 0 else "top",
        "xshift": round(clear * x - float(np.copysign(half * y, x)), 1),
        "yshift": round(clear * y - float(np.copysign(half * x, y)), 1),
        "borderpad": 0,
        "borderwidth": 0,
        "font": {"size": 10},
        "showarrow": False,
    }


NETWORK = Figure(
    "network",
    "Network of the top features",
    "Each point is a leading feature, beside the others of its block. A line joins two of "
    "different blocks that are correlated: red if they rise together, dashed blue if one falls as "
    "the other rises, and the thicker the stronger. It does not show that one acts on the other.",
    _network,
    ["network.csv"],
    lambda job: [component_option(job)],
    wide=True,
)
