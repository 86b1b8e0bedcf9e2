"""Accidents in a job's data: found, named and, unless the request fixes the fit, mended."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.assemble.columns import could_be_labels, names_labels
from jointpls.assemble.design import Design, read_design
from jointpls.assemble.experiment import Paired, with_outcome
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import counted, quoted
from jointpls.request.analyses import DesignedRequest, FitRequest
from jointpls.runner import Runner
from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.principal import principal_scores
from jointpls_engine.data.views import View, runs, standardise
from jointpls_engine.errors import LARGEST_VALUE
from jointpls_engine.inference.scores import annotate
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.quality import accidents

# Whole samples are judged by a spread of features: so many cells, within these numbers of features.
GLANCE_CELLS, GLANCE_FEATURES = 400_000, (100, 1000)
# Under any other name, so few numbers are labels if so many scores follow them beyond a slope.
MOST_UNNAMED_LABELS, LABELS_LEVEL, LABELS_SCORES = 24, 1e-4, 10
TAKEN_AS_MISSING = "Each was taken as missing."
ADJUSTED = "Each group was adjusted for on its own."
UNMENDED = 'This fit is to the data as they are. To have that mended, set repair to "all".'


class Accidents(NamedTuple):
    kept: Mask  # of the samples
    labels: Mask  # the covariates whose numbers label classes
    subjects: Indices  # of the samples kept, with copies as one
    wild: dict[str, Indices]  # (2, n): the features and samples of each block's wild cells
    ledger: Ledger


def check_for_accidents(
    paired: Paired, request: FitRequest, ledger: Ledger, runner: Runner
) -> Paired:
    """`paired`, without what `request` lets be mended. Each accident is a warning in `ledger`."""
    loaded: dict[str, Array] = {}
    measured = [name for name, block in paired.blocks.items() if not block.is_outcome]

    def search() -> Accidents:
        loaded.update({name: paired.values[name]() for name in measured})
        return _AccidentSearch(paired, request, loaded).run()

    found = runner.once("accidents", search)
    ledger.extend(found.ledger)
    design = _mended(paired, request, found.kept, found.labels, ledger)
    design = replace(design, sampling=replace(design.sampling, subjects=found.subjects))

    def values(name: str) -> Array:
        block = loaded.pop(name) if name in loaded else paired.values[name]()
        if request.repair == "all" and (wild := found.wild[name]).size:
            block = np.asarray(block)
            block[wild[1], wild[0]] = np.nan
        # Gathered by feature, so that each stays contiguous.
        return (
            block
            if found.kept.all()
            else np.compress(found.kept, block.T.view(np.ndarray), axis=1).T
        )

    loaders: dict[str, Callable[[], Array]] = {name: partial(values, name) for name in measured}
    return with_outcome(replace(paired, design=design, values=loaders))


def mend_new_samples(
    values: Array, features: pa.Array, samples: pa.Array, title: str, ledger: Ledger, *, mends: bool
) -> None:
    """Name the wild cells of a prediction's `values` (N, p). If the fit `mends`, empty them."""
    columns, rows = accidents.wild_cells(values.T)
    if rows.size:
        found = _as_wild(title, values, features, samples, (rows, columns))
        remedy = TAKEN_AS_MISSING if mends else "As in the fit, they were used. Empty those cells."
        ledger.warn("wild_cells", f"{found} {remedy}")
        if mends:
            values[rows, columns] = np.nan


def _as_wild(
    title: str, values: Array, features: pa.Array, samples: pa.Array, cells: tuple[Indices, Indices]
) -> str:
    row, column = cells[0][0], cells[1][0]
    return (
        f"{title} has {counted(cells[0].size, 'cell')} far outside all other values of the "
        f"feature, such as {values[row, column]:g} for {quoted(features[column].as_py())} in "
        f"sample {quoted(samples[row].as_py())}: a code for a missing value, or a slip."
    )


def with_named_labels(paired: Paired, request: DesignedRequest, ledger: Ledger) -> Design:
    """The design with numbered batches as classes, for a job that never holds a whole block."""
    numbered = dict(_numbered_covariates(paired))
    labels = [each in numbered and names_labels(each) for each in paired.design.covariate_classes]
    for column in filter(names_labels, numbered):
        ledger.warn(
            "numbered_classes", f"{_as_labels(paired, column, numbered[column])} {ADJUSTED}"
        )
    kept = np.ones(len(paired.design.samples), dtype=bool)
    return _mended(paired, request, kept, np.array(labels, dtype=bool), Ledger())


