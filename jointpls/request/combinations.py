"""The combinations of a request's fields that cannot work, each with what to do instead."""

from collections.abc import Iterator

from jointpls.request.analyses import KINDS
from jointpls.request.places import BLOCK_FIELDS, BLOCKS
from jointpls.request.spec import (
    ANY_BLOCKS,
    DENSE,
    NEEDS_GROUPS,
    O2PLS_FAMILY,
    TAKES_ALPHA,
    TAKES_GROUPS,
    JobSpec,
    shrinks,
)

# Names that files, summaries or paths have a use for, and endings that they put after a name.
RESERVED = ("outcome", "samples", "gene_sets", "model")
ENDINGS = ("groups", "genes", "window", "prepare", "orthogonal", "outer")


def first_fault(spec: JobSpec) -> str | None:
    checks = {
        "fit": [_blocks, _inputs, _method, _tuning],
        "predict": [_blocks, _prediction],
        "association": [_association, _blocks, _inputs],
    }[spec.kind]
    return next((fault for check in checks for fault in check(spec)), None)


def _foreign_fields(spec: JobSpec) -> list[str]:
    return sorted(spec.model_dump(exclude_defaults=True).keys() - KINDS[spec.kind].flat_fields())


def _blocks(spec: JobSpec) -> Iterator[str]:
    if not spec.blocks:
        if not (spec.x or (spec.y and spec.kind == "predict")):
            yield "x is required: the first matrix. For several with names, give blocks."
        return
    flat = {field.format(name) for field in BLOCK_FIELDS.values() for name in BLOCKS}
    if mixed := sorted(spec.model_dump(exclude_defaults=True).keys() & flat):
        yield f"With blocks, each says all of itself. Move {', '.join(mixed)} into them."
    names = [name.casefold() for name in spec.blocks]
    for name, given in zip(names, spec.blocks, strict=True):
        if names.count(name) > 1:
            yield f'Two blocks are named "{given}", but for letter case. Rename one.'
        stem, _, ending = name.rpartition("_")
        if name in RESERVED or (stem in names and ending in ENDINGS):
            yield f'A block named "{given}" would share its files\' names with others. Rename it.'


def _prediction(spec: JobSpec) -> Iterator[str]:
    if not spec.model:
        yield "A predict job needs model: the id of a fit job."
    if others := _foreign_fields(spec):
        yield f"A predict job takes its settings from the model. Leave out {', '.join(others)}."
    for name, block in (spec.blocks or {}).items():
        if others := sorted(block.model_dump(exclude_defaults=True).keys() - {"data"}):
            yield f"A predict job needs only the data of {name}. Leave out {', '.join(others)}."


def _association(spec: JobSpec) -> Iterator[str]:
    if others := _foreign_fields(spec):
        yield f"An association job has no use for {', '.join(others)}. Leave that out."
    if isinstance(spec.x_groups, list) and len(spec.x_groups) > 1:
        yield "An association job tests one level of groups. Give one map as x_groups."
    if len(spec.outcomes) != 1:
        yield "An association job needs one outcome: a column of samples."


def _inputs(spec: JobSpec) -> Iterator[str]:
    if spec.model:
        yield 'model belongs to a predict job. Add kind: "predict", or leave it out.'
    if spec.sides < 2 and not spec.check_only:
        second = "a second block" if spec.blocks else "y (a second matrix)"
        yield f"Give either {second} or outcome (a column of samples)."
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
    if spec.outcome and not spec.y and shrinks(spec.keep_y):
        yield "An outcome is never shrunk. Leave out keep_y."
    if not spec.y and (spec.y_groups or spec.y_genes or spec.y_prepare):
        yield "y_groups, y_genes and y_prepare describe a second matrix. Give y, or leave them out."
    for name in spec.blocks or BLOCKS:
        block = spec.named_blocks.get(name)
        window = block.window if block else spec.y_window
        for_plots = spec.kind == "association" and window and window.positions and not window.bases
        if window and not (for_plots or (block and (block.groups or block.genes))):
            window_field, groups, genes = (
                spec.spelled(name, each) for each in ("window", "groups", "genes")
            )
            yield f"{window_field} needs regions as {groups} or {genes}. Give them."


