"""What an estimator is given, and whether its labels agree with pairing by position."""

from typing import Any

import numpy as np

from jointpls.fixed_fit import Labels, refusal


def as_frame(data: Any) -> Any:
    """AnnData's `X` as a dense frame. Anything else stays as it is."""
    if not hasattr(type(data), "obs_names"):
        return data
    if data.X is None:
        raise refusal('The AnnData has no X. Give one of its layers, with to_df("name").')
    from jointpls.data.obs_sheets import obs_index

    frame = (data.to_memory() if data.isbacked else data).to_df()
    frame.index = obs_index(data)
    return frame


def paired(X: Any, y: Any) -> tuple[Any, Any]:
    """Both `as_frame`. Refused if their indexes show that rows of one position differ."""
    blocks = as_frame(X), as_frame(y)
    indexes = [each.index for each in blocks if hasattr(each, "iloc")]
    if len(indexes) < 2 or indexes[0].equals(indexes[1]):
        return blocks
    from jointpls.data.frame_files import identifying, is_numbered, texts
    from jointpls.notices import quoted

    numbered = list(filter(is_numbered, indexes))
    x_ids, y_ids = (texts(identifying(index)) for index in indexes)
    if x_ids == y_ids or any(np.array_equal(each, np.arange(len(each))) for each in numbered):
        return blocks
    by_position = "To pair them by position all the same, give y.to_numpy()."
    if sorted(x_ids) == sorted(y_ids):
        ours, theirs = next(pair for pair in zip(x_ids, y_ids, strict=True) if pair[0] != pair[1])
        raise refusal(
            f"X and y hold the same samples in different orders: X has {quoted(ours)} where y "
            f"has {quoted(theirs)}. Give y.loc[X.index]. {by_position}"
        )
    # The folds of frames that were numbered separately share some numbers by chance.
    if not numbered and (shared := set(x_ids) & set(y_ids)):
        raise refusal(
            f"X has {len(x_ids):,} samples and y has {len(y_ids):,}, with {len(shared):,} ids in "
            f'common. Keep those, with X, y = X.align(y, join="inner", axis=0). {by_position}'
        )
    return blocks


def column_names(data: Any) -> Labels | None:
    return np.array(data.columns, dtype=object) if hasattr(data, "columns") else None


def require_columns(name: str, data: Any, fitted: Labels | None) -> None:
    names = column_names(data)
    if not (names is None or fitted is None or np.array_equal(names, fitted)):
        raise refusal(f"{name} must have the columns that were fitted, in the same order.")


def needs_no_conversion(data: Any) -> bool:
    """To learn as much, scikit-learn's checks take half as long as a small fit."""
    is_plain = type(data) is np.ndarray and data.dtype == np.float64
    return is_plain and data.ndim in (1, 2) and data.size > 0
