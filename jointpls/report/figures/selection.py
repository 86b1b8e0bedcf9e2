"""Figures of what was selected: loadings, groups, and how often resamples agree."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.report.figures import style
from jointpls.report.figures.definition import (
    NO_PART,
    Chosen,
    Control,
    Drawing,
    Figure,
    block_option,
    component_option,
)
from jointpls.report.figures.studies import by_study
from jointpls.report.finished import Finished
from jointpls.report.tables import first_rows, with_stability
from jointpls.summary import MOSTLY

TOP = 15
MOST_RANKED = 2000


def _loadings(job: Finished, chosen: Chosen) -> Drawing:
    block = chosen["block"]
    table = job.table(f"{block}_selected.csv", component=chosen["component"])
    if not len(table):
        return Drawing([], style.empty_layout(NO_PART), table)
    features = table["feature"].unique()
    studies = len(table["study"].unique()) if "study" in table.column_names else 1
    shown = features[: TOP if studies == 1 else max(4, min(10, 40 // studies))]
    table = table.filter(pc.is_in(table["feature"], shown))
    groups: dict[str, list[str]] = {name: [] for name in shown.to_pylist()}
    once: dict[tuple[str, str | None], int] = {}
    for place, row in enumerate(table.to_pylist()):
        once.setdefault((row["feature"], row.get("study")), place)
        if row["group"] not in (None, row["feature"], *groups[row["feature"]]):
            groups[row["feature"]].append(row["group"])
    names = [f"{name} ({', '.join(own)})" if own else name for name, own in groups.items()]
    table = with_stability(job, block, chosen["component"], table.take(list(once.values())))
    note = f"The {len(shown)} largest of {len(features):,}." if len(features) > len(shown) else ""

    values = table["loading"].to_numpy()
    if studies > 1:
        traces, layout = by_study(table, "feature", "loading", names, "Loading")
        return Drawing(traces, layout, table, note)
    traces = []
    for name, colour, rows in (
        ("Rises with the score", style.RED, np.flatnonzero(values > 0)),
        ("Falls with the score", style.BLUE, np.flatnonzero(values < 0)),
    ):
        labels = style.texts(names[row] for row in rows)
        trace = style.bars(values[rows], rows, labels, name=name, marker=style.fill(colour))
        if "low" in table.column_names:
            low, high = (table[end].to_numpy()[rows] for end in ("low", "high"))
            trace["error_x"] = style.whiskers(high - values[rows], values[rows] - low, style.INK)
        traces += [trace] if rows.size else []
    if "low" in table.column_names:
        note += " Lines are 95% intervals from the resamples."
    return Drawing(traces, style.ranking_layout("Loading", names), table, note.strip())


def _group_options(job: Finished) -> list[Control]:
    levels = {"1": "1 (genes)"}
    for block in job.blocks_with("outer_groups.csv"):
        found = job.table(f"{block}_outer_groups.csv")["level"].unique().to_pylist()
        levels |= {str(level): f"{level}{' (pathways)' * (level == 2)}" for level in sorted(found)}
    blocks = block_option(job, job.blocks_with("groups.csv"))
    return [blocks, component_option(job), Control("level", "Level", levels)]


def _groups(job: Finished, chosen: Chosen) -> Drawing:
    block, component, level = chosen["block"], chosen["component"], int(chosen["level"])
    table = job.table(f"{block}_groups.csv", component=component)
    if level > 1:
        path = f"{block}_outer_groups.csv"
        table = job.table(path, component=component, level=level) if job.has(path) else table[:0]
    if not len(table):
        return Drawing([], style.empty_layout("This block has no groups at that level."), table)
    if not job.component(component)[f"{block}_selected"]:
        return Drawing([], style.empty_layout(NO_PART), table[:0])
    shown = table.take(first_rows(table["importance"], TOP, descending=True))
    note = f"Selected: {pc.sum(table['selected']).as_py():,} of {len(table):,}."
    note += f" Shows the top {len(shown)}." if len(shown) < len(table) else ""
    if level <= len(job.option(block, "keep_outer") or []):
        note += " One is passed over if no group around it was selected."
    return _ranking(shown, "group", "importance", "Importance", note)


def _rates(job: Finished, chosen: Chosen) -> Drawing:
    block, component = chosen["block"], chosen["component"]
    if job.has(f"{block}_groups.csv"):
        label, table = "group", job.table(f"{block}_groups.csv", component=component)
    else:
        label, table = "feature", job.table(f"{block}_stability.csv", component=component)
        if "study" in table.column_names:  # The rate is the same in each.
            table = table.filter(pc.equal(table["study"], table["study"][0]))
        kept = job.table(f"{block}_selected.csv", component=component)["feature"]
        table = table.append_column("selected", pc.is_in(table["feature"], kept))
    table = table.select([label, "rate", "selected", "stable"])
    selected = table["selected"].to_numpy()
    if not (count := int(selected.sum())):
        return Drawing([], style.empty_layout(NO_PART), table[:0])
    # Every selected one, and the runners-up that they should stand clear of.
    others = max(TOP - count, 3) if count <= TOP else min(count, MOST_RANKED // 2)
    rates = table["rate"].to_numpy()
    rest = np.flatnonzero(~selected & (rates > 0))
    rest = rest[first_rows(pa.chunked_array([rates[rest]]), others, descending=True).to_numpy()]
    rows = np.concatenate([np.flatnonzero(selected), rest])
    rows = rows[np.argsort(-rates[rows], kind="stable")]
    note = f"Selected: {count:,}. Runners-up shown: {rest.size:,}."
    scale = {"tickformat": ".0%", "range": [0, 1.04]}
    if count <= TOP:
        return _ranking(table.take(rows), label, "rate", "Selected in resamples", note, **scale)

    ranks = np.unique(np.linspace(0, rows.size - 1, MOST_RANKED).astype(int))
    note += f" {ranks.size:,} are drawn, evenly spaced." if ranks.size < rows.size else ""
    table = table.take(rows[ranks]).append_column("rank", pa.array(ranks + 1))
    names = table[label].to_pylist()
    traces = [
        style.points(
            ranks[members] + 1,
            rates[rows[ranks[members]]],
            style.texts(names[row] for row in members),
            name=name,
            marker={"color": colour, "symbol": symbol, "size": 6},
            hovertemplate="%{hovertext}<br>%{y:.0%}<extra></extra>",
        )
        for name, colour, symbol, members in _standings(table)
    ]
    y = style.axis("Selected in resamples", tickformat=".0%", range=[-0.03, 1.04])
    layout = style.layout(style.axis("Rank"), y, shapes=[style.rule("y", MOSTLY)], showlegend=True)
    return Drawing(traces, layout, table, note)


def _standings(table: pa.Table) -> list[tuple[str, str, str, NDArray[np.intp]]]:
    """The rows by how firmly they were selected, each with a name, a colour and a symbol."""
    selected = table["selected"].to_numpy()
    kinds = [("Selected", style.BLUE, "circle", selected)]
    if "stable" in table.column_names and not table["stable"].null_count:
        firm = table["stable"].to_numpy() & (table["rate"].to_numpy() >= MOSTLY)
        kinds = [
            ("Selected, holds up", style.BLUE, "circle", selected & firm),
            ("Selected, uncertain", style.ORANGE, "diamond", selected & ~firm),
        ]
    kinds.append(("Not selected", style.FAINT, "circle-open", ~selected))
    return [
        (name, colour, symbol, np.flatnonzero(rows))
        for name, colour, symbol, rows in kinds
        if rows.any()
    ]


def _ranking(
    table: pa.Table, label: str, value: str, title: str, note: str, **x: object
) -> Drawing:
    names, values = table[label].to_pylist(), table[value].to_numpy()
    traces = [
        style.bars(
            values[rows],
            rows,
            style.texts(names[row] for row in rows),
            name=name,
            marker=style.fill(colour, hatched=symbol == "diamond"),
            hovertemplate="%{hovertext}<br>%{x}<extra></extra>",
        )
        for name, colour, symbol, rows in _standings(table)
    ]
    layout = style.ranking_layout(title, names, style.ROW_HEIGHT, **x) | {"showlegend": True}
    return Drawing(traces, layout, table, note)


def _sparse_blocks(job: Finished) -> list[str]:
    return [each for each in job.blocks_with("stability.csv") if job.option(each, "keep") != "all"]


LOADINGS = Figure(
    "loadings",
    "Features that weigh most",
    "A loading is a feature's weight in the component. Features on the same side of zero move "
    "together; those on opposite sides move against each other.",
    _loadings,
    ["{}_selected.csv"],
    lambda job: [block_option(job, job.sides), component_option(job)],
)
GROUPS = Figure(
    "groups",
    "Most important genes or groups",
    "Importance is how strongly a group's features follow the other side, allowing for the "
    "group's size. The model selects from the top down.",
    _groups,
    ["{}_groups.csv"],
    _group_options,
    multiblock_reading="Importance is how strongly a group's features follow what their block is "
    "linked to, allowing for the group's size. The model selects from the top down.",
)
RATES = Figure(
    "selection_rates",
    "How often each was selected again",
    "The model was refitted on random redraws of your samples. What is selected under half the "
    "time may be luck. A high rate shows a steady selection, but is not a test.",
    _rates,
    ["{}_stability.csv"],
    lambda job: [block_option(job, _sparse_blocks(job)), component_option(job)],
    suits=lambda job: bool(_sparse_blocks(job)),
)