def _method(spec: JobSpec) -> Iterator[str]:
    method, grouped, blocks = spec.chosen_method, spec.is_grouped, spec.named_blocks

    def each(option: str, link: str) -> str:
        return f" {link} ".join(spec.spelled(name, option) for name in spec.blocks or BLOCKS)

    if spec.sides > 2 and method not in ANY_BLOCKS:
        yield (
            f"{method} relates two blocks, or one block and an outcome. For more, use block_spls "
            "or block_o2pls."
        )
    if spec.link is not None and not (spec.outcome and spec.sides > 2) and spec.link != 1:
        yield "link weighs two blocks against an outcome. Without both, leave it out."
    if "weights" in spec.model_dump(exclude_defaults=True):
        yield 'weights belongs to an association job. Add kind: "association", or leave it out.'
    if method in O2PLS_FAMILY | ANY_BLOCKS and spec.mode:
        yield f"mode belongs to the PLS family, not to {method}. Leave it out."
    if method not in O2PLS_FAMILY and (
        spec.y_orthogonal or any(own.orthogonal for own in blocks.values())
    ):
        family = "block_o2pls" if method in ANY_BLOCKS else "o2pls, so2pls or go2pls"
        yield f"{method} has no orthogonal components. Use {family}."
    if method in DENSE and any(shrinks(own.keep) for own in blocks.values()):
        yield (
            f"{method} keeps every feature. Leave out {each('keep', 'and')}, or use a sparse "
            "method such as spls or so2pls."
        )
    if method in DENSE and spec.start == "sparse":
        yield f"{method} has one solution, wherever it starts. Leave out start."
    if method in NEEDS_GROUPS and not grouped:
        yield f"{method} selects groups. Give {each('groups', 'or')}."
    if method not in TAKES_GROUPS and grouped:
        yield (
            f"{method} does not select groups. Use gpls, sgpls or go2pls; or, to name the "
            f"features' genes in the gene lists, give the map as {each('genes', 'or')}."
        )
    if method == "joint_sgpls" and not spec.study:
        yield "joint_sgpls compares studies. Give study, a column of samples."
    if spec.alpha and not (method in TAKES_ALPHA and grouped):
        yield "alpha needs a group map and sgpls, joint_sgpls or go2pls."
    if method == "sgpls" and 0 in [spec.alpha, *(spec.listed("alpha") or [])]:
        yield "sgpls needs an alpha above 0. For alpha 0, use gpls."
    for name in spec.blocks or BLOCKS:
        block = blocks.get(name)
        outer, keeps = (
            (len(block.levels[1:]), block.keep_outer) if block else (0, spec.keep_y_outer)
        )
        if keeps and len(keeps) != outer:
            yield (
                f"{spec.spelled(name, 'keep_outer')} needs an entry for each level of "
                f"{spec.spelled(name, 'groups')} after the first, which makes {outer}. Add the "
                "maps, or leave it out to have it tuned."
            )
    counts = {len(keep) for keep in (*spec.keeps, spec.keep_y) if isinstance(keep, list)}
    if len(counts | ({spec.components} if spec.components else set())) > 1:
        yield (
            f"A list in {each('keep', 'or')} needs one entry per component. Make the lengths "
            "agree with components, or give a single number for all."
        )


def _tuning(spec: JobSpec) -> Iterator[str]:
    if not spec.cv and spec.tunable and not spec.check_only:
        yield f"With cv false nothing is tuned. Give {', '.join(spec.tunable)}, or leave out cv."
    for field in spec.candidates:
        if field not in spec.tunable:
            yield (
                f"cv lists candidates for {field}, which the request fixes or which "
                f"{spec.chosen_method} on these inputs does not have. Leave out one of the two."
            )
