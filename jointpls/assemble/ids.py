"""Matching ids between files, also where R or Excel has rewritten one side."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ledger import Ledger
from jointpls.notices import counted, quoted
from jointpls_engine.linalg.algebra import Indices

ABSENT = -1


class Match(NamedTuple):
    places: Indices  # of each id among the others, or ABSENT
    rewritten: Indices  # the ids that were found under another spelling
    ambiguous: Indices  # the ids that were not found because several spellings would fit

    @property
    def found(self) -> int:
        return int(np.count_nonzero(self.places != ABSENT))


def match_ids(ids: pa.Array, others: pa.Array) -> Match:
    """Find unique `ids` among unique `others`.

    Equal ids match. The rest match if they differ only by case, leading zeros, or R's rewriting of
    names (dots for punctuation, an X before a digit), and no other id could be meant.
    """
    places = np.arange(len(ids)) if ids.equals(others) else _places(ids, others)
    unmatched = np.flatnonzero(places == ABSENT)
    is_free = np.ones(len(others), dtype=bool)
    is_free[places[places != ABSENT]] = False
    free = np.flatnonzero(is_free)
    if not unmatched.size or not free.size:
        return Match(places, unmatched[:0], unmatched[:0])

    ours, theirs = _folded(ids.take(unmatched)), _folded(others.take(free))
    our_keys, their_keys = _dotted(ours), _dotted(theirs)
    hits = _places(our_keys, their_keys)
    near = np.flatnonzero(hits != ABSENT)
    keys, hits = our_keys.take(near), hits[near]
    # "CD4+" and "CD4-" both become "cd4.", but neither is a rewriting of the other.
    ours, theirs = ours.take(near), theirs.take(hits)
    plausible = pc.or_(pc.equal(ours, theirs), pc.or_(pc.equal(ours, keys), pc.equal(theirs, keys)))
    plausible = plausible.to_numpy(zero_copy_only=False)
    rivals = np.bincount(_places(their_keys, keys) + 1, minlength=len(keys) + 1)[1:]
    first = _places(keys, keys)
    sole = (np.bincount(first)[first] == 1) & (rivals[first] == 1)

    rewritten = unmatched[near[sole & plausible]]
    places[rewritten] = free[hits[sole & plausible]]
    return Match(places, rewritten, unmatched[near[~sole]])


def report_rewritten(
    ledger: Ledger, match: Match, ids: pa.Array, others: pa.Array, files: tuple[str, str]
) -> None:
    if match.rewritten.size:
        first = match.rewritten[0]
        other = others[match.places[first]].as_py()
        ledger.warn(
            "ids_rewritten",
            f"{counted(match.rewritten.size, 'id')} matched only after allowing for letter case, "
            f"leading zeros or the way R rewrites names: {quoted(ids[first].as_py())} in "
            f"{files[0]} was taken for {quoted(other)} in {files[1]}.",
        )


def _places(ids: pa.Array, others: pa.Array) -> Indices:
    return pc.index_in(ids, others).fill_null(ABSENT).to_numpy().astype(np.intp)


def _folded(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^x?0*(\d)", r"\1")


def _dotted(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, r"[^\pL\pN_]", ".")
