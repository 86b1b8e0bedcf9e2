"""Figures of what the sides share."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.report.figures import style
from jointpls.report.figures.definition import (
    ALONE,
    Chosen,
    Control,
    Drawing,
    Figure,
    Plotly,
    against_option,
    block_option,
    component_option,
    of_study,
    study_option,
)
from jointpls.report.finished import Finished
from jointpls.report.wording import FEW_BLOCKS, component_title, percent
from jointpls.summary import joint_shares

MOST_ROWS, MOST_COLUMNS = 16, 12
NAMED_POINTS, UNCROWDED = 6, 30


def _variance(job: Finished, _: Chosen) -> Drawing:
    joint = np.array(list(joint_shares(job.summary).values()))
    orthogonal = np.array([job.summary["variance"][f"{block}_orthogonal"] for block in job.sides])
    parts = {"joint": joint, "orthogonal": orthogonal, "residual": (1 - joint - orthogonal).clip(0)}
    names = [job.block_title(block) for block in job.sides]
    looks = [
        ("Joint", style.fill(style.BLUE), "white"),
        ("Orthogonal", style.fill(style.ORANGE), style.INK),
        ("Residual", style.fill("#d5dbe1"), style.INK),
    ]
    traces = [
        style.bars(
            values,
            np.arange(len(names)),
            style.texts(names),
            name=name,
            marker=look,
            text=[percent(each) for each in values],
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            textfont={"color": ink},
            hovertemplate=f"%{{hovertext}}<br>{name}: %{{x:.1%}}<extra></extra>",
        )
        for values, (name, look, ink) in zip(parts.values(), looks, strict=True)
        if values.any()
    ]
    layout = style.ranking_layout(
        "Share of the variation",
        names,
        48 if len(names) <= FEW_BLOCKS else 28,
        tickformat=".0%",
        range=[0, 1],
    )
    layout |= {"barmode": "stack", "uniformtext": {"minsize": 11, "mode": "hide"}}
    note = f"Joint: {percent(joint[0])} of the first, and {percent(joint[1])} of the second."
    table = pa.table({"block": job.sides, **parts})
    return Drawing(traces, layout, table, "" if job.is_multiblock else note)


def _heat_map_options(job: Finished) -> list[Control]:
    if not job.is_multiblock:
        return [component_option(job), study_option(job.table("edges.csv"))]
    rows = block_option(job, job.sides)._replace(label="Rows")
    return [component_option(job), rows, Control("against", "Columns", rows.choices, "block")]


def _edges(job: Finished, chosen: Chosen) -> tuple[pa.Table, list[str]]:
    """Two blocks' correlations row by row, with a column NAME_feature for each; and the names."""
    if not job.is_multiblock:
        return job.table("edges.csv", component=chosen["component"], **of_study(chosen)), job.sides
    pair = [chosen["block"], chosen["against"]]
    source, target = sorted(pair, key=job.sides.index)
    table = job.table(
        "edges.csv", component=chosen["component"], source_block=source, target_block=target
    )
    table = table.drop_columns(["source_block", "target_block"])
    if len(table) and source != pair[0]:
        places = np.arange(len(table)).reshape(len(table["source"].unique()), -1)
        table = table.take(places.T.ravel())
    return table.rename_columns(
        {"source": f"{source}_feature", "target": f"{target}_feature"}
    ), pair


def _heat_map(job: Finished, chosen: Chosen) -> Drawing:
    table, pair = _edges(job, chosen)
    if not len(table):
        return Drawing(
            [], style.empty_layout("One of these takes no part in that component."), table
        )
    rows, columns = (table[f"{block}_feature"].unique() for block in pair)
    values = table["correlation"].fill_null(0).to_numpy().reshape(len(rows), len(columns))
    values = values[:MOST_ROWS, :MOST_COLUMNS]
    # The leading singular vectors put features that behave alike next to each other.
    left, _, right = np.linalg.svd(values)
    sign = np.sign(left[0, 0]) or 1
    down, across = np.argsort(-sign * left[:, 0]), np.argsort(-sign * right[0])
    table = table.take((down[:, None] * len(columns) + across).ravel())
    x_names, y_names = rows.take(down).to_pylist(), columns.take(across).to_pylist()
    strongest = max(0.2, math.ceil(5 * np.abs(values).max()) / 5)
    trace = {
        "type": "heatmap",
        "z": style.numbers(values[down][:, across]),
        "zmin": -strongest,
        "zmax": strongest,
        "colorscale": style.DIVERGING,
        "colorbar": style.colour_bar("Correlation"),
        "xgap": 1,
        "ygap": 1,
        "hovertext": [[f"{x}<br>{y}" for y in style.texts(y_names)] for x in style.texts(x_names)],
        "hovertemplate": "%{hovertext}<br>Correlation %{z:.2f}<extra></extra>",
    }
    x = style.named_axis(y_names, downwards=False, tickangle=-90, ticktext=style.texts(y_names, 20))
    height = max(260, 60 + 6 * min(20, max(map(len, y_names))) + style.ROW_HEIGHT * len(x_names))
    note = f"Rows: {job.block_title(pair[0])}. Columns: {job.block_title(pair[1])}."
    if values.size < len(rows) * len(columns):
        note += " Shows the features that weigh most."
    return Drawing([trace], style.layout(x, style.named_axis(x_names), height=height), table, note)


