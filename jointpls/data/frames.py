"""Blocks and sheets in memory: where their samples' ids are."""

import os
from collections.abc import Collection, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.data.frame_files import (
    identifying,
    is_numbered,
    refusal,
    texts,
)
from jointpls.data.frame_maps import group_names, map_file
from jointpls.data.frame_rows import NO_INDEX, SHEET, FrameRows, Options, are_numbers, pair_rows
from jointpls.data.named_blocks import is_mudata
from jointpls.data.obs_sheets import finite, mudata_sheet, obs_index, united
from jointpls.data.sources import OBS
from jointpls.io.readers.tables.names import names_ids, names_samples, plain
from jointpls.notices import examples, quoted

_UNNAMED = ("", "Unnamed: 0")  # What read_csv calls an index that it was not told about.


def writables(
    contents: dict[str, Any],
    options: dict[str, Options],
    roles: Collection[str],
    blocks: Collection[str],
    *,
    may_lack_blocks: bool,
    predicts: bool,
) -> dict[str, Any]:
    """`contents`, by their places, with all but paths made writable. An AnnData adds its sheet.

    Their `options` move into the writables. `roles` are the sheet's columns that the request names.
    If a sample `may_lack_blocks`, the blocks' sheets are united. One that may still lack samples
    would have them left out, so it is added only for `roles`, or for a model that `predicts`.
    """
    if is_mudata(contents.get(SHEET)):
        contents = contents | {SHEET: mudata_sheet(contents[SHEET], roles, keeps_copies=predicts)}
        options[SHEET]["filename"] = OBS
        if contents[SHEET].empty:
            del contents[SHEET]
    held = {place: _as_pandas(each) for place, each in contents.items() if not _is_path(each)}
    given = {place: held.pop(place) for place in (*blocks, SHEET) if place in held}
    frames = {place: each for place, each in given.items() if isinstance(each, pd.DataFrame)}
    _note_shared_ids(frames, options)
    rows = {place: _rows(place, each, options.pop(place)) for place, each in given.items()}
    pair_rows(list(rows.values()), [each for each in (*blocks, SHEET) if each in contents])
    sheets = {
        place: finite(contents[place].obs, roles).set_axis(pd.Index(rows[place].ids))
        for place in blocks
        if SHEET not in contents
        and _is_anndata(contents.get(place))
        and rows[place].options["samples_in"] == "rows"
    }
    if filled := [each for each in sheets.values() if len(each.columns)]:
        fullest = max(filled, key=lambda sheet: sheet.columns.isin(roles).sum())
        obs = united(sheets, roles) if may_lack_blocks else fullest
        has_all = all(place in rows and rows[place].is_among(obs.index) for place in blocks)
        if roles or predicts or has_all or not may_lack_blocks:
            rows[SHEET] = FrameRows(SHEET, obs, obs.columns, {"filename": OBS}, list(obs.index))
    files: dict[str, Any] = {place: each.file() for place, each in rows.items()}
    for place, content in held.items():
        field, _, level = place.partition(".")
        if level.isdigit():  # An outer level maps the groups of the one before.
            inner = files.get(f"{field}.{int(level) - 1}" if level != "1" else field)
            files[place] = map_file(field, content, [], group_names(inner))
        else:
            block = field.rpartition("_")[0] if field != "gene_sets" else None
            sides = rows[block].feature_ids if block in rows else []
            files[place] = map_file(place, content, sides, {i for side in sides for i in side})
    return contents | files


def _as_pandas(content: Any) -> Any:
    """Polars and Arrow offer their columns through one interface, and have no index."""
    if isinstance(content, pd.DataFrame | pd.Series):
        return content
    if hasattr(content, "collect_schema") and hasattr(content, "collect"):
        content = content.collect()
    if not hasattr(content, "__arrow_c_stream__"):
        return content
    if hasattr(content, "columns"):
        frame = pa.table(content).to_pandas()
        frame.attrs[NO_INDEX] = isinstance(frame.index, pd.RangeIndex)
        return frame
    return pa.chunked_array(content).to_pandas().to_numpy()


