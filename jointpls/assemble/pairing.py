"""The samples of a job's files, matched by id: those that all have, or that any has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError
from jointpls_engine.linalg.algebra import Array, Indices, Mask


@dataclass(frozen=True)
class Samples:
    ids: pa.Array  # as the first block that has each spells it
    # In each block's file, or ABSENT; and last, as "samples", in the sheet.
    places: Mapping[str, Indices]

    @property
    def order(self) -> Indices:
        """That of tables: as in the first block's file, and then the newcomers of each next."""
        places = np.array(list(self.places.values()))
        first = np.argmax(places != ABSENT, axis=0)
        return np.lexsort((places[first, np.arange(len(self))], first))

    @property
    def patterns(self) -> Indices:
        """A number for each sample, from 0, which those with the same blocks share."""
        present = [self.has(name) for name in self.places]
        return np.unique(present, axis=1, return_inverse=True)[1]

    def has(self, name: str) -> Mask:
        """Which samples have a block. All have the outcome, which has no file of its own."""
        return self.places[name] != ABSENT if name in self.places else np.ones(len(self), bool)

    def order_in(self, name: str) -> Indices:
        """`order`, of only the samples that have a block."""
        order = self.order
        return order[self.has(name)[order]]

    def lacking(self, absent: Mapping[str, Mask]) -> Self:
        """With these samples `absent` from these blocks."""
        marked = {name: np.where(own, ABSENT, self.places[name]) for name, own in absent.items()}
        return replace(self, places={**self.places, **marked})

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, chosen: Indices) -> Self:
        places = {field: places[chosen] for field, places in self.places.items()}
        return type(self)(self.ids.take(chosen), places)

    def without(self, unwanted: Mask, ledger: Ledger, reason: str) -> Self:
        ledger.leave_out(None, self.ids.filter(unwanted), reason)
        return self.take(np.flatnonzero(~unwanted))


def pair_samples(
    ids_by_field: Mapping[str, pa.Array], datasets: Mapping[str, Dataset], ledger: Ledger
) -> Samples:
    """The samples of the first file that every other has too, in its order."""
    (first, own_ids), *others = ids_by_field.items()
    own_name, places = datasets[first].filename, {first: np.arange(len(own_ids))}
    reported = pa.array([], pa.string())
    for field, ids in others:
        name = datasets[field].filename
        places[field] = _matched(own_ids, ids, (own_name, name), ledger)
        extra = ids.take(np.setdiff1d(np.arange(len(ids)), places[field]))
        extra = extra.filter(match_ids(extra, reported).places == ABSENT)
        ledger.leave_out(None, extra, f"in {name} but not in {own_name}")
        reported = pa.concat_arrays([reported, extra])

    samples = Samples(own_ids, places)
    for field in places:
        reason = f"in {own_name} but not in {datasets[field].filename}"
        samples = samples.without(samples.places[field] == ABSENT, ledger, reason)
    return samples


def unite_samples(
    ids_by_block: Mapping[str, pa.Array],
    empty: Mapping[str, Mask],
    datasets: Mapping[str, Dataset],
    sheet_ids: pa.Array | None,
    ledger: Ledger,
) -> Samples:
    """The samples that any block has, and the sheet if there is one, in their `order`.

    `empty` marks the rows of each block's file that hold no value, and so do not count.
    """
    files = {field: each.filename for field, each in datasets.items()}
    if sheet_ids is None:
        samples = _in_any_block(ids_by_block, files, ledger)
    else:
        samples = _in_the_sheet(ids_by_block, sheet_ids, files, ledger)
    samples = samples.lacking(
        {name: samples.has(name) & own[samples.places[name]] for name, own in empty.items()}
    )
    has_any = np.any([samples.has(name) for name in ids_by_block], axis=0)
    samples = samples.without(~has_any, ledger, "with no value in any block")
    spellings = [
        ids.take(pa.array(samples.places[name], mask=~samples.has(name)))
        for name, ids in ids_by_block.items()
    ]
    samples = replace(samples, ids=pc.coalesce(*spellings))
    for name, own in zip(ids_by_block, spellings, strict=True):
        # One spelling must not stand for two samples, as "a1" could where another file has "A1".
        found = pc.index_in(own, samples.ids).fill_null(ABSENT).to_numpy()
        if (clashes := (found != ABSENT) & (found != np.arange(len(samples)))).any():
            raise _ambiguous(own.filter(clashes), files[name], "the other files")
    return samples.take(samples.order)


def _in_any_block(
    ids_by_block: Mapping[str, pa.Array], files: Mapping[str, str], ledger: Ledger
) -> Samples:
    known = pa.array([], pa.string())
    places: dict[str, Indices] = {}
    for name, ids in ids_by_block.items():
        earlier = " or ".join(dict.fromkeys(files[each] for each in places))
        found = _matched(known, ids, (earlier, files[name]), ledger)
        new = np.setdiff1d(np.arange(len(ids)), found)
        places = {each: np.append(own, np.full(new.size, ABSENT)) for each, own in places.items()}
        places[name], known = np.append(found, new), pa.concat_arrays([known, ids.take(new)])
    return Samples(known, places)


def _in_the_sheet(
    ids_by_block: Mapping[str, pa.Array],
    sheet_ids: pa.Array,
    files: Mapping[str, str],
    ledger: Ledger,
) -> Samples:
    """Each block is matched with the sheet, which alone tells all the samples apart."""
    places, reported = {}, pa.array([], pa.string())
    for name, ids in ids_by_block.items():
        rows = _matched(ids, sheet_ids, (files[name], files["samples"]), ledger)
        places[name] = np.full(len(sheet_ids), ABSENT)
        places[name][rows[rows != ABSENT]] = np.flatnonzero(rows != ABSENT)
        extra = ids.filter(rows == ABSENT)
        extra = extra.filter(match_ids(extra, reported).places == ABSENT)
        ledger.leave_out(None, extra, f"in {files[name]} but not in {files['samples']}")
        reported = pa.concat_arrays([reported, extra])
    in_none = np.all([own == ABSENT for own in places.values()], axis=0)
    samples = Samples(sheet_ids, places | {"samples": np.arange(len(sheet_ids))})
    return samples.without(in_none, ledger, f"in {files['samples']} but in no block")


def _matched(ids: pa.Array, others: pa.Array, files: tuple[str, str], ledger: Ledger) -> Indices:
    match = match_ids(ids, others)
    if match.ambiguous.size:
        raise _ambiguous(ids.take(match.ambiguous), *files)
    report_rewritten(ledger, match, ids, others, files)
    return match.places


def _ambiguous(ids: pa.Array, own_file: str, other_file: str) -> InputError:
    return InputError(
        "ambiguous_ids",
        f"{some(ids)} in {own_file} cannot be told from similar ids when matched with "
        f"{other_file}: they differ only by letter case, leading zeros or punctuation. Spell the "
        "samples alike in both files.",
    )


def unmeasured(values: Array, rows: Indices) -> Mask:
    """Which of the `rows` have no value at all. It usually reads only a few columns."""
    suspects = np.arange(rows.size)
    for start in range(0, values.shape[1], 64):
        cells = values[rows[suspects], start : start + 64]
        suspects = suspects[np.isnan(cells).all(axis=1)]
        if not suspects.size:
            break
    return np.isin(np.arange(rows.size), suspects)
