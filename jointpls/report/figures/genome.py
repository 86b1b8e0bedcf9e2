"""Manhattan and QQ plots. Points that would hide each other are drawn once."""

from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.report.figures import style
from jointpls.report.figures.definition import Chosen, Control, Drawing, Figure, Plotly
from jointpls.report.finished import Finished
from jointpls.report.sheet import natural_order
from jointpls_engine.constants import SIGNIFICANCE

Numbers = NDArray[np.float64]

ALWAYS_DRAWN = 1000  # the smallest p-values
CELLS_ACROSS, CELLS_UP = 250, 14
QQ_POINTS = 600
SNP_TESTS = {
    "two_sided": "SNPs: either direction (ASSET)",
    "one_sided": "SNPs: one direction (ASSET)",
    "fixed": "SNPs: same effect in all",
}
GENE_TESTS = {
    "het_skato": "Genes: SKAT-O, effects may differ",
    "hom_skato": "Genes: SKAT-O, same effects",
    "het_skat": "Genes: SKAT, effects may differ",
    "hom_skat": "Genes: SKAT, same effects",
    "hom_burden": "Genes: burden",
}


def _options(job: Finished) -> list[Control]:
    return [Control("test", "Test", SNP_TESTS | (GENE_TESTS if job.has("metaskat.csv") else {}))]


def _tested(job: Finished, test: str) -> pa.Table:
    """Columns: the id, chromosome, position and p."""
    if test in SNP_TESTS:
        label, table = "feature", job.table("asset.csv")
    else:
        model, test = test.split("_")
        label, table = "group", job.table("metaskat.csv", model=model)
    table = table.select([label, "chromosome", "position", f"p_{test}"])
    table = table.rename_columns([label, "chromosome", "position", "p"])
    return table.filter(pc.is_finite(table["p"]))


def _manhattan(job: Finished, chosen: Chosen) -> Drawing:
    table = _tested(job, chosen["test"])
    if not (total := len(table)):
        return Drawing([], style.empty_layout("Nothing could be tested."), table)
    x, bands, x_axis = _along_genome(table)
    heights = style.minus_log(table["p"].to_numpy())
    rows = visible(x, heights)
    table, x, bands, heights = table.take(rows), x[rows], bands[rows], heights[rows]
    limit, names = -np.log10(SIGNIFICANCE / total), table[0].to_pylist()
    passes = heights >= limit
    traces = [
        style.points(
            x[members],
            heights[members],
            style.texts(names[row] for row in np.flatnonzero(members)),
            marker=look,
            hovertemplate=f"%{{hovertext}}<br>{style.MINUS_LOG_P} = %{{y:.1f}}<extra></extra>",
        )
        for members, look in (
            (~passes & (bands % 2 == 0), {"color": "#3d5a73", "size": 5}),
            (~passes & (bands % 2 == 1), {"color": "#9db8cc", "size": 5}),
            (passes, {"color": style.RED, "size": 7, "symbol": "diamond"}),
        )
        if members.any()
    ]
    y_axis = style.axis(style.MINUS_LOG_P, range=[0, 1.08 * float(max(limit, heights.max()))])
    layout = style.layout(x_axis, y_axis, shapes=[style.rule("y", float(limit))], showlegend=False)
    note = f"The dashed line is p = 0.05 divided by the {total:,} tests."
    if rows.size < total:
        note += f" The top {ALWAYS_DRAWN:,} are all drawn; the rest are thinned where they overlap."
    return Drawing(traces, layout, table, note)