def _rows(place: str, content: Any, options: Options) -> FrameRows:
    if is_mudata(content):
        raise refusal(place, "is a MuData. Give that alone as blocks, or one of its modalities.")
    if _is_anndata(content):
        return _annotated(place, content, options)
    frame, column = _frame(place, content), options.pop("id_column", None)
    has_index = isinstance(content, pd.DataFrame | pd.Series) or not is_numbered(frame.index)
    numbers = frame.index if has_index and is_numbered(frame.index) else None
    if column in frame.index.names and column and column not in frame.columns:
        frame = frame.reset_index(column)
    elif not column and not is_numbered(frame.index):
        return _indexed(place, frame, options)
    names = texts(frame.columns)
    _require(place, "column", column, names)
    at = names.index(column) if column else _id_column(frame, names, is_matrix=place != SHEET)
    if at is not None:
        rest = frame.iloc[:, 1:] if at == 0 else frame.iloc[:, np.arange(len(names)) != at]
        ids = texts(frame.iloc[:, at])
        if place != SHEET and at == 0 and not column:
            options["id_column"] = None  # As in a file, the layout of an export may know better.
        return FrameRows(
            place, rest, _labels(place, rest.columns), options, ids, names[at], numbers
        )
    if options.pop("samples_in", None) == "columns":
        return _rows(place, frame.T if has_index else frame.to_numpy().T, options)
    return FrameRows(place, frame, _labels(place, frame.columns), options, numbers=numbers)


def _frame(place: str, content: Any) -> pd.DataFrame:
    if place == "x" and isinstance(content, Mapping | list | tuple):
        parts = content.values() if isinstance(content, Mapping) else content
        if any(len(getattr(each, "shape", ())) > 1 for each in parts):
            raise refusal(place, 'holds several matrices. Give it as blocks={"NAME": matrix, ...}.')
    if isinstance(content, pd.Series):
        content = content.to_frame(place if content.name is None else content.name)
    elif isinstance(content, Mapping):
        try:
            content = pd.DataFrame(dict(content))
        except ValueError:
            raise refusal(place, "is a dict, so it must hold columns of equal length.") from None
    elif not isinstance(content, pd.DataFrame):
        if isinstance(content, np.ma.MaskedArray):
            content = np.ma.filled(content.astype(np.float64), np.nan)
        try:
            values = content.toarray() if hasattr(content, "toarray") else np.asarray(content)
        except ValueError:
            raise refusal(place, "has rows of different lengths. Fill gaps with NaN.") from None
        if values.ndim not in (1, 2) or (place == SHEET and not values.dtype.names):
            forms = "an array of samples by features" if place != SHEET else "a dict of columns"
            raise refusal(place, f"must be a path, a frame, AnnData or {forms}.")
        content = pd.DataFrame(
            values.astype(values.dtype.newbyteorder("="), copy=False), copy=False
        )
    if content.empty:
        raise refusal(place, f"is empty: its shape is {content.shape}. Check how it was selected.")
    may_be_outcome = place not in ("x", SHEET) and content.shape[1] == 1
    if may_be_outcome and not are_numbers(content.iloc[:, 0]):
        raise refusal(
            place,
            'holds labels. Give them as samples={"status": labels}, with outcome="status".',
        )
    return content


def _indexed(place: str, frame: pd.DataFrame, options: Options) -> FrameRows:
    """Other levels of a sheet's index are columns of it. A block's are no measurements."""
    ids = identifying(frame.index)
    if place == SHEET and frame.index.nlevels > 1:
        levels = [name for name in frame.index.names if name not in (None, ids.name, *frame)]
        frame = frame.reset_index(levels)
    heading = "id" if ids.name is None else str(ids.name)
    if heading in frame.columns and texts(pd.Index(frame[heading].to_numpy().ravel())) == texts(
        ids
    ):
        frame = frame.drop(columns=heading)
    return FrameRows(place, frame, _labels(place, frame.columns), options, texts(ids), heading)


