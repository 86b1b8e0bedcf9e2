"""Figures of how the model was tuned and tested."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.report.figures import style
from jointpls.report.figures.definition import (
    Chosen,
    Control,
    Drawing,
    Figure,
    Plotly,
    block_option,
)
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title
from jointpls.summary import p_in_words

BINS = 30
RESULT_COLUMNS = ("mean", "se", "chosen", "correlation", "criterion")
# Each criterion's name, and which way is better.
CRITERIA = {
    "score_r2": ("Held-out R² of the scores", "Higher"),
    "covariance": ("Held-out covariance", "Higher"),
    "stability": ("Agreement between folds", "Higher"),
    "relative_error": ("Held-out relative error", "Lower"),
    "brier_score": ("Held-out Brier score, classes balanced", "Lower"),
    "error_rate": ("Held-out error rate", "Lower"),
}


def _permutation(job: Finished, _: Chosen) -> Drawing:
    table = job.table("permutation.csv")
    null, observed = table["statistic"].to_numpy(), table["observed"][0].as_py()
    low, high = min(null.min(), observed), max(null.max(), observed)
    counts, edges = np.histogram(null, BINS, (low, high))
    trace = {
        "type": "bar",
        "x": style.numbers((edges[:-1] + edges[1:]) / 2),
        "y": counts.tolist(),
        "marker": {"color": style.FAINT},
        "hovertemplate": "%{y} shuffles near %{x:.2~f}<extra></extra>",
    }
    side = "right" if observed > (low + high) / 2 else "left"
    label = {"x": observed, "yref": "paper", "y": 1, "text": "Your data", "showarrow": False}
    label |= {"xanchor": side, "xshift": -4 if side == "right" else 4, "bgcolor": "white"}
    room = 0.04 * (edges[-1] - edges[0])
    layout = style.layout(
        style.axis(
            "Strength of the link", zeroline=False, range=[edges[0] - room, edges[-1] + room]
        ),
        style.axis("Shuffles", range=[0, 1.15 * int(counts.max())]),
        shapes=[style.rule("x", observed) | {"line": {"color": style.RED, "width": 2.5}}],
        annotations=[label],
        bargap=0.08,
        height=320,
    )
    drawn = {
        "from": edges[:-1],
        "to": edges[1:],
        "shuffles": counts,
        "observed": np.full(BINS, observed),
    }
    p_value = job.summary["p_value"]
    reached = round(p_value * (null.size + 1)) - 1
    p = p_in_words(p_value, null.size)
    note = f"{reached:,} of {null.size:,} shuffles did as well as your data: {p}."
    return Drawing([trace], layout, pa.table(drawn), note)


def curve(table: pa.Table, along: str, x_axis: Plotly) -> Drawing:
    """Every candidate, and a line through the best at each value of the setting `along`."""
    rows = [row for row in table.to_pylist() if np.isfinite(row["mean"])]
    if not rows:
        return Drawing([], style.empty_layout("No candidate could be scored."), table)
    settings = [name for name in table.column_names if name not in (*RESULT_COLUMNS, "component")]
    varied = [name for name in settings if name == along or len({row[name] for row in rows}) > 1]
    chosen = [row for row in rows if row["chosen"]]
    title, better = CRITERIA[rows[0]["criterion"]]
    worst_first = sorted(rows, key=lambda row: row["mean"], reverse=better == "Lower")
    line = [row for _, row in sorted({row[along]: row for row in worst_first}.items())]
    errors = [row["se"] for row in line]
    looks: list[tuple[str, list[Plotly], Plotly]] = [
        (
            "Other settings",
            [row for row in rows if row not in line],
            {"marker": {"color": style.FAINT, "size": 5}},
        ),
        (
            "Best at each value",
            line,
            {
                "mode": "lines+markers",
                "marker": style.marker(0, 7),
                "error_y": style.whiskers(errors, errors, style.BLUE),
            },
        ),
        ("Chosen", chosen, {"marker": style.marker(5, 16) | {"symbol": "star"}}),
    ]
    traces = [
        style.points(
            [row[along] for row in own],
            [row["mean"] for row in own],
            ["<br>".join(style.text(f"{each} = {row[each]}") for each in varied) for row in own],
            name=name,
            hovertemplate="%{hovertext}<br>%{y:.3~g}<extra></extra>",
            **look,
        )
        for name, own, look in looks
        if own
    ]
    layout = style.layout(x_axis, style.axis(title), height=320, showlegend=True)
    layout["legend"]["itemsizing"] = "trace"
    return Drawing(traces, layout, table, f"{better} is better. Lines are standard errors.")


def _components(job: Finished, _: Chosen) -> Drawing:
    table = job.table("cv_components.csv")
    along = max(table.column_names[:3], key=lambda name: len(table[name].unique()) > 1)
    block = job.block_label(along.removesuffix("_orthogonal"))
    title = "Components" if along == "components" else f"Orthogonal components of {block}"
    drawing = curve(table, along, style.axis(title, tickvals=table[along].unique().to_pylist()))
    if job.settings["start"] != "sparse":
        return drawing
    tested = "There is a component for each dimension that a test finds the two sides to share."
    return replace(drawing, note=f"{drawing.note} {tested}")


def _sparsity_options(job: Finished) -> list[Control]:
    table = job.table("cv_sparsity.csv")
    tuned = [block for block in job.measured if len(table[f"keep_{block}"].unique()) > 1]
    tried = [each for each in table["component"].unique().to_pylist() if each in job.components]
    components = Control("component", "Show", {each: component_title(each) for each in tried})
    return [block_option(job, tuned or job.measured[:1]), components]


def _ticks(kept: NDArray[np.int64]) -> list[int]:
    if kept.max() <= 5 * kept.min():
        return np.unique(kept).tolist()
    steps = (1, 2, 5) if kept.max() <= 300 * kept.min() else (1,)
    return sorted({step * 10**power for power in range(10) for step in steps})


def kept_axis(title: str, tried: NDArray[np.int64]) -> Plotly:
    return style.axis(title, type="log", tickvals=_ticks(tried), tickformat=",d")


def _sparsity(job: Finished, chosen: Chosen) -> Drawing:
    block, table = chosen["block"], job.table("cv_sparsity.csv", component=chosen["component"])
    noun = "Groups" if job.has(f"{block}_groups.csv") else "Features"
    titles = {
        f"keep_{block}": f"{noun} kept",
        f"keep_{block}_outer": "Pathways kept",
        "alpha": "Selection inside genes (alpha)",
    }
    tuned = [name for name in table.column_names if len(table[name].unique()) > 1]
    along = max(titles, key=tuned.__contains__)
    tried = table[along].to_numpy()
    if along == "alpha":
        axis = style.axis(titles[along], tickvals=np.unique(tried).tolist())
    else:
        axis = kept_axis(titles[along], tried)
    drawing = curve(table, along, axis)
    if job.settings["cv"]["rule"] != "one_se":
        return drawing
    rule = "The choice is the shortest list within a standard error of the best."
    if all(f"keep_{side}" in tuned for side in job.sides):
        rule = (
            "Of those within a standard error of the best, the choice has the fewest pairs of one "
            "from each side. So it may not be the shortest list on this side."
        )
    if job.settings["start"] == "sparse":
        rule += " Those whose scores correlate poorly are passed over."
    return replace(drawing, note=f"{drawing.note} {rule}")


PERMUTATION = Figure(
    "permutation",
    "Your data against chance",
    "Shuffling the samples breaks any real link, so the grey bars show what chance can do. A real "
    "link puts your data to the right of nearly all of them.",
    _permutation,
    ["permutation.csv"],
)
CV_COMPONENTS = Figure(
    "cv_components",
    "Choosing how many components",
    "Each candidate was scored on samples held out from its fit. The star is the choice; where "
    "scores are close, the simpler model wins.",
    _components,
    ["cv_components.csv"],
    suits=lambda job: not job.is_multiblock,
)
CV_SPARSITY = Figure(
    "cv_sparsity",
    "Choosing how many to keep",
    "Each size was scored on held-out samples, and the star is the choice. A flat curve "
    "means that a larger or smaller selection would do about as well.",
    _sparsity,
    ["cv_sparsity.csv"],
    _sparsity_options,
    suits=lambda job: not job.is_multiblock,
)
