"""The look that figures share, and users' text made safe for Plotly."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jointpls.report.figures.definition import Plotly

INK, MUTED, GRID, FAINT, ALERT = "#1c2530", "#56626f", "#eceff2", "#aab3bd", "#a8331a"
ABSENT = "#e3e7eb"
BLUE, ORANGE, SKY, RED = "#0072b2", "#e69f00", "#56b4e9", "#d55e00"
# Okabe and Ito's colours, then three of Paul Tol's. Symbols differ too, and repeat on another beat.
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", SKY, RED, "#333333", "#882255", "#999933", "#332288")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "x")
DIVERGING = [[0, "#2166ac"], [0.25, "#92c5de"], [0.5, "#f7f7f7"], [0.75, "#f4a582"], [1, "#b2182b"]]
FONT = "Helvetica, Arial, sans-serif"
HEIGHT, ROW_HEIGHT = 400, 24
LONGEST_LABEL = 64
MINUS_LOG_P = "\N{MINUS SIGN}log₁₀ p"


# Plotly reads some HTML in any text, %{…} in templates, and TeX between dollars.
_INERT = {ord(each): f"&#{ord(each)};" for each in "&<>%$"} | dict.fromkeys(range(32), " ")


def text(value: str, longest: int = LONGEST_LABEL) -> str:
    """Shortened in the middle, since long ids tend to differ at one end."""
    if len(value) > longest:
        value = f"{value[: longest - longest // 3 - 1]}…{value[-(longest // 3) :]}"
    return value.translate(_INERT)


def texts(values: Iterable[str], longest: int = LONGEST_LABEL) -> list[str]:
    return [text(value, longest) for value in values]


def numbers(values: ArrayLike) -> list[Any]:
    """Finer than any screen or print, and a third as long in JSON."""
    array = np.asarray(values, dtype=float)
    largest = np.abs(array[np.isfinite(array)]).max(initial=0)
    digits = 5 - math.floor(math.log10(largest)) if largest > 1e-100 else 0
    return array.round(digits).tolist()


def minus_log(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """A p-value that has underflowed to 0 is drawn at the smallest there is."""
    return 0.0 - np.log10(np.maximum(p, np.finfo(float).smallest_subnormal))


def jitter(count: int) -> NDArray[np.float64]:
    """Offsets within a row. Steps of the golden ratio spread evenly, the same way every time."""
    return 0.56 * ((0.5 + np.arange(count) * 0.6180339887) % 1 - 0.5)


def marker(number: int, size: float = 8) -> Plotly:
    symbol = SYMBOLS[number % len(SYMBOLS)]
    return {
        "color": COLOURS[number % len(COLOURS)],
        "symbol": symbol,
        "size": 1.3 * size if symbol.startswith("triangle") else size,
        "line": {"color": "white", "width": 0.5},
    }


def points(x: ArrayLike, y: ArrayLike, labels: Sequence[str], **more: Any) -> Plotly:
    """`labels` are already safe, and show under the pointer."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": numbers(x),
        "y": numbers(y),
        "hovertext": list(labels),
        "hovertemplate": "%{hovertext}<br>%{x:.3~g}, %{y:.3~g}<extra></extra>",
        **more,
    }


def bars(lengths: ArrayLike, rows: ArrayLike, labels: Sequence[str], **more: Any) -> Plotly:
    return {
        "type": "bar",
        "orientation": "h",
        "x": numbers(lengths),
        "y": numbers(rows),
        "width": 0.7,
        "hovertext": list(labels),
        "hovertemplate": "%{hovertext}<br>%{x:.3~g}<extra></extra>",
        **more,
    }


def uncrowded(
    x: NDArray[np.float64], y: NDArray[np.float64], room: tuple[float, float]
) -> list[int]:
    """The points that can be named: each, unless its name would cover an earlier one's."""
    near = (np.abs(x - x[:, None]) < room[0]) & (np.abs(y - y[:, None]) < room[1])
    named: list[int] = []
    for place in range(len(x)):
        if not near[place, named].any():
            named.append(place)
    return named


def fill(colour: str, *, hatched: bool = False) -> Plotly:
    pattern = {"shape": "/", "fgcolor": "white", "fillmode": "overlay", "size": 6}
    return {"color": colour} | ({"pattern": pattern} if hatched else {})


def whiskers(above: ArrayLike, below: ArrayLike, colour: str) -> Plotly:
    sizes = {"array": numbers(above), "arrayminus": numbers(below)}
    return {"type": "data", **sizes, "color": colour, "thickness": 1.2, "width": 0}


def axis(title: str = "", **more: Any) -> Plotly:
    return {
        "type": "linear",
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "automargin": True,
        "gridcolor": GRID,
        "zerolinecolor": "#cfd5dc",
        "tickfont": {"size": 11, "color": MUTED},
        **more,
    }


def named_axis(names: Sequence[str], *, downwards: bool = True, **more: Any) -> Plotly:
    """A place for each name. Plotly never sees them as values, so cannot take them for dates."""
    ends = [-0.6, len(names) - 0.4]
    return (
        axis(
            tickmode="array",
            tickvals=list(range(len(names))),
            ticktext=texts(names),
            ticks="",
            ticklabelstandoff=6,
            tickfont={"size": 11, "color": INK},
            range=ends[::-1] if downwards else ends,
            showgrid=False,
            zeroline=False,
        )
        | more
    )


def rule(along: str, value: float, colour: str = MUTED, dash: str = "dash") -> Plotly:
    """A line across the plot, at a value of the axis `along`."""
    across = "y" if along == "x" else "x"
    return {
        "type": "line",
        f"{along}0": value,
        f"{along}1": value,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"color": colour, "width": 1.2, "dash": dash},
    }


def legend(title: str = "") -> Plotly:
    return {
        "orientation": "h",
        "title": {"text": text(title, 36), "side": "top", "font": {"size": 12, "color": MUTED}},
        "xref": "container",
        "x": 0,
        "yref": "container",
        "y": 0,
        "yanchor": "bottom",
        "maxheight": 1000,
        "traceorder": "normal",
        "itemsizing": "constant",
    }


def colour_bar(title: str) -> Plotly:
    named = {"text": text(title, 36), "side": "right", "font": {"size": 12}}
    return {"title": named, "thickness": 10, "len": 0.7, "outlinewidth": 0, "xpad": 4}


def layout(x: Plotly, y: Plotly, **more: Any) -> Plotly:
    return {
        "xaxis": x,
        "yaxis": y,
        "height": HEIGHT,
        "margin": {"l": 8, "r": 16, "t": 12, "b": 8},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK}},
        "barmode": "overlay",
        "legend": legend(),
        **more,
    }


def ranking_layout(title: str, names: Sequence[str], row: int = ROW_HEIGHT, **x: Any) -> Plotly:
    return layout(axis(title, **x), named_axis(names), height=80 + row * max(len(names), 3))


def empty_layout(message: str) -> Plotly:
    words = {
        "text": message,
        "showarrow": False,
        "xref": "paper",
        "yref": "paper",
        "x": 0.5,
        "y": 0.5,
    }
    return layout({"visible": False}, {"visible": False}, height=120, annotations=[words])
