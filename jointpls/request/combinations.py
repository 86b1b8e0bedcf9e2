"""The combinations of a request's fields that cannot work, each with what to do instead."""

from collections.abc import Iterator

from jointpls.request.analyses import KINDS
from jointpls.request.places import BLOCKS
from jointpls.request.spec import (
    DENSE,
    NEEDS_GROUPS,
    O2PLS_FAMILY,
    TAKES_ALPHA,
    TAKES_GROUPS,
    TUNED,
    JobSpec,
    shrinks,
)


def first_fault(spec: JobSpec) -> str | None:
    checks = {
        "fit": [_inputs, _method, _tuning],
        "predict": [_prediction],
        "association": [_association, _inputs],
    }[spec.kind]
    return next((fault for check in checks for fault in check(spec)), None)


def _foreign_fields(spec: JobSpec) -> list[str]:
    return sorted(spec.model_dump(exclude_defaults=True).keys() - KINDS[spec.kind].flat_fields())


def _prediction(spec: JobSpec) -> Iterator[str]:
    if not spec.model:
        yield "A predict job needs model: the id of a fit job."
    if others := _foreign_fields(spec):
        yield f"A predict job takes its settings from the model. Leave out {', '.join(others)}."


def _association(spec: JobSpec) -> Iterator[str]:
    if others := _foreign_fields(spec):
        yield f"An association job has no use for {', '.join(others)}. Leave that out."
    if len(spec.levels("x")) > 1:
        yield "An association job tests one level of groups. Give one map as x_groups."
    if len(spec.outcomes) != 1:
        yield "An association job needs one outcome: a column of samples."


def _inputs(spec: JobSpec) -> Iterator[str]:
    if spec.model:
        yield 'model belongs to a predict job. Add kind: "predict", or leave it out.'
    if bool(spec.y) == bool(spec.outcome) and (spec.y or not spec.check_only):
        yield "Give either y (a second matrix) or outcome (a column of samples)."
    columns = [*spec.outcomes, *spec.covariates, *filter(None, [spec.study, spec.subject])]
    if columns and not spec.samples:
        yield "outcome, study, subject and covariates name columns of a sheet. Give samples."
    for column in columns:
        if columns.count(column) > 1:
            yield (
                f'Column "{column}" is named twice among outcome, study, subject and covariates. '
                "Give it one role."
            )
    if spec.set_sizes[0] > spec.set_sizes[1]:
        yield "set_sizes gives the least size first, and then the most. Turn them round."
    if spec.outcome and shrinks(spec.keep_y):
        yield "An outcome is never shrunk. Leave out keep_y."
    if not spec.y and (spec.y_groups or spec.y_genes or spec.y_prepare):
        yield "y_groups, y_genes and y_prepare describe a second matrix. Give y, or leave them out."
    for block in BLOCKS:
        window = getattr(spec, f"{block}_window")
        for_plots = spec.kind == "association" and window and window.positions and not window.bases
        maps = {f"{block}_groups", f"{block}_genes"} & spec.datasets().keys()
        if window and not (maps or for_plots):
            yield f"{block}_window needs regions as {block}_groups or {block}_genes. Give them."


def _method(spec: JobSpec) -> Iterator[str]:
    method, grouped = spec.chosen_method, bool(spec.x_groups or spec.y_groups)
    if "weights" in spec.model_dump(exclude_defaults=True):
        yield 'weights belongs to an association job. Add kind: "association", or leave it out.'
    if method in O2PLS_FAMILY and spec.mode:
        yield f"mode belongs to the PLS family, not to {method}. Leave it out."
    if method not in O2PLS_FAMILY and (spec.x_orthogonal or spec.y_orthogonal):
        yield f"{method} has no orthogonal components. Use o2pls, so2pls or go2pls."
    if method in DENSE and (shrinks(spec.keep_x) or shrinks(spec.keep_y)):
        yield (
            f"{method} keeps every feature. Leave out keep_x and keep_y, or use a sparse method "
            "such as spls or so2pls."
        )
    if method in DENSE and spec.start == "sparse":
        yield f"{method} has one solution, wherever it starts. Leave out start."
    if method in NEEDS_GROUPS and not grouped:
        yield f"{method} selects groups. Give x_groups or y_groups."
    if method not in TAKES_GROUPS and grouped:
        yield (
            f"{method} does not select groups. Use gpls, sgpls or go2pls; or, to name the "
            "features' genes in the gene lists, give the map as x_genes or y_genes."
        )
    if method == "joint_sgpls" and not spec.study:
        yield "joint_sgpls compares studies. Give study, a column of samples."
    if spec.alpha and not (method in TAKES_ALPHA and grouped):
        yield "alpha needs a group map and sgpls, joint_sgpls or go2pls."
    if method == "sgpls" and 0 in [spec.alpha, *(spec.listed("alpha") or [])]:
        yield "sgpls needs an alpha above 0. For alpha 0, use gpls."
    for block in BLOCKS:
        outer, keeps = len(spec.levels(block)[1:]), getattr(spec, f"keep_{block}_outer")
        if keeps and len(keeps) != outer:
            yield (
                f"keep_{block}_outer needs an entry for each level of {block}_groups after the "
                f"first, which makes {outer}. Add the maps, or leave it out to have it tuned."
            )
    counts = {len(keep) for keep in spec.keeps if isinstance(keep, list)}
    if len(counts | ({spec.components} if spec.components else set())) > 1:
        yield (
            "A list in keep_x or keep_y needs one entry per component. Make the lengths agree "
            "with components, or give a single number for all."
        )


def _tuning(spec: JobSpec) -> Iterator[str]:
    if not spec.cv and spec.tunable and not spec.check_only:
        yield f"With cv false nothing is tuned. Give {', '.join(spec.tunable)}, or leave out cv."
    for field in TUNED:
        if spec.listed(field) and field not in spec.tunable:
            yield (
                f"cv lists candidates for {field}, which the request fixes or which "
                f"{spec.chosen_method} on these inputs does not have. Leave out one of the two."
            )
