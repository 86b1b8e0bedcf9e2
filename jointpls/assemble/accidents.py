"""Accidents in a job's data: found, named and, unless the request fixes the fit, mended."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.assemble.columns import could_be_labels, names_labels
from jointpls.assemble.coverage import check_coverage
from jointpls.assemble.design import MIN_SAMPLES, Design, read_design
from jointpls.assemble.experiment import Paired, with_outcome
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.specimens import Glance, among, failures, subjects_with_copies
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
    lost: dict[str, Mask]  # the samples that failed in each block, if a sample may lack one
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
    paired = _lacking(paired, request, found.lost)
    design = _mended(paired, request, found.kept, found.labels, ledger)
    design = replace(design, sampling=replace(design.sampling, subjects=found.subjects))
    check_coverage(request, design, ledger)

    def values(name: str) -> Array:
        block = loaded.pop(name) if name in loaded else paired.values[name]()
        if request.repair == "all" and (wild := found.wild[name]).size:
            block = np.asarray(block)
            block[wild[1], wild[0]] = np.nan
        if name in found.lost:
            block = np.asarray(block)
            block[found.lost[name]] = np.nan
        # Gathered by feature, so that each stays contiguous.
        return (
            block
            if found.kept.all()
            else np.compress(found.kept, block.T.view(np.ndarray), axis=1).T
        )

    loaders: dict[str, Callable[[], Array]] = {name: partial(values, name) for name in measured}
    return with_outcome(replace(paired, design=design, values=loaders), request.outcome_name)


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


def _lacking(paired: Paired, request: DesignedRequest, lost: Mapping[str, Mask]) -> Paired:
    if not lost:
        return paired
    samples = paired.design.samples.lacking(lost)
    return replace(paired, design=read_design(request, paired.sheet, samples, Ledger()))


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
        self._lost: dict[str, Mask] = {}
        self._glances: dict[str, Array] = {}

    @on_all_cores()
    def run(self) -> Accidents:
        wild = {name: self._wild_cells(name) for name in self._blocks}
        self._wild_in_the_sheet()
        self._numbered_classes()
        self._failed_specimens()
        subjects = self._copies()
        return Accidents(self._kept, self._lost, self._labels, subjects, wild, self._ledger)

    def _wild_cells(self, name: str) -> Indices:
        values, block = self._blocks[name], self._paired.blocks[name]
        features, samples = accidents.wild_cells(values.T)
        if features.size:
            ids = self._design.samples.ids
            found = _as_wild(block.title, values, block.features.ids, ids, (samples, features))
            self._warn("wild_cells", found, TAKEN_AS_MISSING)
        count = np.count_nonzero(self._design.samples.has(name))
        step = -(-values.shape[1] // int(np.clip(GLANCE_CELLS / count, *GLANCE_FEATURES)))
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
        p_values = []
        for seen, view in self._views().values():
            if np.unique(own := codes[seen]).size > 2:
                indicators = 1.0 * (own == np.unique(own)[:, None])
                scores = np.tile(principal_scores(view, LABELS_SCORES), (2, 1, 1))
                sampling = among(self._design.sampling, seen)
                p_values.append(annotate(view, sampling, scores, indicators, own >= 0).p)
        return bool(np.min(p_values, initial=1) < LABELS_LEVEL)

    def _failed_specimens(self) -> None:
        samples, may_lack = self._design.samples, self._request.is_multiblock
        glances = {name: Glance.of(*own) for name, own in self._views().items()}
        titles = {name: self._paired.blocks[name].title for name in glances}
        failed = {name: np.zeros(len(samples), dtype=bool) for name in self._blocks}
        for names, found, what in failures(glances, titles, self._design.sampling, may_lack):
            names = names if may_lack else list(failed)
            if any((found & ~failed[name]).any() for name in names):
                where = f" of {' and '.join(titles[name] for name in names)} only" * may_lack
                self._warn(
                    "failed_specimens",
                    f"{what} in {counted(int(found.sum()), 'sample')}: "
                    f"{some(samples.ids.filter(found))}. Such outliers, as from a failed specimen, "
                    "would pass for a finding.",
                    f'They were left out{where}. To keep them, set repair to "copies".',
                )
            for name in names:
                failed[name] |= found
        if may_lack and self._mends:
            for name in (name for name, own in failed.items() if own.any()):
                self._lost[name] = np.zeros_like(self._kept)
                self._lost[name][self._kept] = failed[name]
            self._paired = _lacking(self._paired, self._request, self._lost)
            self._design = self._redesigned()
        in_all = np.all([own | ~samples.has(name) for name, own in failed.items()], axis=0)
        self._leave_out(np.flatnonzero(in_all), "that seem to be failed specimens")

    def _copies(self) -> Indices:
        """Each sample's subject, with copies as one."""
        design, outcome = self._design, None
        glances = {
            name: Glance.of(seen, view, self._glances[name][self._kept])
            for name, (seen, view) in self._views().items()
        }
        if design.response:
            everyone = np.ones(len(design.samples), dtype=bool)
            outcome = Glance.of(everyone, self._view(design.response.values, everyone))
        subjects = subjects_with_copies(glances, outcome, design.sampling)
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

    def _views(self) -> dict[str, tuple[Mask, View]]:
        """Each block's samples that can be judged, and a view of only those."""
        views, studies = {}, self._design.sampling.studies
        for name, glance in self._glances.items():
            has = self._design.samples.has(name)
            # Centred on their own, one or two samples of a study say nothing.
            if (seen := has & (np.bincount(studies, has) >= MIN_SAMPLES)[studies]).any():
                views[name] = seen, self._view(glance[np.flatnonzero(self._kept)[seen]], seen)
        return views

    def _view(self, values: Array, seen: Mask) -> View:
        sizes = np.unique(self._design.sampling.studies[seen], return_counts=True)[1].tolist()
        blocks = [RawBlock.of(values[run]) for run in runs(sizes)]
        weights = np.ones((1, len(values)))
        return standardise(blocks, self._design.covariates[seen], weights, scale=True)
