"""Every figure. One definition serves the API, the job's page and the report."""

from collections.abc import Mapping
from typing import Any

from jointpls.notices import examples, quoted
from jointpls.report import tables
from jointpls.report.figures import (
    checks,
    enrichment,
    findings,
    genome,
    links,
    predictions,
    samples,
    selection,
    studies,
)
from jointpls.report.figures.blocks import network, overview, pairs, signature, tuning
from jointpls.report.figures.definition import Chosen, Drawing, Figure
from jointpls.report.figures.style import ALERT
from jointpls.report.finished import Finished
from jointpls.report.queries import BadParameter

# By the part of the page that shows them. Two of one name never suit the same job.
PARTS: dict[str, list[Figure]] = {
    "blocks": [overview.EXPLAINED, overview.PERFORMANCE, overview.PATTERNS],
    "genes": [findings.GENE_TESTS, selection.GROUPS, selection.LOADINGS, selection.RATES],
    "enrichment": [enrichment.ENRICHMENT, enrichment.SET_RANKS],
    "genome": [genome.MANHATTAN, genome.QQ],
    "studies": [studies.EFFECTS],
    "predictions": [predictions.PREDICTIONS],
    "samples": [
        samples.SCORES,
        findings.ANNOTATIONS,
        samples.T_AGAINST_U,
        samples.OUTLIERS,
        pairs.PAIRS,
        signature.SIGNATURE,
    ],
    "links": [network.NETWORK, links.HEAT_MAP, links.CIRCLE, links.VARIANCE],
    "checks": [
        checks.PERMUTATION,
        checks.CV_COMPONENTS,
        tuning.MODEL,
        checks.CV_SPARSITY,
        tuning.SPARSITY,
    ],
}
# These hold whether or not the data support the model.
ALWAYS_TRUE = [
    *PARTS["checks"],
    *PARTS["genome"],
    samples.OUTLIERS,
    overview.PATTERNS,
    overview.PERFORMANCE,
]
UNSUPPORTED = {
    "text": "Not supported by the data: this may be noise",
    "font": {"size": 11, "color": ALERT},
    "x": 0.5,
    "yref": "container",
    "y": 1,
    "yanchor": "top",
    "pad": {"t": 6},
}


def available(job: Finished) -> dict[str, Figure]:
    every = (figure for part in PARTS.values() for figure in part)
    return {each.name: each for each in every if each.applies_to(job)}


def choose(job: Finished, figure: Figure, asked: Mapping[str, str]) -> dict[str, str]:
    """A value for each of the figure's options."""
    options = {option.name: option for option in figure.options(job)}
    for name, value in asked.items():
        if name not in options:
            takes = f"It takes {', '.join(options)}." if options else "It has no options."
            raise BadParameter(name, f"{name} does not apply to {figure.name}. {takes}")
        if value not in options[name].choices:
            known = examples(list(options[name].choices), shown=20)
            raise BadParameter(name, f"{name} cannot be {quoted(value)}. Choose from {known}.")
    chosen: dict[str, str] = {}
    for name, option in options.items():
        taken = chosen[option.unlike] if option.unlike else None
        wanted = [asked[name]] if name in asked else []
        chosen[name] = next(each for each in [*wanted, *option.choices] if each != taken)
    return chosen


def entry(job: Finished, figure: Figure, chosen: Chosen) -> dict[str, Any]:
    options = [
        {
            "name": option.name,
            "label": option.label,
            "value": chosen[option.name],
            "choices": [
                {"value": value, "label": label} for value, label in option.choices.items()
            ],
        }
        for option in figure.options(job)
        if len(option.choices) > 1
    ]
    return {
        "name": figure.name,
        "title": figure.title,
        "reading": figure.reading_for(job),
        "options": options,
    }


def view(job: Finished, figure: Figure, chosen: Chosen) -> dict[str, Any]:
    drawing: Drawing = figure.draw(job, chosen)
    layout = drawing.layout
    # The warning is part of the picture, so that it travels with an export.
    if job.unsupported and figure not in ALWAYS_TRUE:
        margin = layout["margin"] | {"t": layout["margin"]["t"] + 16}
        layout = layout | {"title": UNSUPPORTED, "margin": margin, "height": layout["height"] + 16}
    return entry(job, figure, chosen) | {
        "note": drawing.note,
        "plotly": {"data": drawing.traces, "layout": layout},
        "table": tables.rows(drawing.table),
    }
