"""An estimator's settings in the engine's terms, and the engine's answer in the estimator's."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jointpls_engine.data.groups import Groups
from jointpls_engine.errors import (
    LARGEST_VALUE,
    NoVariationError,
    TooManyComponentsError,
    ValuesTooLargeError,
)
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.rotations import LinearBlock, LinearModel, fit_linear

KeepCounts = int | Sequence[int | None] | None
Labels = NDArray[Any]

_SEVERAL = list, tuple, set, frozenset, np.ndarray


def refusal(message: str, code: str = "invalid_request") -> ValueError:
    # It brings pydantic, which a fit that succeeds has no use for.
    from jointpls.notices import InputError

    return InputError(code, message)


def checked_count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < least:
        raise refusal(f"{name} must be a whole number from {least} up, and not {value!r}.")
    return int(value)


class Grouping(NamedTuple):
    """A block's groups. Features that are in none are left out of the fit, as in a job."""

    labels: Labels  # (G,)
    used: Indices
    groups: Groups  # over the features that are used

    @classmethod
    def of(cls, name: str, given: Any, columns: Labels | None, width: int) -> Self:
        """From a label for each feature in turn, or from a mapping by the names in `columns`."""
        numbers: dict[Hashable, int] = {}
        features, owners = [], []
        for feature, labels in enumerate(_by_feature(name, given, columns, width)):
            for label in dict.fromkeys(labels):
                features.append(feature)
                owners.append(numbers.setdefault(label, len(numbers)))
        if not features:
            raise refusal(
                f"{name} puts no feature in a group. Name the features as the columns are named.",
                "no_mapped_features",
            )
        used, members = np.unique(features, return_inverse=True)
        groups = Groups.from_pairs(members, np.array(owners))
        return cls(np.fromiter(numbers, dtype=object), used, groups)


def block_penalties(
    name: str, keep: Any, components: int, width: int, grouping: Grouping | None, alpha: float
) -> list[Penalty]:
    """One for each component."""
    is_listed = isinstance(keep, list | tuple) or getattr(keep, "ndim", 0) > 0
    if is_listed and len(keep) != components:
        raise refusal(
            f"{name} lists {len(keep)}, but n_components is {components}. "
            "Give one entry per component, or a single number for all."
        )
    listed = keep if is_listed else [keep] * components
    counts = [None if each is None else checked_count(name, each, 1) for each in listed]
    available, noun = (len(grouping.labels), "groups") if grouping else (width, "features")
    if (most := max(count or 0 for count in counts)) > available:
        message = f"{name} is {most:,}, but there are {available:,} {noun}. All were kept."
        warnings.warn(message, stacklevel=4)
    groups = grouping.groups if grouping else None
    return [Penalty(count and min(count, available), groups, alpha) for count in counts]


def fit_grouped(
    blocks: Sequence[Array], groupings: Sequence[Grouping | None], params: Hyperparameters
) -> LinearModel:
    """Over all features. One that is in no group has zero for everything but its mean."""
    x_used, y_used = used = [
        grouping.used if grouping and grouping.used.size < values.shape[1] else None
        for values, grouping in zip(blocks, groupings, strict=True)
    ]
    x, y = blocks
    fitted = [x if x_used is None else x[:, x_used], y if y_used is None else y[:, y_used]]
    model = _explained_fit(fitted, params)
    slopes = model.slopes if y_used is None else _spread(model.slopes, y_used, y.shape[1])
    return model._replace(blocks=list(map(_widened, model.blocks, used, blocks)), slopes=slopes)


def _explained_fit(blocks: list[Array], params: Hyperparameters) -> LinearModel:
    """With the engine's refusals in the user's words."""
    try:
        return fit_linear(blocks, params)
    except ValuesTooLargeError:
        message = f"The data hold infinity or values beyond {LARGEST_VALUE:g}. Use NaN if missing."
        raise refusal(message, "values_too_large") from None
    except NoVariationError as error:
        raise refusal(f"Nothing varies in {'Xy'[error.block]}.", "no_variation") from None
    except TooManyComponentsError as error:
        if error.block is None and not error.available:
            raise refusal("X and y have no covariance at all.", "no_variation") from None
        name = "n_components" if error.block is None else f"{'xy'[error.block]}_orthogonal"
        (samples, p), (_, q) = (block.shape for block in blocks)
        raise refusal(
            f"The data allow {name} of at most {error.available}: n_samples = {samples}, "
            f"n_features = {p}, n_targets = {q}, and each component needs a dimension of its own.",
            "too_many_components",
        ) from None


def _widened(fit: LinearBlock, used: Indices | None, values: Array) -> LinearBlock:
    if used is None:
        return fit
    width, fields = values.shape[1], (name for name in fit._fields if name != "kept")
    wide: dict[str, Any] = {name: _spread(getattr(fit, name), used, width) for name in fields}
    rest = np.setdiff1d(np.arange(width), used)
    wide["means"][rest] = np.ma.masked_invalid(values[:, rest]).mean(axis=0).filled(0)
    return fit._replace(**wide)


def _spread(values: Array, used: Indices, width: int) -> Array:
    spread = np.zeros((*values.shape[:-1], width))
    spread[..., used] = values
    return spread


def _by_feature(name: str, given: Any, columns: Labels | None, width: int) -> list[list[Any]]:
    """Each feature's groups."""
    if isinstance(given, Mapping) or (hasattr(given, "items") and given.ndim == 1):
        if columns is None:
            raise refusal(
                f"{name} goes by the features' names, and these data have none. Give the data as "
                f"a frame, or {name} as a list with a label for each column."
            )
        labels = _memberships(name, given.items(), getattr(given, "name", None))
        return [labels[column] for column in columns]
    if isinstance(given, str) or getattr(given, "ndim", 1) != 1 or not hasattr(given, "__len__"):
        raise refusal(f"{name} must be a label for each feature, or a Series or dict by name.")
    if len(given) != width:
        raise refusal(
            f"{name} has {len(given):,} labels for {width:,} features. "
            "Give one for each, with None for a feature in no group."
        )
    labels = _memberships(name, enumerate(given.tolist() if hasattr(given, "tolist") else given))
    return [labels[column] for column in range(width)]


def _memberships(
    name: str, entries: Iterable[tuple[Hashable, Any]], heading: Any = None
) -> defaultdict[Hashable, list[Any]]:
    """From each feature's label or collection of labels. Text is read as a map's cell is."""
    pairs = [
        (feature, label)
        for feature, own in entries
        for label in (own if isinstance(own, _SEVERAL) else [own])
        if not _is_missing(label)
    ]
    texts = [label for _, label in pairs if isinstance(label, str)]
    listed = iter(_listed_groups(name, texts, str(heading or "group")) if texts else ())
    labels = defaultdict[Hashable, list[Any]](list)
    for feature, label in pairs:
        labels[feature].extend(next(listed) if isinstance(label, str) else [label])
    return labels


def _listed_groups(name: str, texts: list[str], heading: str) -> list[list[str]]:
    import pyarrow as pa

    from jointpls.io.readers.kinds.groups import split_lists
    from jointpls.io.readers.report import Report

    cells = pa.array([text.strip() for text in texts], pa.string())
    rows, groups = split_lists(cells, heading, report := Report(name))
    for notice in report.warnings:
        warnings.warn(notice.message, stacklevel=7)
    listed: list[list[str]] = [[] for _ in texts]
    for row, group in zip(rows.to_pylist(), groups.to_pylist(), strict=True):
        listed[row].append(group)
    return listed


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True