def _circle_options(job: Finished) -> list[Control]:
    return [
        component_option(job),
        against_option(job),
        study_option(job.table(f"{job.sides[0]}_correlations.csv")),
    ]


def _circle(job: Finished, chosen: Chosen) -> Drawing:
    components = [each for each in (chosen["component"], chosen["against"]) if each != ALONE]
    parts = []
    for block in job.sides:
        table, selected = (
            job.table(f"{block}_correlations.csv", **of_study(chosen)),
            job.table(f"{block}_selected.csv"),
        )
        kept = selected["feature"].filter(pc.is_in(selected["component"], pa.array(components)))
        table = table.filter(pc.is_in(table["feature"], kept)).select(["feature", *components])
        # With a component that its block takes no part in, a feature has no correlation.
        columns = (np.nan_to_num(table[each].to_numpy()) for each in components)
        table = pa.table([table["feature"], *columns], names=table.column_names)
        parts.append(table.add_column(0, "block", pa.repeat(block, len(table))))
    flat, traces = len(components) == 1, list[Plotly]()
    for number, (block, table) in enumerate(zip(job.sides, parts, strict=True)):
        if not len(table):
            continue
        x, names = table[components[0]].to_numpy(), table["feature"].to_pylist()
        spread = number + style.jitter(len(x))
        y = spread if flat else table[components[1]].to_numpy()
        title = style.text(job.block_title(block), 36)
        trace = style.points(
            x,
            y,
            style.texts(names),
            name=title,
            marker=style.marker(number, 8 if len(x) < 40 else 6),
        )
        if flat:
            trace["hovertemplate"] = "%{hovertext}<br>%{x:.2f}<extra></extra>"
        elif (
            block == job.sides[-1]
            and (job.outcomes or not job.is_multiblock)
            and len(names) <= UNCROWDED
        ):
            outer = np.argsort(-np.hypot(x, y))[:NAMED_POINTS]
            named = outer[style.uncrowded(x[outer], y[outer], (0.7, 0.16))]
            labels = [style.text(name, 14) * (place in named) for place, name in enumerate(names)]
            trace |= {"mode": "markers+text", "text": labels, "cliponaxis": False}
            trace |= {"textposition": "top center", "textfont": {"size": 11}}
        traces.append(trace)
    x_axis, *y_axes = (
        style.axis(
            f"Correlation with {component_title(each).lower()}", range=[-1.08, 1.08], dtick=0.5
        )
        for each in components
    )
    if flat:
        rows = style.named_axis([job.block_title(block) for block in job.sides])
        layout = style.layout(x_axis, rows, height=max(280, 80 + 30 * len(parts)), showlegend=False)
        note = "With one component the circle is a line, from \N{MINUS SIGN}1 to 1."
    else:
        rings = [
            {"type": "circle", "x0": -r, "x1": r, "y0": -r, "y1": r, "layer": "below"}
            | {"line": {"color": style.FAINT, "width": 1, "dash": dash}}
            for r, dash in ((1, "solid"), (0.5, "dot"))
        ]
        square = {"constrain": "domain", "showgrid": False}
        y_axis = y_axes[0] | square | {"scaleanchor": "x"}
        layout, note = style.layout(x_axis | square, y_axis, shapes=rings, height=440), ""
    side = "block" if job.is_multiblock else "side"
    note += f" Shows up to 100 selected features for each component and {side}."
    return Drawing(traces, layout, pa.concat_tables(parts), note.strip())


VARIANCE = Figure(
    "variance",
    "Where the variation goes",
    "Joint variation follows the components that the two sides share. Orthogonal variation is a "
    "pattern of one side alone, such as a batch effect. The residual is all the rest.",
    _variance,
    ["edges.csv"],
    wide=True,
    multiblock_reading="Joint variation follows the model's components. Orthogonal variation is a "
    "pattern of one block alone, such as a batch effect. The residual is all the rest.",
)
HEAT_MAP = Figure(
    "heat_map",
    "Feature by feature",
    "Each cell is the correlation of two selected features, one from each side. Red pairs rise "
    "together; in blue pairs, one falls as the other rises.",
    _heat_map,
    ["edges.csv"],
    _heat_map_options,
    multiblock_reading="Each cell is the correlation of two selected features of different blocks. "
    "Red pairs rise together; in blue pairs, one falls as the other rises.",
)
CIRCLE = Figure(
    "correlation_circle",
    "Correlation circle",
    "Each point is a selected feature; the farther from the centre, the closer it follows the "
    "components. Features in the same direction rise together, and opposite ones move apart.",
    _circle,
    ["{}_correlations.csv"],
    _circle_options,
)
