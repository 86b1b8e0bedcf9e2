"""The samples that all of a job's files have in common, matched by id."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError
from jointpls_engine.linalg.algebra import Array, Indices, Mask


@dataclass(frozen=True)
class Samples:
    ids: pa.Array  # as the first block spells them
    places: Mapping[str, Indices]  # in each file, by its field in the request, that block first

    @property
    def order(self) -> Indices:
        """The order of the first block's file, in which tables list the samples."""
        return np.argsort(next(iter(self.places.values())))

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
        match, name = match_ids(own_ids, ids), datasets[field].filename
        if match.ambiguous.size:
            raise InputError(
                "ambiguous_ids",
                f"{some(own_ids.take(match.ambiguous))} in {own_name} cannot be told from similar "
                f"ids when matched with {name}: they differ only by letter case, leading zeros "
                "or punctuation. Spell the samples alike in both files.",
            )
        report_rewritten(ledger, match, own_ids, ids, (own_name, name))
        places[field] = match.places
        extra = ids.take(np.setdiff1d(np.arange(len(ids)), match.places))
        extra = extra.filter(match_ids(extra, reported).places == ABSENT)
        ledger.leave_out(None, extra, f"in {name} but not in {own_name}")
        reported = pa.concat_arrays([reported, extra])

    samples = Samples(own_ids, places)
    for field in places:
        reason = f"in {own_name} but not in {datasets[field].filename}"
        samples = samples.without(samples.places[field] == ABSENT, ledger, reason)
    return samples


def unmeasured(values: Array, rows: Indices) -> Mask:
    """Which of the `rows` have no value at all. It usually reads only a few columns."""
    suspects = np.arange(rows.size)
    for start in range(0, values.shape[1], 64):
        cells = values[rows[suspects], start : start + 64]
        suspects = suspects[np.isnan(cells).all(axis=1)]
        if not suspects.size:
            break
    return np.isin(np.arange(rows.size), suspects)
