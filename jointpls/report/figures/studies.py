"""Effects study by study, to show where studies agree and where they differ."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.report.figures import style
from jointpls.report.figures.definition import (
    Chosen,
    Control,
    Drawing,
    Figure,
    Plotly,
    component_option,
)
from jointpls.report.finished import Finished
from jointpls.report.sheet import natural_order
from jointpls.report.tables import first_rows

MOST_ROWS, FEWEST_ROWS, MOST_POINTS = 12, 3, 50
Z_95 = 1.959964


def by_study(
    table: pa.Table, label: str, value: str, names: Sequence[str], title: str
) -> tuple[list[Plotly], Plotly]:
    """A band for each distinct `label`, with a point and an interval for each study."""
    rows = pc.index_in(table[label], table[label].unique()).to_numpy()
    studies = sorted(table["study"].unique().to_pylist(), key=natural_order)
    traces = []
    for number, study in enumerate(studies):
        members = pc.equal(table["study"], study)
        own, places, look = table.filter(members), rows[members.to_numpy()], style.marker(number)
        values = own[value].to_numpy()
        trace = style.points(
            values,
            places + 0.8 * ((number + 0.5) / len(studies) - 0.5),
            [f"{style.text(names[place])}<br>{style.text(study)}" for place in places],
            name=style.text(study, 36),
            marker=look,
            hovertemplate="%{hovertext}<br>%{x:.3~g}<extra></extra>",
        )
        if "low" in table.column_names:
            low, high = own["low"].to_numpy(), own["high"].to_numpy()
            trace["error_x"] = style.whiskers(high - values, values - low, look["color"])
        traces.append(trace)
    bands = [
        {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": row - 0.5, "y1": row + 0.5}
        | {"fillcolor": "rgba(86,98,111,0.06)", "line": {"width": 0}, "layer": "below"}
        for row in range(0, len(names), 2)
    ]
    height = max(30, min(9 * len(studies) + 10, 160))
    layout = style.ranking_layout(
        title, names, height, rangemode="tozero", zerolinecolor=style.MUTED
    )
    return traces, layout | {"shapes": bands, "legend": style.legend("Study"), "showlegend": True}


def _options(job: Finished) -> list[Control]:
    if not job.has("pleiotropy.csv"):
        return []
    kinds = job.table("pleiotropy.csv")["kind"].unique().to_pylist()
    names = {"group": "Genes or groups", "feature": "Features"}
    levels = {kind: name for kind, name in names.items() if kind in kinds}
    return [component_option(job), Control("level", "Level", levels or names)]


def _outcome(job: Finished, name: str) -> str:
    """A class such as "no" means nothing without its column."""
    column = job.outcomes[0] if len(job.outcomes) == 1 else name
    parts = [name] if column.casefold() == name.casefold() else [column, name]
    return " = ".join(style.text(part, 24) for part in parts)


def _effects(job: Finished, chosen: Chosen) -> Drawing:
    if job.has("pleiotropy.csv"):
        table = job.table("pleiotropy.csv", component=chosen["component"], kind=chosen["level"])
        towards = table["towards"].unique().to_pylist()
        label, value = "id", "effect"
        outcome = _outcome(job, towards[0]) if len(towards) == 1 else "the outcome"
        title = f"Correlation with {outcome}"
        ranked, note = table["id"].unique(), "The strongest {} of {:,} selected."
        total = len(ranked)
    else:
        table, tests = job.table("per_study.csv"), job.table("asset.csv")
        trait, label, value = job.summary["trait"], "feature", "beta"
        title = f"{'Log odds of' if trait['case'] else 'Change in'} "
        title += f"{_outcome(job, trait['case'] or trait['column'])} per allele or unit"
        ranked = tests["feature"].take(first_rows(tests["p_two_sided"], MOST_ROWS))
        total, note = len(tests), "The {} of {:,} with the smallest two-sided p-value."
    studies = max(1, len(table["study"].unique()))
    shown = ranked[: max(FEWEST_ROWS, min(MOST_ROWS, MOST_POINTS // studies))]
    table = table.filter(pc.is_in(table[label], shown))
    table = table.take(np.argsort(pc.index_in(table[label], shown).to_numpy(), kind="stable"))
    note = note.format(len(shown), total) if len(shown) < total else ""
    if "se" in table.column_names:
        usable = table.filter(pc.is_finite(table["se"]))
        note += " Effects that a study could not estimate are left out." * (
            len(usable) < len(table)
        )
        beta, margin = usable["beta"].to_numpy(), Z_95 * usable["se"].to_numpy()
        table = usable.append_column("low", [beta - margin]).append_column("high", [beta + margin])
    if not len(table):
        return Drawing([], style.empty_layout("There is no effect to show."), table)
    return Drawing(
        *by_study(table, label, value, table[label].unique().to_pylist(), title), table, note
    )


EFFECTS = Figure(
    "effects",
    "Effects in each study",
    "A point is one study's estimate, and its line a 95% interval (for a fit of more than two "
    "studies, a wider one). Points on the same side of "
    "zero agree; on opposite sides, the effect reverses. A line that crosses zero is inconclusive.",
    _effects,
    ["pleiotropy.csv", "per_study.csv"],
    _options,
    wide=True,
)
