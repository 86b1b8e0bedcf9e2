"""The gene sets that a list holds most of, and those whose genes rank high or low."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.report.figures import style
from jointpls.report.figures.definition import Chosen, Control, Drawing, Figure, block_option
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title

TOP = 12


def _options(path: str, job: Finished) -> list[Control]:
    """The first list that has hits comes first, so that the page opens on it."""
    table = job.table(path)
    hits = table.filter(pc.less_equal(table["q"], job.settings["fdr"]))
    blocks, components = (
        pa.chunked_array([*hits[name][:1].chunks, *table[name].chunks]).unique().to_pylist()
        for name in ("block", "component")
    )
    titles = {each: component_title(each) for each in components}
    return [block_option(job, blocks), Control("component", "Show", titles)]


def _enrichment(job: Finished, chosen: Chosen) -> Drawing:
    tested = job.table("enrichment.csv", **chosen)
    table = tested.filter(pc.greater(tested["overlap"], 0))[:TOP]
    return _bars(job, tested, table, "Enriched", "{overlap}/{size}".format_map)


def _ranks(job: Finished, chosen: Chosen) -> Drawing:
    tested = job.table("set_ranks.csv", **chosen)
    return _bars(job, tested, tested[:TOP], "Shifted", "{direction}, {size}".format_map)


def _bars(
    job: Finished, tested: pa.Table, table: pa.Table, word: str, label: Callable[[Any], str]
) -> Drawing:
    if not len(table):
        return Drawing([], style.empty_layout("No gene set was found in this list."), table)
    rows, heights = table.to_pylist(), style.minus_log(table["p"].to_numpy())
    # Some collections append their source and an id, as in NAME%REACTOME%R-HSA-1.
    names = [row["set"].split("%")[0] if row["set"].count("%") == 2 else row["set"] for row in rows]
    passes = table["q"].to_numpy() <= job.settings["fdr"]
    traces = [
        style.bars(
            heights[members],
            members,
            [f"{style.text(rows[each]['set'])}<br>q = {rows[each]['q']:.2g}" for each in members],
            name=name,
            marker=look,
            text=[label(rows[each]) for each in members],
            textposition="outside",
            textfont={"size": 11, "color": style.MUTED},
            cliponaxis=False,
            hovertemplate="%{hovertext}<extra></extra>",
        )
        for name, look, members in (
            (
                f"{word} (q ≤ {job.settings['fdr']:g})",
                style.fill(style.BLUE),
                np.flatnonzero(passes),
            ),
            ("Could be chance", style.fill(style.FAINT), np.flatnonzero(~passes)),
        )
        if members.size
    ]
    layout = style.ranking_layout(
        style.MINUS_LOG_P, names, 30, range=[0, 1.35 * max(1, heights.max())]
    )
    found = np.count_nonzero(tested["q"].to_numpy() <= job.settings["fdr"])
    note = f"{word} after allowing for multiple testing: {found:,} of {len(tested):,} sets."
    return Drawing(traces, layout | {"showlegend": True}, table, note)


ENRICHMENT = Figure(
    "enrichment",
    "Gene sets in the list",
    "The longer the bar, the less likely it is that so many of a set's genes were listed by "
    "chance. The numbers give the set's listed genes out of those measured.",
    _enrichment,
    ["enrichment.csv"],
    partial(_options, "enrichment.csv"),
    wide=True,
    suits=lambda job: len(job.table("enrichment.csv")) > 0,
)
SET_RANKS = Figure(
    "set_ranks",
    "Gene sets in the ranking",
    "Whether a set's genes lie towards one end of all genes' ranking. This needs no list, so it "
    "also serves where that is empty or very long. The labels give the end, and the set's size.",
    _ranks,
    ["set_ranks.csv"],
    partial(_options, "set_ranks.csv"),
    wide=True,
    suits=lambda job: len(job.table("set_ranks.csv")) > 0,
)
