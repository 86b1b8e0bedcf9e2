"""Block by block: which samples have it, what each component explains of it, what it predicts."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.notices import counted
from jointpls.report.figures import style
from jointpls.report.figures.definition import TOGETHER, Chosen, Control, Drawing, Figure, Plotly
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title, decimal, percent

# Each measure's name, its axis, and what a coin toss would give.
MEASURES = {
    "correct": ("Classed correctly", "Classed correctly", None),
    "auc": ("Separation of the classes (AUC)", "Held-out AUC", 0.5),
    "q2": ("Variation predicted (Q²)", "Held-out Q²", None),
    "correlation": ("Correlation of the first scores", "Held-out correlation", None),
}
MOST_LABELLED = 8  # components; more leave no room for numbers


def _patterns(job: Finished, _: Chosen) -> Drawing:
    samples = job.summary["samples"]
    has = np.array(
        [[name in each["blocks"] for each in samples["patterns"]] for name in job.measured]
    )
    counts = np.array([each["count"] for each in samples["patterns"]])
    # Sorted by the first block, then the second, so that the bars break as seldom as they can.
    order = np.lexsort(~has[::-1])
    edges = np.append(0, np.cumsum(counts[order]))
    steps = np.diff(np.pad(has[:, order].astype(int), [(0, 0), (1, 1)]))
    (rows, starts), (_rows, ends) = np.nonzero(steps > 0), np.nonzero(steps < 0)
    names = [f"{job.block_title(name)} ({samples['blocks'][name]:,})" for name in job.measured]
    shown = style.bars(
        edges[ends] - edges[starts],
        rows,
        style.texts(names[row] for row in rows),
        base=edges[starts].tolist(),
        marker={"color": style.BLUE, "line": {"width": 0}},
        hovertemplate="%{hovertext}<extra></extra>",
    )
    behind = style.bars(
        [edges[-1]] * len(names), np.arange(len(names)), [], marker=style.fill(style.ABSENT)
    ) | {"hoverinfo": "skip", "hovertemplate": ""}
    layout = style.ranking_layout("Samples", names, 30, range=[0, int(edges[-1])], showgrid=False)
    blocks = [", ".join(each["blocks"]) for each in samples["patterns"]]
    note = f"There are {counted(len(counts), 'combination')} of blocks; the table counts each."
    table = pa.table({"samples": counts, "blocks": blocks})
    return Drawing([behind, shown], layout | {"showlegend": False}, table, note)


def _explained(job: Finished, _: Chosen) -> Drawing:
    table = job.table("components.csv")
    shares, takes_part = (
        table[name].to_numpy().reshape(len(job.components), -1).T
        for name in ("explained", "takes_part")
    )
    names = [job.block_title(block) for block in job.measured]
    titles = [component_title(each) for each in job.components]

    def cells(members: NDArray[np.bool_], **look: Any) -> Plotly:
        words = [
            [
                ""
                if not member
                else percent(share)
                if part
                else f"({percent(share)})" * bool(share)
                for share, part, member in zip(*row, strict=True)
            ]
            for row in zip(shares, takes_part, members, strict=True)
        ]
        return {
            "type": "heatmap",
            "z": style.numbers(np.where(members, shares, np.nan)),
            "zmin": 0,
            "zmax": max(0.05, float(shares.max())),
            "xgap": 2,
            "ygap": 2,
            "text": words,
            "texttemplate": "%{text}" * (len(titles) <= MOST_LABELLED),
            "textfont": {"color": style.INK},
            "hovertext": [
                [f"{name}<br>{title}" for title in titles] for name in style.texts(names)
            ],
            "hoverongaps": False,
            **look,
        }

    traces = [
        cells(
            ~takes_part,
            colorscale=[[0, "#f4f5f7"], [1, "#f4f5f7"]],
            showscale=False,
            textfont={"color": style.MUTED},
            hovertemplate="%{hovertext}<br>%{z:.1%}, but takes no part<extra></extra>",
        ),
        cells(
            takes_part,
            colorscale=[[0, "#dcedf8"], [1, "#4ba3d8"]],
            colorbar=style.colour_bar("") | {"tickformat": ".0%", "len": 1},
            hovertemplate="%{hovertext}<br>%{z:.1%}<extra></extra>",
        ),
    ]
    numbers = [each.removeprefix("comp") for each in job.components]
    x = style.named_axis(numbers, downwards=False) | {"title": style.axis("Component")["title"]}
    layout = style.layout(x, style.named_axis(names), height=max(220, 90 + 30 * len(names)))
    note = "" if job.blocks_with("genes.csv") else "No test was run of which blocks take part."
    return Drawing(traces, layout, table, note)


def _performance_options(job: Finished) -> list[Control]:
    held = _measures(job.summary["performance"])
    offered = {name: label for name, (label, *_) in MEASURES.items() if held[name] is not None}
    return [Control("column", "Measure", offered)]


def _measures(held: dict[str, float | None]) -> dict[str, float | None]:
    error = held["error_rate"]
    return held | {"correct": None if error is None else 1 - error}


def _performance(job: Finished, chosen: Chosen) -> Drawing:
    held, samples, measure = job.summary["performance"], job.summary["samples"], chosen["column"]
    every = {TOGETHER: held, **held["blocks"]}
    values = np.array([_measures(own)[measure] for own in every.values()], dtype=float)
    names = ["All blocks", *(job.block_title(block) for block in held["blocks"])]
    counts = [samples["used"], *(samples["blocks"][block] for block in held["blocks"])]
    title, chance = MEASURES[measure][1:]
    is_share = measure == "correct"
    trace = style.bars(
        values,
        np.arange(len(names)),
        [
            f"{style.text(name)}<br>{counted(count, 'sample')}"
            for name, count in zip(names, counts, strict=True)
        ],
        marker={"color": [style.BLUE] + [style.SKY] * len(held["blocks"])},
        text=[
            "" if np.isnan(each) else (percent if is_share else decimal)(each) for each in values
        ],
        textposition="outside",
        cliponaxis=False,
    )
    lowest = float(np.nan_to_num(values).min())
    scale = {
        "range": [1.1 * lowest - 0.2 if lowest < 0 else 0, 1.15],
        "tickformat": ".0%" * is_share,
    }
    ticks = [each / 4 for each in range(5)] + [-0.5, -1.0]
    layout = style.ranking_layout(title, names, 30, tickvals=ticks, **scale)
    note = "Each block is judged on the samples that have it. " * (len(samples["patterns"]) > 1)
    if job.outcomes:
        note += "If one does as well as all together, the others add little to it. "
    if is_share:
        chance = 1 - held["baseline_error"]
        note += "The dashed line is what guessing the commonest class gets right."
    elif chance:
        note += "The dashed line is a coin toss."
    elif not job.outcomes:
        note += "With no outcome, each block is predicted from the others; the top bar pools them."
    layout |= {"shapes": [style.rule("x", chance)] if chance else [], "showlegend": False}
    table = pa.table({"block": list(every), "samples": counts, measure: values})
    return Drawing([trace], layout, table, note.strip())


PATTERNS = Figure(
    "patterns",
    "Who has which blocks",
    "The samples stand side by side, and a row is blue where they have that block. A number in "
    "brackets counts them.",
    _patterns,
    ["sample_blocks.csv"],
    wide=True,
    suits=lambda job: len(job.summary["samples"]["patterns"]) > 1,
)
EXPLAINED = Figure(
    "explained",
    "What each component explains",
    "The share of each block's variation that a component adds. Blue cells are the blocks that "
    "share the component. Grey ones take no part in it, and a share in brackets may be chance.",
    _explained,
    ["components.csv"],
)
PERFORMANCE = Figure(
    "performance",
    "Each block alone, and all together",
    "How well the model does on samples that it never saw: the longer the bar, the better. Small "
    "differences may be chance.",
    _performance,
    ["components.csv"],
    _performance_options,
    suits=lambda job: bool(job.summary["performance"]),
)
