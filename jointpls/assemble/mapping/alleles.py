"""Which allele each variant counts, and new genotypes brought into line with a model's."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ids import ABSENT
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import ALLELES_SCHEMA, Dataset
from jointpls.notices import InputError, counted
from jointpls_engine.linalg.algebra import Indices, Mask

COPIES = 2
SIDES = ("counted", "other")
_BASES, _COMPLEMENTS = pa.array(list("ACGT")), pa.array(list("TGCA"))

# Counted and other, each null where a file did not name it.
_Pair = tuple[pa.Array, pa.Array]


class Alignment(NamedTuple):
    """All (features of the model,)."""

    places: Indices  # among the new features, or ABSENT
    flipped: Mask  # the new file counts the other allele
    unaligned: Mask  # its alleles are not the model's


def alleles_for(ids: pa.Array, alleles: pa.Table) -> pa.Table:
    """A row for each of the `ids`, which is null if `alleles` lacks it."""
    return alleles.take(pc.index_in(ids, alleles["id"].combine_chunks())).combine_chunks()


def effect_alleles(ids: pa.Array, source: Dataset, ledger: Ledger) -> dict[str, pa.Array]:
    """The columns that say whose effect a beta is. They are null for what are not genotypes."""
    if (alleles := source.alleles) is None and source.spec.bim:
        ledger.warn(
            "alleles_unknown",
            f"{source.filename} was stored without its alleles, and its .bim has been deleted, so "
            "effect_allele and other_allele are empty. Each effect is that of the .bim's first "
            "allele. Upload the three files again to have them named.",
        )
    effect, other = _pair(ids, ALLELES_SCHEMA.empty_table() if alleles is None else alleles)
    return {"effect_allele": effect, "other_allele": other}


def align(
    ids: pa.Array,
    places: Indices,
    fitted: pa.Table | None,
    source: Dataset,
    new_ids: pa.Array,
    ledger: Ledger,
) -> Alignment:
    """Compare the alleles of a model's `ids`, found at `places` among the `new_ids` of `source`.

    `fitted` are the model's alleles, if it has any.
    """
    new, nowhere = source.alleles, np.zeros(len(ids), np.bool_)
    if fitted is None or new is None:
        if fitted is not None or new is not None or source.spec.bim:
            _warn_of_unknown(source, ledger, of_model=fitted is None)
        return Alignment(places, nowhere, nowhere)

    ours = _pair(ids, fitted)
    places = _with_swapped_names(ids, places, ours, new_ids)
    found = places != ABSENT
    theirs = _pair(new_ids.take(pa.array(places, mask=~found)), new)
    same, flipped = _compare(ours, theirs)
    turned = _compare(ours, (_complement(theirs[0]), _complement(theirs[1])))
    may_be_turned = (turned[0] | turned[1]) & ~(same | flipped) & _are_bases(*ours, *theirs)
    is_palindrome = _is_palindrome(ours) | _is_palindrome(theirs)
    # One letter that differs could as well be a third allele, unless most variants have one.
    is_usual = may_be_turned.sum() > max(1, ((same | flipped) & ~is_palindrome).sum())
    is_turned = may_be_turned & (_are_known(*ours, *theirs) | is_usual)
    same, flipped = same | (is_turned & turned[0]), flipped | (is_turned & turned[1])
    unaligned = found & ~(same | flipped)
    in_doubt = _lone_complements(ours, theirs, flipped)
    if may_be_turned.any():  # A/T and C/G read the same on both strands.
        in_doubt |= found & is_palindrome
    unaligned |= in_doubt
    if found.any() and unaligned[found].all():
        raise InputError(
            "no_common_features",
            f"In {source.filename}, no variant's alleles could be aligned with the model's: "
            f"{some(ids.filter(found))}. Check the strand and the genome build, and give the "
            "genotypes as a .bed, a .pgen or a VCF, which name both alleles.",
        )
    flipped &= found & ~unaligned
    _report(ids, flipped, is_turned, unaligned, source, ledger, doubts_strand=bool(in_doubt.any()))
    return Alignment(places, flipped, unaligned)


def _are_bases(*alleles: pa.Array) -> Mask:
    """Where each is a single base, or is not named."""
    return np.logical_and.reduce([_are_known(_complement(a)) | ~_are_known(a) for a in alleles])


def _is_palindrome(alleles: _Pair) -> Mask:
    return _equal(alleles[0], _complement(alleles[1]))


def _lone_complements(ours: _Pair, theirs: _Pair, flipped: Mask) -> Mask:
    """Where each file names one letter, A for T is a flip or the other strand.

    Few variants are A/T or C/G, so if most letters that differ are complements, it is the strand.
    """
    differ = flipped & ~_are_known(ours[1]) & ~_are_known(theirs[1])
    complements = differ & _equal(ours[0], _complement(theirs[0]))
    return complements & (2 * complements.sum() > differ.sum())


def _compare(ours: _Pair, theirs: _Pair) -> tuple[Mask, Mask]:
    """Where the two count the same allele, and where opposite ones. A variant has two alleles."""
    same, flipped = _agree(ours, theirs), _agree(ours, theirs[::-1])
    # Where each file names one allele, as a .raw does, two different ones are the variant's two.
    differ = ~(same | flipped)
    for side in (0, 1):
        lone = _are_known(ours[side]) & ~_are_known(ours[1 - side])
        flipped |= differ & lone & _are_known(theirs[side]) & ~_are_known(theirs[1 - side])
        same |= differ & lone & _are_known(theirs[1 - side]) & ~_are_known(theirs[side])
    return same, flipped & ~same


def _agree(ours: _Pair, theirs: _Pair) -> Mask:
    """At least one side is known to be equal, and neither to differ."""
    equal = np.array([_equal(*sides) for sides in zip(ours, theirs, strict=True)])
    known = np.array([_are_known(*sides) for sides in zip(ours, theirs, strict=True)])
    return np.logical_or.reduce(equal) & np.logical_and.reduce(equal | ~known)


def _with_swapped_names(ids: pa.Array, places: Indices, ours: _Pair, new_ids: pa.Array) -> Indices:
    """Variants that share an id are named ID_COUNTED_OTHER, so a flip renames them."""
    places, absent = places.copy(), np.flatnonzero(places == ABSENT)
    parts = pc.extract_regex(ids.take(absent), "^(?P<id>.+)_(?P<first>[^_]+)_(?P<second>[^_]+)$")
    stem, first, second = parts.flatten()
    is_own = _equal(first, ours[0].take(absent)) & _equal(second, ours[1].take(absent))
    swapped = pc.index_in(pc.binary_join_element_wise(stem, second, first, "_"), new_ids)
    places[absent[is_own]] = swapped.fill_null(ABSENT).to_numpy()[is_own]
    return places


def _report(
    ids: pa.Array,
    flipped: Mask,
    turned: Mask,
    unaligned: Mask,
    source: Dataset,
    ledger: Ledger,
    *,
    doubts_strand: bool,
) -> None:
    findings = [
        f"{finding} for {counted(int(chosen.sum()), 'variant')}: {some(ids.filter(chosen))}."
        for chosen, finding in (
            (flipped, "counts the other allele"),
            (turned, "has the other strand"),
        )
        if chosen.any()
    ]
    if findings:
        found = f"{source.filename} {' It '.join(findings)}"
        ledger.warn("alleles_aligned", f"{found} They were brought into line with the model's.")
    if unaligned.any():
        doubt = " (or are A/T or C/G, whose strand cannot be told)" * doubts_strand
        ledger.leave_out("x", ids.filter(unaligned), "whose alleles could not be aligned")
        ledger.warn(
            "alleles_unaligned",
            f"In {source.filename}, the alleles of {counted(int(unaligned.sum()), 'variant')} are "
            f"not the model's{doubt}: {some(ids.filter(unaligned))}. Their calls were not used. "
            "Check the strand and the genome build.",
        )


def _warn_of_unknown(source: Dataset, ledger: Ledger, *, of_model: bool) -> None:
    who = "The model's data do" if of_model else f"{source.filename} does"
    remedy = "Fit the model again on" if of_model else "Upload the genotypes as"
    ledger.warn(
        "alleles_unknown",
        f"{who} not say which allele each variant counts, so none could be aligned. If "
        f"{source.filename} counts other alleles than the fit did, these predictions are wrong. "
        f"{remedy} PLINK files or a VCF.",
    )


def _pair(ids: pa.Array, alleles: pa.Table) -> _Pair:
    own = alleles_for(ids, alleles)
    return own["counted"].combine_chunks(), own["other"].combine_chunks()


def _complement(alleles: pa.Array) -> pa.Array:
    """Null for all but single bases."""
    return _COMPLEMENTS.take(pc.index_in(alleles, _BASES))


def _equal(first: pa.Array, second: pa.Array) -> Mask:
    return pc.equal(first, second).fill_null(False).to_numpy(zero_copy_only=False)


def _are_known(*alleles: pa.Array) -> Mask:
    return np.logical_and.reduce(
        [each.is_valid().to_numpy(zero_copy_only=False) for each in alleles]
    )
