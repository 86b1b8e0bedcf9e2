"""Which samples have which blocks: whether that is enough, and how it is told and stored."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, compress

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import MIN_SAMPLES, Design
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.pairing import Samples
from jointpls.notices import InputError, counted, examples
from jointpls.request.analyses import DesignedRequest
from jointpls.summary import BlockPattern, Usage
from jointpls_engine.data.views import runs
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.linalg.passes import chunks

# With fewer, a fold of five holds out one sample, of which nothing can be correlated.
FEWEST_SHARED = 10
# In standard errors. By chance, one comparison in 2,000 is further off.
UNEVEN = 3.5


def fewest_shared(samples: int) -> int:
    """The samples that link two blocks. In a small study, half of all do."""
    return max(min(FEWEST_SHARED, math.ceil(samples / 2)), MIN_SAMPLES)


def linked_pairs(present: Mapping[str, Mask]) -> Iterator[tuple[str, str, Mask]]:
    """The pairs of blocks that share enough samples, each with those samples."""
    for first, second in combinations(present, 2):
        both = present[first] & present[second]
        if np.count_nonzero(both) >= fewest_shared(both.size):
            yield first, second, both


def check_coverage(request: DesignedRequest, design: Design, ledger: Ledger) -> None:
    """Refuse blocks that too few samples link, and say anew who lacks what."""
    if not request.is_multiblock:
        return
    samples = design.samples
    files = {name: own.data.filename for name, own in request.blocks.items()}
    titles = {name: name if file == name else f"{name} ({file})" for name, file in files.items()}
    _require_links(samples, titles, ledger)
    ledger.retract("absence_follows_outcome")
    lacks = []
    for name, title in titles.items():
        if not (has := samples.has(name)).all():
            _require_contrast(design, has, title)
            _check_evenness(design, has, title, ledger)
            ids = samples.ids.filter(~has).sort()
            whole = "".join(f", among them all of {each}" for each in _lacked_groups(design, has))
            lacks.append(f"{title} lacks {len(ids):,}{whole}: {some(ids)}.")
    ledger.retract("incomplete_samples")
    if lacks:
        complete = np.all([samples.has(name) for name in titles], axis=0)
        ledger.warn(
            "incomplete_samples",
            f"Not every block has all {len(samples):,} samples; {complete.sum():,} are in every "
            f"one. {' '.join(lacks)} Each sample is used in the blocks that it has, as "
            "sample_blocks.csv shows. If one should be there, check that its id is spelled alike "
            "in every file, and that its row is not empty.",
        )


def isolated(finding: str) -> InputError:
    return InputError(
        "block_too_isolated",
        f"{finding} Samples are matched by id: spell them alike in every file. If they are "
        "different samples, add some that were measured on both sides, or leave out the blocks "
        "that stand apart.",
    )


def _require_links(samples: Samples, titles: Mapping[str, str], ledger: Ledger) -> None:
    """An outcome links nothing: through it alone, no two blocks would be compared."""
    present = {name: samples.has(name) for name in titles}
    islands = {name: {name} for name in titles}
    for first, second, _ in linked_pairs(present):
        joined = islands[first] | islands[second]
        islands |= dict.fromkeys(joined, joined)
    # Of two blocks, the one with fewer samples is the likelier to be at fault.
    apart = islands[min(titles, key=lambda name: (len(islands[name]), present[name].sum()))]
    if len(apart) == len(titles):
        return
    ours = [name for name in titles if name in apart]
    theirs = [name for name in titles if name not in apart]
    most = max(int(np.sum(present[a] & present[b])) for a in ours for b in theirs)
    own, other = (np.any([present[name] for name in side], axis=0) for side in (ours, theirs))

    def has(names: list[str], mine: Mask, rest: Mask) -> str:
        only = mine & ~rest
        ids = some(samples.ids.filter(only if only.any() else mine).sort()) or "no usable sample"
        return f"{', '.join(names)} {'have' if names[1:] else 'has'} {ids}"

    shared = f"At most {counted(most, 'sample')}" if most else "No sample"
    finding = (
        f"{shared} of {' or '.join(titles[name] for name in ours)} {'are' if most > 1 else 'is'} "
        f"also in {' or '.join(titles[name] for name in theirs)}, and it takes "
        f"{fewest_shared(len(samples))} to link two blocks: {has(ours, own, other)}, while "
        f"{has(theirs, other, own)}."
    )
    causes = [each.message for each in ledger.warnings if each.code == "samples_left_out"]
    raise isolated(" ".join([finding, *causes]))


def _require_contrast(design: Design, has: Mask, title: str) -> None:
    if not design.response:
        return
    studies = design.sampling.studies
    for study in np.unique(studies[has]):
        values = design.response.values[has & (studies == study)]
        if np.any(np.fmax.reduce(values) > np.fmin.reduce(values)):
            return
    raise InputError(
        "block_too_isolated",
        f"{'Within each study, all' if design.studies else 'All'} samples of {title} have the same "
        f"outcome, so that block has nothing to compare. It has "
        f"{some(design.samples.ids.filter(has).sort())}, and lacks "
        f"{some(design.samples.ids.filter(~has).sort())}. Check that the ids are spelled alike in "
        "every file, add samples with another outcome, or leave out the block.",
    )


def _check_evenness(design: Design, has: Mask, title: str, ledger: Ledger) -> None:
    """A block is centred on its own samples, which are taken to be like the rest of their study."""
    if not (response := design.response):
        return
    shifts, variances = np.zeros((2, response.values.shape[1]))
    for study in np.unique(design.sampling.studies):
        for column, values in enumerate(response.values.T):
            rows = (design.sampling.studies == study) & ~np.isnan(values)
            if 0 < has[rows].sum() < rows.sum() and np.ptp(values[rows]):
                own = values[rows] - values[rows].mean()
                shifts[column] += own @ has[rows]
                variances[column] += own @ own * has[rows].var()
    if (uneven := shifts**2 > UNEVEN**2 * variances).any():
        ledger.warn(
            "absence_follows_outcome",
            f"The samples that have {title} differ from those that lack it in "
            f"{some(response.ids.filter(uneven))}. Its lists and held-out figures are of its own "
            "samples, so they do not compare with the other blocks'. Check that this is by design.",
        )


def _lacked_groups(design: Design, has: Mask) -> Iterator[str]:
    """The studies and classes of which a block has no sample."""
    if studies := design.studies:
        counts = np.bincount(studies.codes, has)
        if lacked := list(compress(studies.names, counts == 0)):
            yield f"study {examples(lacked)}"
    if response := design.response:
        is_class = [bool(own) for own in response.columns.values() for _ in own or [""]]
        is_lacked = np.array(is_class) & ~response.values[has].any(axis=0)
        if is_lacked.any():
            yield f"class {some(response.ids.filter(is_lacked))}"


def sample_usage(request: DesignedRequest, samples: Samples, ledger: Ledger) -> Usage:
    """With three sides or more, it also says how many samples have which blocks."""
    usage = ledger.sample_usage(len(samples))
    return with_patterns(usage, samples, request.blocks) if request.is_multiblock else usage


def with_patterns(usage: Usage, samples: Samples, names: Iterable[str]) -> Usage:
    present = {name: samples.has(name).tolist() for name in names}
    counts = Counter(zip(*present.values(), strict=True))
    # Ties go by the blocks themselves, so that the order of the rows cannot matter.
    ranked = sorted(counts, key=lambda own: (counts[own], own), reverse=True)
    patterns = [
        BlockPattern(blocks=list(compress(present, own)), count=counts[own]) for own in ranked
    ]
    blocks = {name: sum(own) for name, own in present.items()}
    return usage.model_copy(update={"blocks": blocks, "patterns": patterns})


def blocks_table(samples: Samples, names: Iterable[str]) -> pa.Table:
    """`sample_blocks.csv`: whether each sample has each of the blocks `names`."""
    order, names = samples.order, list(names)
    columns = [samples.ids.take(order), *(samples.has(name)[order] for name in names)]
    return pa.table(columns, names=["sample", *names])


def spread(values: Array, has: Mask) -> Array:
    """(N, p) from the `values` of the samples that have a block, with NaN for the others."""
    if has.all():
        return values
    by_feature = np.full((values.shape[1], has.size), np.nan)
    by_feature[:, has] = values.T
    return by_feature.T


def fill_absent(values: Array, has: Mask, study_sizes: Sequence[int]) -> Array:
    """Put each study's means in the absent rows of `values` (N, p), in place.

    They then move no mean and add no variance. A study without a value gets the mean of all.
    """
    if has.all():
        return values
    values, studies = np.asarray(values), runs(study_sizes)
    for part in chunks(values.shape[1], len(values)):
        cells = values.T[part]
        known = has & ~np.isnan(cells)
        counts = np.array([known[:, run].sum(axis=1) for run in studies])
        with np.errstate(over="ignore", invalid="ignore"):  # Such values are refused later.
            sums = np.array([cells[:, run].sum(axis=1, where=known[:, run]) for run in studies])
            overall = sums.sum(axis=0) / counts.sum(axis=0).clip(1)
            means = np.where(counts > 0, sums / counts.clip(1), overall)
        for run, own in zip(studies, means, strict=True):
            cells[:, run][:, ~has[run]] = own[:, None]
    return values
