"""Samples as points, coloured by a column of the sheet."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.report.figures import style
from jointpls.report.figures.definition import Drawing, Plotly
from jointpls.report.finished import Finished
from jointpls.report.sheet import Colouring

Numbers = NDArray[np.float64]

MOST_POINTS = 5000
MOST_ELLIPSES, FEWEST_IN_ELLIPSE = 12, 4
ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a normal cloud
MISSING = "not given"


@dataclass(frozen=True)
class Cloud:
    """Samples to draw, and what colours them."""

    table: pa.Table  # the sample, then its coordinates
    colouring: Colouring | None
    note: str

    @classmethod
    def of(
        cls,
        job: Finished,
        table: pa.Table,
        colour: str,
        keep: NDArray[np.bool_] | None = None,
        most: int = MOST_POINTS,
    ) -> Self:
        """Too many for a browser are thinned evenly, but for those to `keep`."""
        colouring, total = job.colouring(colour, table[0]), len(table)
        if total <= most:
            return cls(table, colouring, "")
        rows = np.linspace(0, total - 1, most).astype(int)
        rows = rows if keep is None else np.union1d(rows, np.flatnonzero(keep))
        colouring = colouring and colouring._replace(values=colouring.values[rows])
        return cls(table.take(rows), colouring, f"Shows {rows.size:,} of the {total:,} samples. ")

    @property
    def classes(self) -> list[tuple[str, NDArray[np.bool_]]]:
        """Each class with its members; one class of all where nothing groups them."""
        if not self.colouring or not self.colouring.classes:
            return [("All samples", np.ones(len(self.table), dtype=bool))]
        values = self.colouring.values
        known = [(name, values == code) for code, name in enumerate(self.colouring.classes)]
        return [each for each in [*known, (MISSING, np.isnan(values))] if each[1].any()]

    def traces(self, x: Numbers, y: Numbers, hover: str | None = None) -> list[Plotly]:
        ids = np.array(style.texts(self.table[0].to_pylist()), dtype=object)
        size = 8 if len(ids) <= 300 else 6 if len(ids) <= 1000 else 4.5
        hover = "%{hovertext}<br>" + (hover or "%{x:.3~g}, %{y:.3~g}")

        def trace(members: NDArray[np.bool_], name: str, look: Plotly, more: str = "") -> Plotly:
            return style.points(
                x[members],
                y[members],
                ids[members].tolist(),
                name=style.text(name, 36),
                legendgroup=style.text(name),
                marker=look | {"opacity": 0.85},
                hovertemplate=f"{hover}{more}<extra></extra>",
                showlegend=bool(self.colouring) and "colorbar" not in look,
            )

        grey = style.marker(0, size) | {"color": style.FAINT, "symbol": "circle-open"}
        if self.colouring and not self.colouring.classes:
            values, known = self.colouring.values, ~np.isnan(self.colouring.values)
            scale = {"color": style.numbers(values[known]), "colorscale": "Viridis"}
            look = (
                style.marker(0, size) | scale | {"colorbar": style.colour_bar(self.colouring.name)}
            )
            absent = [] if known.all() else [trace(~known, MISSING, grey)]
            return [*absent, trace(known, self.colouring.name, look, "<br>Value: %{marker.color}")]
        named = "<br>%{fullData.name}" if self.colouring else ""
        return [
            trace(members, name, grey if name is MISSING else style.marker(number, size), named)
            for number, (name, members) in enumerate(self.classes)
        ]

    def drawing(self, traces: list[Plotly], layout: Plotly, note: str = "") -> Drawing:
        table = self.table
        if self.colouring:
            table = table.append_column(self.colouring.name, self.colouring.cells())
            title = self.colouring.name if self.colouring.classes else ""
            layout = {"legend": style.legend(title)} | {
                k: v for k, v in layout.items() if k != "legend"
            }
        return Drawing(traces, layout, table, (self.note + note).strip())

    def strips(self, values: Numbers, title: str) -> Drawing:
        """One quantity, with a row for each class."""
        heights = style.jitter(len(values))
        classes, medians = self.classes, []
        for row, (_, members) in enumerate(classes):
            heights[members] += row
            middle = float(np.median(values[members]))
            ends = {"yref": "y", "y0": row - 0.38, "y1": row + 0.38}
            medians.append(style.rule("x", middle, style.INK, "solid") | ends)
        layout = style.layout(
            style.axis(title),
            style.named_axis([name for name, _ in classes], visible=len(classes) > 1),
            height=max(260, min(110 * len(classes), style.HEIGHT), 80 + 30 * len(classes)),
            shapes=medians,
            showlegend=False,
        )
        note = "Dark lines mark medians. Height within a row only keeps points apart."
        return self.drawing(self.traces(values, heights, "%{x:.3~g}"), layout, note)


def ellipses(cloud: Cloud, x: Numbers, y: Numbers) -> Iterator[Plotly]:
    angles, classes = np.linspace(0, 2 * np.pi, 61), cloud.classes
    for number, (name, members) in enumerate(classes if len(classes) <= MOST_ELLIPSES else []):
        if name is MISSING or members.sum() < FEWEST_IN_ELLIPSE:
            continue
        both = np.array([x[members], y[members]])
        variances, axes = np.linalg.eigh(np.cov(both))
        radii = ELLIPSE_RADIUS * np.sqrt(variances.clip(0))
        outline = (axes * radii) @ [np.cos(angles), np.sin(angles)] + both.mean(axis=1)[:, None]
        colour = style.marker(number)["color"] if len(classes) > 1 else style.MUTED
        red, green, blue = bytes.fromhex(colour[1:])
        yield {
            "type": "scatter",
            "mode": "lines",
            "x": style.numbers(outline[0]),
            "y": style.numbers(outline[1]),
            "line": {"color": colour, "width": 1},
            "fill": "toself",
            "fillcolor": f"rgba({red},{green},{blue},{0.07 if len(classes) < 6 else 0.02})",
            "legendgroup": style.text(name),
            "showlegend": False,
            "hoverinfo": "skip",
        }
