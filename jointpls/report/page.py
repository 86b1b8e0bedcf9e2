"""The results as HTML: a section for the job's page, which the report holds too."""

import json
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from jointpls.io.contents import MANIFEST, REPORT
from jointpls.notices import counted
from jointpls.report import figures, methods, wording
from jointpls.report.finished import Finished
from jointpls.report.headline import headline
from jointpls.report.listings import listings, part_of
from jointpls.report.lists import gene_lists, noun
from jointpls.report.methods.references import cited_in

GENES_ON_A_CARD = 8
# Each part after the selection, with its heading and what it is for.
PARTS = {
    "enrichment": (
        "Enrichment",
        "Whether the genes gather in known pathways or other gene sets.",
    ),
    "genome": ("Across the genome", "Every test at once, and a check that the p-values behave."),
    "studies": (
        "Study by study",
        "Whether an effect is shared, confined to one study, or reversed.",
    ),
    "predictions": ("Predictions", "What the model expects of each new sample."),
    "prepared": ("The prepared data", "What a fit would work on, after matching and preparation."),
    "samples": ("Samples", "How the samples spread along the components, and which stand apart."),
    "links": ("Links between features", "Which features of one side go with which of the other."),
    "checks": (
        "Tests and tuning",
        "The evidence behind the verdict, and how the settings were chosen.",
    ),
}


def section(job: Finished, *, offline: bool = False) -> Markup:
    drawn, tables = figures.available(job), listings(job)

    def contents(part: str) -> dict[str, list[Any]]:
        return {
            "figures": [each for each in figures.PARTS.get(part, []) if each in drawn.values()],
            "tables": [each for each in tables if each.part == part],
        }

    parts = [
        {"name": name, "title": title, "lead": lead, **found}
        for name, (title, lead) in _parts(job).items()
        if any((found := contents(name)).values())
    ]
    paragraph = methods.paragraph(job)
    blocks = gene_lists(job)
    lists = [each for block in blocks for each in block.lists]
    genes = any(noun(job, block) == "gene" for block in job.measured)
    return Markup(
        render(
            "section.html",
            job=job,
            offline=offline,
            headline=headline(job),
            blocks=blocks,
            rated=any(gene.rate is not None for each in lists for gene in each.genes),
            nouns="genes" if genes else "features",
            contents=contents,
            part_of=part_of,
            coverage="" if job.kind == "predict" else _coverage(job),
            sharing=_sharing(job),
            folded=len(job.measured) > wording.FEW_BLOCKS,
            parts=parts,
            methods=paragraph,
            references=cited_in(paragraph),
            downloads=[path for path in job.files if path not in (REPORT, MANIFEST)],
        )
    )


def _parts(job: Finished) -> dict[str, tuple[str, str]]:
    """The blocks open the page of a fit or a check, but follow what a prediction was asked for."""
    if not job.is_multiblock:
        return PARTS
    links = PARTS["links"][0], "Which features go together across the blocks."
    blocks = {"blocks": ("Blocks", _coverage(job))} if job.kind == "predict" else {}
    return PARTS | {"links": links} | blocks


def _coverage(job: Finished) -> str:
    """Who has which blocks, in a sentence."""
    if not job.is_multiblock:
        return ""
    samples = job.summary["samples"]
    complete = sum(
        each["count"] for each in samples["patterns"] if len(each["blocks"]) == len(job.measured)
    )
    every = "every block" + " that was given" * (job.kind == "predict")
    if complete == samples["used"]:
        return f"Each sample has {every}."
    return (
        f"Of the {samples['used']:,} samples, {f'{complete:,}' if complete else 'none'} "
        f"{'have' if complete > 1 else 'has'} {every}. Each is used in the blocks that it has."
    )


def _sharing(job: Finished) -> list[tuple[str, list[str]]]:
    """Each component of a multi-block fit, with the blocks that share it."""
    found = []
    for component in job.components if job.is_multiblock and job.kind == "fit" else []:
        names = [job.block_title(block) for block in job.sharing(component)]
        if len(names) == len(job.measured) > wording.FEW_BLOCKS:
            names = [f"all {len(names)} blocks"]
        found.append((wording.component_title(component), names))
    return found


def notebook_card(job: Finished) -> str:
    """The verdict, the first genes of each list, and the warnings."""
    lists = []
    for block, component in product(job.measured, job.components):
        if job.has(path := f"gene_lists/{block}_{component}.txt") and (genes := job.table(path)[0]):
            title = f"{wording.component_title(component)}, {job.block_title(block)}"
            lists.append((title, len(genes), genes[:GENES_ON_A_CARD].to_pylist()))
    return render(
        "notebook.html",
        job=job,
        headline=headline(job),
        lists=lists,
        coverage=_coverage(job),
        sharing=_sharing(job),
        folded=len(job.measured) > wording.FEW_BLOCKS,
    )


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "percent": wording.percent,
        "counted": counted,
        "thousands": "{:,}".format,
        "readable": partial(json.dumps, indent=2, ensure_ascii=False),
    }
    return templates
