"""Which side holds the samples, among matrices that need not all share any."""

from collections.abc import Mapping
from itertools import combinations

import pyarrow as pa

from jointpls.assemble.coverage import isolated
from jointpls.assemble.ledger import some
from jointpls.assemble.orientation import (
    PLINK_HEADINGS,
    NoSharedIdError,
    Oriented,
    as_headed,
    as_plink_names,
    by_each_other,
    by_sheet,
    doubt,
    open_ways,
    sides_in_words,
)
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError
from jointpls.request.analyses import BlockRequest
from jointpls.request.datasets import Orientation

Ways = Mapping[str, list[Oriented]]
Reading = dict[str, Orientation]  # of the blocks that are settled


def orient_several(
    blocks: Mapping[str, BlockRequest], sheet: Dataset | None
) -> dict[str, Oriented]:
    """Settle each matrix by the sheet or, without one, so that shared ids link them all."""
    ways = {name: open_ways(block) for name, block in blocks.items()}
    return _by_the_sheet(ways, sheet) if sheet else _without_families(_by_links(ways))


def _by_the_sheet(ways: Ways, sheet: Dataset) -> dict[str, Oriented]:
    settled, strangers = {}, {}
    for name, own in ways.items():
        try:
            settled[name] = by_sheet(own, sheet)
        except NoSharedIdError as error:
            strangers[name] = error
    for name, fault in strangers.items():
        if not settled:  # Then it is the sheet that stands apart.
            raise fault
        raise isolated(
            f"No sample of {name} is in the sample sheet. {sides_in_words(ways[name])} "
            f"{sheet.filename} has {some(sheet.sheet['sample'].chunk(0))}."
        )
    return settled


def _by_links(ways: Ways) -> dict[str, Oriented]:
    """Each evident pair is tried as a start: two tables of genes may share more than samples."""
    readings: list[Reading] = []
    faults: list[InputError] = []
    for first, second in combinations(ways, 2):
        try:
            x, y = by_each_other(ways[first], ways[second])
        except InputError as error:
            faults.append(error)
            continue
        start = {first: x.samples_in, second: y.samples_in}
        if not any(start.items() <= each.items() for each in readings):
            readings.append(_grown(ways, start)[0])
    if not readings:
        raise _unlinked(ways, {}, faults)
    if not (complete := [each for each in readings if len(each) == len(ways)]):
        raise _unlinked(ways, *_grown(ways, max(readings, key=len)))
    if len(complete) > 1:
        headed = {name: as_headed(own) for name, own in ways.items()}
        if any(len(headed[name]) < len(ways[name]) for name in ways):
            return _by_links(headed)
        name = next(name for name in ways if complete[0][name] != complete[1][name])
        raise doubt(ways[name], "The matrices have ids in common on more than one side.")
    return {name: _read(own, complete[0][name])[0] for name, own in ways.items()}


def _grown(ways: Ways, start: Reading) -> tuple[Reading, list[InputError]]:
    """With every block that links to those settled; and why each other did not."""
    reading, queue = dict(start), list(start)
    faults: list[tuple[str, InputError]] = []
    while queue:
        name = queue.pop(0)
        for other in [each for each in ways if each not in reading]:
            try:
                _, way = by_each_other(_read(ways[name], reading[name]), ways[other])
            except InputError as error:
                faults.append((other, error))
            else:
                reading[other] = way.samples_in
                queue.append(other)
    return reading, [fault for name, fault in faults if name not in reading]


def _read(ways: list[Oriented], side: Orientation | None) -> list[Oriented]:
    return [way for way in ways if side in (None, way.samples_in)]


def _unlinked(ways: Ways, reading: Reading, faults: list[InputError]) -> InputError:
    if telling := [fault for fault in faults if not isinstance(fault, NoSharedIdError)]:
        return telling[0]
    apart = [name for name in ways if name not in reading]
    finding = "No two blocks have a sample in common."
    if reading:
        finding = f"No sample of {' or '.join(apart)} is in {' or '.join(reading)}."
    shown = [*apart[:2], *list(reading)[:1]]
    sides = (sides_in_words(_read(ways[name], reading.get(name))) for name in shown)
    return isolated(" ".join([finding, *sides]))


def _without_families(matrices: dict[str, Oriented]) -> dict[str, Oriented]:
    """With PLINK's FID_IID spelled as the other blocks spell those samples."""
    plink = [name for name, own in matrices.items() if own.stored.corner in PLINK_HEADINGS]
    for name in plink:
        # The others first, since two such files agree with each other as they are.
        for ignored in (plink, [name]):
            if ids := [own.sample_ids for each, own in matrices.items() if each not in ignored]:
                matrices[name] = as_plink_names(matrices[name], pa.concat_arrays(ids).unique())
    return matrices
