"""How a model of several blocks was tuned, one setting at a time."""

from dataclasses import replace

from jointpls.report.figures import style
from jointpls.report.figures.checks import CV_COMPONENTS, CV_SPARSITY, curve, kept_axis
from jointpls.report.figures.definition import Chosen, Control, Drawing, Figure, block_option
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title

RESULTS = ["mean", "se", "chosen", "criterion"]


def _settings(job: Finished) -> dict[str, str]:
    titles = {"components": "Components", "link": "Weight between blocks (link)"} | {
        f"{block}_orthogonal": f"Orthogonal components of {job.block_label(block)}"
        for block in job.measured
    }
    return {each: titles[each] for each in job.table("cv_components.csv")["tuned"].to_pylist()}


def _model(job: Finished, chosen: Chosen) -> Drawing:
    along = chosen["column"]
    table = job.table("cv_components.csv", tuned=along).select([along, *RESULTS])
    axis = style.axis(style.text(_settings(job)[along]), tickvals=table[along].to_pylist())
    drawing = curve(table, along, axis)
    meanings = {
        "components": "Where scores are close, fewer components win.",
        "link": "At 0 each block follows only the outcome; at 1, another block counts as much.",
    }
    return replace(drawing, note=f"{drawing.note} {meanings.get(along, _of_one_block(job))}")


def _of_one_block(job: Finished) -> str:
    target = "the outcome" if job.outcomes else "the other blocks' scores"
    return f"The error is in predicting {target} from this block alone."


def _sparsity_options(job: Finished) -> list[Control]:
    table = job.table("cv_sparsity.csv")
    blocks, components, levels = (
        table[name].unique().to_pylist() for name in ("block", "component", "level")
    )
    shown = [each for each in components if each in job.components] or components
    return [
        block_option(job, blocks),
        Control("component", "Show", {each: component_title(each) for each in shown}),
        Control("level", "Level", {str(level): str(level) for level in sorted(levels)}),
    ]


def _sparsity(job: Finished, chosen: Chosen) -> Drawing:
    block, level = chosen["block"], int(chosen["level"])
    table = job.table("cv_sparsity.csv", block=block, component=chosen["component"], level=level)
    table = table.select(["keep", *RESULTS])
    if not len(table):
        return Drawing([], style.empty_layout("Nothing of this block was tuned here."), table)
    noun = "Groups" if job.has(f"{block}_groups.csv") else "Features"
    title = f"{noun} kept" if level == 1 else f"Groups of level {level} kept"
    drawing = curve(table, "keep", kept_axis(title, table["keep"].to_numpy()))
    notes = [drawing.note]
    if (rule := job.settings["cv"]["rule"]) != "stability":
        notes.append(_of_one_block(job))
    if rule == "one_se":
        notes.append("The choice is the shortest list that, fold by fold, is not clearly worse.")
    return replace(drawing, note=" ".join(notes))


MODEL = Figure(
    CV_COMPONENTS.name,
    "Choosing the model",
    "Each setting was varied in turn, and scored on samples held out from the fit. The star is "
    "the choice. A flat curve means that the setting matters little.",
    _model,
    CV_COMPONENTS.needs,
    lambda job: [Control("column", "Setting", _settings(job))],
    suits=lambda job: job.is_multiblock,
)
SPARSITY = replace(
    CV_SPARSITY, draw=_sparsity, options=_sparsity_options, suits=lambda job: job.is_multiblock
)
