"""Gu's figures 1 to 4, from finished results."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.papers import group_sizes, six_methods
from benchmarks.papers.six_methods import MEASURES, METHODS, Comparison
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.simulation.papers import WEAK_GROUP_SIZES

# Okabe and Ito's colours, which stay distinct under colour blindness. Shapes repeat what they say.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#000000")
MARKERS, DASHES = "osD^v", ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
DENSITY_NOISES = (0.5, 0.9, 0.98)
# PLS's R² goes far below zero, which would flatten every other box.
LOWEST = -0.25


def selection_rates(results: group_sizes.Results) -> Figure:
    figure = Figure((8, 3.8), layout="constrained")
    axes = figure.subplots()
    rates = np.array([group_sizes.selected(runs).mean(axis=0) for runs in results.values()])
    for size, own, colour, marker in zip(WEAK_GROUP_SIZES, rates.T, COLOURS, MARKERS, strict=True):
        axes.plot(list(results), own, color=colour, marker=marker, fillstyle="none", label=size)
    axes.set(xscale="logit", xlabel="Noise share (logit scale)", ylim=(0, 1.04))
    axes.set_ylabel("Share of runs in which it is selected")
    axes.set_xticks(list(results), map(str, results))
    axes.minorticks_off()
    axes.legend(title="Size of the relevant group", frameon=False)
    return figure


def importance_densities(results: group_sizes.Results) -> Figure:
    """Above, the paper's figure. Below, the area right of the line is the selection rate."""
    figure = Figure((9, 5.6), layout="constrained")
    for (above, below), noise in zip(figure.subplots(2, 3).T, DENSITY_NOISES, strict=True):
        runs = results[noise]
        _densities(above, runs)
        _densities(below, group_sizes.relative(runs))
        above.set(title=f"Noise share {noise}", xlabel="Group importance")
        below.set_xlabel("Importance ÷ the run's threshold")
    figure.supylabel("Density", fontsize="medium")
    _legend_above(figure)
    return figure


def method_boxes(results: six_methods.Results, comparison: Comparison) -> Figure:
    _, rows, measures = comparison
    figure = Figure((10, 0.4 + 3.1 * len(rows)), layout="constrained")
    for panels, series in zip(figure.subplots(len(rows), len(measures)), rows, strict=True):
        for axes, measure in zip(panels, measures, strict=True):
            _boxes(axes, [results[setting][:, :, measure] for setting in series.settings])
            axes.set_xticks(range(len(series.values)), [f"{value:g}" for value in series.values])
            axes.set(xlabel=series.label, ylabel=MEASURES[measure])
            axes.set_title(series.title.capitalize(), fontsize="medium", pad=10)
    _legend_above(figure)
    return figure


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := BytesIO(), dpi=100)
    # With a palette, the file is a third of the size.
    Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def _boxes(axes: Axes, by_setting: Sequence[Array]) -> None:
    """Each O2PLS method is filled, and has its PLS counterpart beside it in outline."""
    places = np.arange(len(by_setting))
    for index, method in enumerate(METHODS):
        unfiltered, kind = divmod(index, 3)
        colour, values = COLOURS[kind], [runs[:, index] for runs in by_setting]
        positions = places + 0.28 * (kind - 1) + 0.125 * (unfiltered - 0.5)
        axes.boxplot(
            values,
            positions=positions,
            widths=0.1,
            whis=(5, 95),
            showfliers=False,
            showcaps=False,
            patch_artist=True,
            manage_ticks=False,
            label=method,
            boxprops={"edgecolor": colour, "facecolor": "white" if unfiltered else colour},
            whiskerprops={"color": colour},
            medianprops={"color": "black"},
        )
        for position, median in zip(positions, map(np.median, values), strict=True):
            if median < LOWEST:
                axes.text(position - 0.08, LOWEST + 0.02, f"{median:.1f} ↓", ha="right", size=8)
    for place in places[1::2]:
        axes.axvspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.set_xlim(-0.5, len(places) - 0.5)
    if axes.get_ylim()[0] < LOWEST:
        axes.set_ylim(LOWEST, 1.03)


def _densities(axes: Axes, runs: Array) -> None:
    grid = np.linspace(0, 1.1 * np.quantile(runs, 0.998), 300)
    styles = zip(WEAK_GROUP_SIZES, runs[:, :-1].T, COLOURS, DASHES, strict=True)
    for size, values, colour, dashes in styles:
        axes.plot(grid, _density(values, grid), color=colour, ls=dashes, label=f"Size {size}")
    axes.axvline(runs[:, -1].mean(), color="grey", lw=2.5, alpha=0.6, label="Mean threshold")
    axes.margins(0, 0.02)


def _density(values: Array, grid: Array) -> Array:
    """With Gaussian kernels of Silverman's width, mirrored at zero."""
    width = 1.06 * values.std() * len(values) ** -0.2
    kernels = np.exp(-0.5 * np.square((grid[:, None] - np.hstack([values, -values])) / width))
    return 2 * kernels.mean(axis=1) / (width * np.sqrt(2 * np.pi))


def _legend_above(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
