"""The samples that all of a job's files have in common, matched by id."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Input
from jointpls.notices import InputError
from jointpls_engine.linalg.algebra import Array, Indices, Mask


@dataclass(frozen=True)
class Samples:
    ids: pa.Array  # as x spells them
    places: Mapping[str, Indices]  # in each file, by its field in the request

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, chosen: Indices) -> Self:
        places = {field: places[chosen] for field, places in self.places.items()}
        return type(self)(self.ids.take(chosen), places)

    def without(self, unwanted: Mask, ledger: Ledger, reason: str) -> Self:
        ledger.leave_out("sample", self.ids.filter(unwanted), reason)
        return self.take(np.flatnonzero(~unwanted))


def pair_samples(
    ids_by_field: Mapping[str, pa.Array], inputs: Mapping[str, Input], ledger: Ledger
) -> Samples:
    """The samples of x that every other file has too, in x's order."""
    x_ids, x_name = ids_by_field["x"], inputs["x"].filename
    places = {"x": np.arange(len(x_ids))}
    reported = pa.array([], pa.string())
    for field, ids in ids_by_field.items():
        if field == "x":
            continue
        match, name = match_ids(x_ids, ids), inputs[field].filename
        if match.ambiguous.size:
            raise InputError(
                "ambiguous_ids",
                f"{some(x_ids.take(match.ambiguous))} in {x_name} cannot be told from similar ids "
                f"when matched with {name}: they differ only by letter case, leading zeros or "
                "punctuation. Spell the samples alike in both files.",
            )
        report_rewritten(ledger, match, x_ids, ids, (x_name, name))
        places[field] = match.places
        extra = ids.take(np.setdiff1d(np.arange(len(ids)), match.places))
        extra = extra.filter(match_ids(extra, reported).places == ABSENT)
        ledger.leave_out("sample", extra, f"in {name} but not in {x_name}")
        reported = pa.concat_arrays([reported, extra])

    samples = Samples(x_ids, places)
    for field in places:
        reason = f"in {x_name} but not in {inputs[field].filename}"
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