def _annotated(place: str, data: Any, options: Options) -> FrameRows:
    if place == SHEET:
        return _rows(place, data.obs.set_axis(obs_index(data)), options)
    layer, column = options.get("sheet"), options.pop("id_column", None)
    _require(place, "layer", layer, ["X", *filter(None, data.layers)])
    _require(place, "column of var", column, list(map(str, data.var.columns)))
    if (values := data.X if layer in (None, "X") else data.layers[layer]) is None:
        raise refusal(place, f"has no X. Name one of its layers as {place}_sheet.")
    features = pd.Index(data.var[column] if column else data.var_names)
    rows = FrameRows(place, values, features, {"samples_in": "rows"} | options, heading="sample")
    if is_numbered(index := obs_index(data)):
        rows.numbers = index
    else:
        rows.ids = texts(index)
    return rows


def _id_column(frame: pd.DataFrame, names: list[str], *, is_matrix: bool) -> int | None:
    """Where the ids are in a frame whose index only numbers its rows, if anywhere."""
    first, is_numeric = frame.iloc[:, 0], pd.api.types.is_numeric_dtype
    if len(names) == 1:
        return None
    # Numbers that are held as text, beside others that are not, are labels.
    is_text = not are_numbers(first) or (
        pd.api.types.is_string_dtype(first) and is_numeric(frame.iloc[:, 1]) and _are_whole(first)
    )
    is_named = names_ids(names[0]) and (is_text or _are_whole(first))
    if is_named and (_could_be_ids(first) or (is_matrix and not names_samples(names[0]))):
        return 0
    named = [at for at, name in enumerate(names) if names_samples(name)]
    if named := [at for at in named if _could_be_ids(frame.iloc[:, at])]:
        return min(named, key=lambda at: not plain(names[at]).startswith("sample"))
    # A matrix's ids that repeat are refused by name. A sheet may simply have none.
    is_likely = is_named or is_text or names[0] in _UNNAMED
    return 0 if is_likely and (is_matrix or _could_be_ids(first)) else None


def _note_shared_ids(frames: dict[str, pd.DataFrame], options: dict[str, Options]) -> None:
    """Whole numbers under any heading are ids, if they lead one frame and another has them too."""
    for (place, own), (other_place, other) in permutations(frames.items(), 2):
        if own.shape[1] < 2 or not is_numbered(own.index) or "id_column" in options[place]:
            continue
        name, cells = own.columns[0], own.iloc[:, 0]
        if not (isinstance(name, str) and _are_whole(cells) and _could_be_ids(cells)):
            continue
        is_column = is_numbered(other.index) and list(other.columns).count(name) == 1
        if not names_ids(name) and (is_column or other.index.name == name):
            theirs = texts(other[name] if is_column else other.index)
            if 2 * len({*texts(cells)} & {*theirs}) > min(len(cells), len(theirs)):
                options[place]["id_column"] = name
                options[other_place].setdefault("id_column", name)


def _could_be_ids(cells: pd.Series) -> bool:
    is_measured = pd.api.types.is_float_dtype(cells) and not _are_whole(cells)
    return not is_measured and len(set(texts(cells))) == len(cells)


def _are_whole(cells: pd.Series) -> bool:
    return all(map(str.isdecimal, filter(None, texts(cells))))


def _labels(place: str, columns: pd.Index) -> pd.Index:
    return identifying(columns) if place != SHEET else columns


def _is_anndata(content: Any) -> bool:
    return all(hasattr(type(content), name) for name in ("obs", "var", "layers"))


def _is_path(content: Any) -> bool:
    return isinstance(content, str | os.PathLike)


def _require(place: str, what: str, name: str | None, names: list[str]) -> None:
    if name and name not in names:
        listed = examples(names, shown=20) or "none"
        raise refusal(place, f"has no {what} {quoted(str(name))}. It has {listed}.")