def _numbered_covariates(paired: Paired) -> Iterator[tuple[str, Indices]]:
    """Those whose numbers could be labels, each with its samples' classes."""
    for column, classes in paired.design.covariate_classes.items():
        assert paired.sheet
        numbers, codes = paired.sheet.as_found(column, paired.design.samples.places["samples"])
        if not classes and could_be_labels(numbers):
            yield column, codes


def _as_labels(paired: Paired, column: str, codes: Indices) -> str:
    assert paired.sheet
    return (
        f"The numbers in {paired.sheet.filename}, column {quoted(column)} seem to label "
        f"{codes.max() + 1:,} groups, whose effects no slope would remove."
    )


def _mended(
    paired: Paired, request: DesignedRequest, kept: Mask, labels: Mask, ledger: Ledger
) -> Design:
    design = paired.design
    if kept.all() and not labels.any():
        return design
    columns = [name for name, own in zip(design.covariate_classes, labels, strict=True) if own]
    samples = design.samples.take(np.flatnonzero(kept))
    return read_design(request, paired.sheet, samples, ledger, columns)


class _AccidentSearch:
    """Each accident is looked for in what the ones before leave, since it could hide there."""

    def __init__(self, paired: Paired, request: FitRequest, blocks: Mapping[str, Array]) -> None:
        self._paired, self._request, self._blocks = paired, request, blocks
        self._design, self._ledger = paired.design, Ledger()
        self._kept = np.ones(len(paired.design.samples), dtype=bool)
        self._labels = np.zeros(len(paired.design.covariate_classes), dtype=bool)
        self._mends = request.repair == "all"
        self._glances: dict[str, Array] = {}

    @on_all_cores()
    def run(self) -> Accidents:
        wild = {name: self._wild_cells(name) for name in self._blocks}
        self._wild_in_the_sheet()
        self._numbered_classes()
        self._failed_specimens()
        subjects = self._copies()
        return Accidents(self._kept, self._labels, subjects, wild, self._ledger)

    def _wild_cells(self, name: str) -> Indices:
        values, block = self._blocks[name], self._paired.blocks[name]
        features, samples = accidents.wild_cells(values.T)
        if features.size:
            ids = self._design.samples.ids
            found = _as_wild(block.title, values, block.features.ids, ids, (samples, features))
            self._warn("wild_cells", found, TAKEN_AS_MISSING)
        step = -(-values.shape[1] // int(np.clip(GLANCE_CELLS / len(values), *GLANCE_FEATURES)))
        glance = self._glances[name] = np.array(values[:, ::step], order="F")
        glance[samples[features % step == 0], features[features % step == 0] // step] = np.nan
        glance[np.abs(glance) > LARGEST_VALUE] = np.nan  # The fit refuses them, in its own words.
        return np.array([features, samples])

    def _wild_in_the_sheet(self) -> None:
        response, sheet = self._design.response, self._paired.sheet
        columns = {**(response.columns if response else {}), **self._design.covariate_classes}
        for column in (name for name, classes in columns.items() if not classes):
            assert sheet
            samples = self._design.samples
            numbers = sheet.numbers(column, samples.places["samples"])
            if (wild := accidents.wild_cells(numbers[None])[1]).size:
                self._warn(
                    "wild_cells",
                    f"{sheet.filename}, column {quoted(column)} has {numbers[wild[0]]:g} for "
                    f"{some(samples.ids.take(wild))}, far outside all its other values: a code "
                    "for a missing value, or a slip.",
                    "It was taken as missing.",
                )
                self._leave_out(wild, f"with a wild {quoted(column)} in {sheet.filename}")

    def _numbered_classes(self) -> None:
        columns = list(self._design.covariate_classes)
        for column, codes in _numbered_covariates(replace(self._paired, design=self._design)):
            if names_labels(column) or self._matter_beyond_a_slope(codes):
                self._warn("numbered_classes", _as_labels(self._paired, column, codes), ADJUSTED)
                self._labels[columns.index(column)] = self._mends
                self._design = self._redesigned()

    def _matter_beyond_a_slope(self, codes: Indices) -> bool:
        if codes.max() >= MOST_UNNAMED_LABELS:
            return False
        indicators, p_values = 1.0 * (codes == np.arange(codes.max() + 1)[:, None]), []
        for view in self._views().values():
            scores = np.tile(principal_scores(view, LABELS_SCORES), (2, 1, 1))
            p_values.append(annotate(view, self._design.sampling, scores, indicators, codes >= 0).p)
        return bool(np.min(p_values) < LABELS_LEVEL)

    def _failed_specimens(self) -> None:
        classes, ids = self._design.sampling.classes, self._design.samples.ids
        blocks = {name: _varying(view) for name, view in self._views().items()}
        failed = np.zeros(len(ids), dtype=bool)

        def note(found: Mask, what: str) -> None:
            # What most of a class has is that class's biology.
            found = found & (np.bincount(classes, found) <= np.bincount(classes) / 2)[classes]
            if (found & ~failed).any():
                self._warn(
                    "failed_specimens",
                    f"{what} in {counted(int(found.sum()), 'sample')}: {some(ids.filter(found))}. "
                    "Such outliers, as from a failed specimen, would pass for a finding.",
                    'They were left out. To keep them, set repair to "copies".',
                )
            failed[found] = True

        by_title = [(self._paired.blocks[name].title, own) for name, own in blocks.items()]
        if len(blocks) > 1 and max(map(len, blocks.values())) < accidents.FEWEST_FEATURES:
            by_title = [("both blocks", np.vstack(list(blocks.values())))]
        for title, features in by_title:
            sides = accidents.failed_specimens(features)
            for word, side in (("low", -1), ("high", 1)):
                note(sides == side, f"Nearly every feature of {title} is unusually {word}")
        if (
            len(blocks) > 1
            and all(map(len, blocks.values()))
            and max(map(len, blocks.values())) >= accidents.FEWEST_FEATURES
        ):
            in_all = np.all([accidents.strays(own) for own in blocks.values()], axis=0)
            note(in_all, "Both blocks are far from their usual values")
        self._leave_out(np.flatnonzero(failed), "that seem to be failed specimens")

    def _copies(self) -> Indices:
        """Each sample's subject, with copies as one."""
        design, subjects = self._design, self._design.sampling.subjects
        sides = [
            np.where(
                np.isnan(self._glances[name][self._kept].T[view.squares[0] > 0]),
                np.nan,
                _varying(view),
            )
            for name, view in self._views().items()
        ]
        if design.response:
            searches = [(sides[0], _varying(self._view(design.response.values)))]
        else:
            searches = [(sides[0], sides[-1]), (sides[-1], sides[0])]
            if max(map(len, sides)) < accidents.TELLING_FEATURES:
                searches.append((np.vstack(sides), min(sides, key=len)))
        for features, other_side in searches:
            subjects = accidents.joined(
                subjects, accidents.copies(features, other_side, design.sampling)
            )
        if subjects.max() == design.sampling.subjects.max():
            return design.sampling.subjects
        merged = (
            np.bincount(subjects)[subjects]
            > np.bincount(design.sampling.subjects)[design.sampling.subjects]
        )
        first = design.samples.ids.filter(subjects == subjects[merged][0])
        is_mended = self._request.repair != "none"
        self._ledger.warn(
            "duplicate_samples",
            f"{counted(int(merged.sum()), 'sample')} are duplicates or near copies of one "
            f"another under different ids, such as {some(first)}. "
            + (
                f"Each set was taken as one subject, which leaves {subjects.max() + 1:,}."
                if is_mended
                else "They were counted as independent, which overstates every test."
            ),
        )
        return subjects if is_mended else design.sampling.subjects

    def _warn(self, code: str, found: str, mended: str) -> None:
        self._ledger.warn(code, f"{found} {mended if self._mends else UNMENDED}")

    def _leave_out(self, places: Indices, reason: str) -> None:
        if places.size and self._mends:
            self._ledger.leave_out(None, self._design.samples.ids.take(places), reason)
            self._kept[np.flatnonzero(self._kept)[places]] = False
            self._design = self._redesigned()

    def _redesigned(self) -> Design:
        return _mended(self._paired, self._request, self._kept, self._labels, Ledger())

    def _views(self) -> dict[str, View]:
        return {name: self._view(glance[self._kept]) for name, glance in self._glances.items()}

    def _view(self, values: Array) -> View:
        sizes = np.bincount(self._design.sampling.studies).tolist()
        blocks = [RawBlock.of(values[run]) for run in runs(sizes)]
        return standardise(blocks, self._design.covariates, np.ones((1, len(values))), scale=True)


def _varying(view: View) -> Array:
    return view.columns()[0][view.squares[0] > 0]
