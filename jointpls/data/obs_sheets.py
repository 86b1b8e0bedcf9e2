"""The sample sheet that AnnData and MuData bring with them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointpls.data.frame_files import refusal, texts
from jointpls.notices import quoted


def obs_index(data: Any) -> pd.Index:
    """AnnData turns the numbers of the rows into text."""
    names = data.obs_names
    counts_rows = names.name is None and names.str.fullmatch(r"0|[1-9][0-9]{0,8}").all()
    return names.astype(np.int64) if counts_rows else names


def finite(obs: pd.DataFrame, roles: Collection[str]) -> pd.DataFrame:
    """An infinite cell is refused, which must not happen for a column that nobody asked for."""
    floats = obs.select_dtypes("floating")
    infinite = floats.columns[floats.isin([np.inf, -np.inf]).any()]
    return obs.drop(columns=infinite.difference(list(roles)))


def mudata_sheet(data: Any, roles: Collection[str], *, keeps_copies: bool) -> pd.DataFrame:
    """Its `obs`, and the columns that only its modalities have."""
    own = {
        name: each.obs.drop(columns=data.obs.columns, errors="ignore")
        for name, each in data.mod.items()
    }
    sheet = united({"": data.obs, **own}, roles)
    if not keeps_copies and sheet.columns.is_unique and sheet.index.is_unique:
        sheet = sheet.drop(columns=list(_copies(data, sheet, roles)))
    if sheet.index.equals(data.obs_names):
        sheet = sheet.set_axis(obs_index(data))
    return finite(sheet, roles)


def _copies(data: Any, sheet: pd.DataFrame, roles: Collection[str]) -> Iterator[str]:
    """MuData repeats a modality's `age` as `rna:age`, which a component would seem to follow."""
    for column in sheet.columns:
        pulled = [each for name in data.mod if (each := f"{name}:{column}") in sheet]
        given = [sheet[each].dropna() for each in pulled]
        if all(texts(each) == texts(sheet.loc[each.index, column]) for each in given):
            alike = [column, *pulled]
            needed = [each for each in alike if each in roles] or [column]
            yield from (each for each in alike if each not in needed)
        elif column not in data.obs and column not in roles:
            yield column  # Each assay has its own, such as a depth.


def united(sheets: Mapping[str, pd.DataFrame], roles: Collection[str]) -> pd.DataFrame:
    """One sheet for the samples of all blocks, from each block's own, which is indexed by id.

    Where two disagree, the column describes an assay and not the samples, and is the first's.
    """
    first, *others = sheets.values()
    if not all(each.index.is_unique and each.columns.is_unique for each in sheets.values()):
        return first  # The readers refuse repeated ids, and say which.
    ids = first.index.append([each.index for each in others]).unique()
    columns = {}
    for column in dict.fromkeys(column for each in sheets.values() for column in each.columns):
        parts = {name: each[column].dropna() for name, each in sheets.items() if column in each}
        cells = pd.concat([part.astype(object) for part in parts.values()])
        differs = pd.Series(texts(cells), cells.index).groupby(level=0).nunique() > 1
        if differs.any() and column in roles:
            sample = differs.idxmax()
            blocks = " and ".join(name for name, part in parts.items() if sample in part.index)
            raise refusal(
                blocks,
                f"disagree in their obs on {quoted(column)} of {quoted(sample)}. Correct it, or "
                "give the sheet as samples.",
            )
        leading = next(iter(parts.values()))
        cells = leading if differs.any() else cells[~cells.index.duplicated()].infer_objects()
        is_classes = isinstance(leading.dtype, pd.CategoricalDtype)
        columns[column] = (cells.astype("category") if is_classes else cells).reindex(ids)
    return pd.DataFrame(columns, ids)