def _along_genome(table: pa.Table) -> tuple[Numbers, NDArray[np.intp], Plotly]:
    """Each row's place with the chromosomes end to end, its chromosome's number, and the axis."""
    plain = {"showgrid": False, "zeroline": False}
    if table["position"].null_count == len(table):
        axis = style.axis("In the table's order (no positions were given)", **plain)
        return np.arange(1.0, len(table) + 1), np.zeros(len(table), np.intp), axis
    coded = (
        table["chromosome"].cast(pa.string()).fill_null("?").combine_chunks().dictionary_encode()
    )
    found = coded.dictionary.to_pylist()
    order = sorted(
        range(len(found)), key=lambda code: (found[code] == "?", natural_order(found[code]))
    )
    bands = np.argsort(order)[coded.indices.to_numpy()]
    positions = table["position"].fill_null(0).to_numpy().astype(float)
    starts, ends = np.full(len(found), np.inf), np.zeros(len(found))
    np.minimum.at(starts, bands, positions)
    np.maximum.at(ends, bands, positions)
    if len(found) == 1:
        title = f"Position on chromosome {style.text(found[0], 20)} (Mb)"
        return positions / 1e6, bands, style.axis(title, **plain)
    lengths = ends - starts + max(1, 0.008 * (ends - starts).sum())
    offsets = np.cumsum(lengths) - lengths
    ticks = {
        "tickvals": style.numbers(offsets + (ends - starts) / 2),
        "ticktext": style.texts((found[code].removeprefix("chr") for code in order), 8),
        "range": [-0.01 * lengths.sum(), 1.005 * lengths.sum()],
    }
    axis = style.axis("Chromosome", tickangle=0, **ticks, **plain)
    return positions + (offsets - starts)[bands], bands, axis


def visible(x: Numbers, heights: Numbers) -> NDArray[np.intp]:
    """The highest points, and one of the others in each cell of a grid."""
    if x.size <= ALWAYS_DRAWN + CELLS_ACROSS * CELLS_UP // 2:
        return np.arange(x.size)
    top = np.argpartition(-heights, ALWAYS_DRAWN)[:ALWAYS_DRAWN]
    across = ((x - x.min()) * (CELLS_ACROSS / (np.ptp(x) or 1))).astype(np.intp)
    up = (np.minimum(heights / (heights[top].min() or 1), 1) * CELLS_UP).astype(np.intp)
    cells = np.full((CELLS_ACROSS + 1) * (CELLS_UP + 1), -1)
    cells[across * (CELLS_UP + 1) + up] = np.arange(x.size)
    return np.union1d(top, cells[cells >= 0])


def _qq(job: Finished, chosen: Chosen) -> Drawing:
    table = _tested(job, chosen["test"])
    if not (total := len(table)):
        return Drawing([], style.empty_layout("Nothing could be tested."), table)
    p = table["p"].to_numpy()
    order = np.argsort(p)
    # Even steps on the log scale of the axis keep all of the smallest.
    ranks = np.unique(np.geomspace(1, total, QQ_POINTS).round().astype(int))
    ranks = np.arange(1, total + 1) if total <= QQ_POINTS else ranks
    expected = ranks / (total + 1)
    table = table.take(order[ranks - 1]).select([0, 3]).append_column("expected_p", [expected])
    x, y = style.minus_log(expected), style.minus_log(table["p"].to_numpy())
    trace = style.points(
        x, y, style.texts(table[0].to_pylist()), marker={"color": style.BLUE, "size": 5}
    )
    diagonal = {"type": "line", "x0": 0, "y0": 0, "x1": float(x[0]), "y1": float(x[0])}
    layout = style.layout(
        style.axis(f"{style.MINUS_LOG_P}, expected by chance", rangemode="tozero"),
        style.axis(f"{style.MINUS_LOG_P}, observed", rangemode="tozero"),
        shapes=[diagonal | {"line": {"color": style.MUTED, "width": 1.2, "dash": "dash"}}],
    )
    quantile = NormalDist().inv_cdf
    inflation = (quantile(max(float(np.median(p)), 1e-300) / 2) / quantile(0.25)) ** 2
    note = f"This test's inflation is λ = {inflation:.2f}; near 1 is healthy."
    note += f" Shows {ranks.size:,} of {total:,} tests." if ranks.size < total else ""
    return Drawing([trace], layout, table, note)


MANHATTAN = Figure(
    "manhattan",
    "Manhattan plot",
    "Each point is a test, in order along the genome. The higher it stands, the stronger the "
    "evidence; diamonds above the dashed line are unlikely to be chance.",
    _manhattan,
    ["asset.csv"],
    _options,
    wide=True,
)
QQ = Figure(
    "qq",
    "QQ plot",
    "The p-values against what chance would give. Real findings lift only the right-hand tail off "
    "the dashed line. If the whole curve lifts, suspect a hidden difference between samples.",
    _qq,
    ["asset.csv"],
    _options,
)
