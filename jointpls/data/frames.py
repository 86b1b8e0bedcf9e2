"""Blocks and sheets in memory: where their samples' ids are, and how those without any pair."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.data.frame_files import (
    MatrixFile,
    TableFile,
    identifying,
    is_numbered,
    matrix_file,
    refusal,
    texts,
)
from jointpls.data.frame_maps import group_names, map_file
from jointpls.data.named_blocks import is_mudata
from jointpls.data.obs_sheets import finite, mudata_sheet, obs_index, united
from jointpls.data.sources import OBS
from jointpls.io.readers.tables.names import names_ids, names_samples, plain
from jointpls.notices import counted, examples, quoted

_SHEET = "samples"  # Every other place that has rows of samples is a block's.
_UNNAMED = ("", "Unnamed: 0")  # What read_csv calls an index that it was not told about.
# From version 3, pandas copies only on writing, and warns of this argument.
_NO_COPY = {"copy": False} if pd.__version__.startswith("2.") else {}
_NO_INDEX = "jointpls_no_index"  # Marks a frame whose rows only the conversion has numbered.
Options = dict[str, Any]


@dataclass
class _Rows:
    """A block or a sheet. Its rows have ids, or only numbers, or as an array's do, neither."""

    place: str
    data: Any  # a frame without its ids, or an AnnData's values
    columns: pd.Index
    options: Options  # how its file is to be read
    ids: list[str] | None = None
    heading: str = "id"
    numbers: pd.Index | None = None  # an unnamed index of integers

    @property
    def lacks_index(self) -> bool:
        return isinstance(self.data, pd.DataFrame) and bool(self.data.attrs.get(_NO_INDEX))

    @property
    def sample_ids(self) -> list[str] | None:
        is_turned = self.options.get("samples_in") == "columns"
        return texts(self.columns) if self.ids is not None and is_turned else self.ids

    @property
    def feature_ids(self) -> list[list[str]]:
        """Those of each side that may hold the features."""
        sides = {"rows": texts(self.columns), "columns": self.ids or []}
        return [ids for side, ids in sides.items() if self.options.get("samples_in", side) == side]

    def is_among(self, ids: pd.Index) -> bool:
        """Whether these name all its samples, whichever side those are on."""
        return any(set(side) <= set(ids) for side in (self.ids or [], texts(self.columns)))

    def file(self) -> TableFile | MatrixFile:
        assert self.ids is not None
        names, heading = texts(self.columns), self.heading
        if not isinstance(self.data, pd.DataFrame):
            return MatrixFile(self.data, self.ids, names, heading, self.options)
        frame, options = self.data.set_axis(names, axis=1, **_NO_COPY), self.options
        while heading in names:
            heading += "_"
        options = {"id_column": heading} | options
        if self.place != _SHEET:
            return matrix_file(heading, self.ids, frame, options)
        columns = (_classes_kept(cells) for _, cells in frame.items())
        return TableFile([heading, *names], [pa.array(self.ids, pa.string()), *columns], options)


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
    if is_mudata(contents.get(_SHEET)):
        contents = contents | {_SHEET: mudata_sheet(contents[_SHEET], roles, keeps_copies=predicts)}
        options[_SHEET]["filename"] = OBS
        if contents[_SHEET].empty:
            del contents[_SHEET]
    held = {place: _as_pandas(each) for place, each in contents.items() if not _is_path(each)}
    given = {place: held.pop(place) for place in (*blocks, _SHEET) if place in held}
    frames = {place: each for place, each in given.items() if isinstance(each, pd.DataFrame)}
    _note_shared_ids(frames, options)
    rows = {place: _rows(place, each, options.pop(place)) for place, each in given.items()}
    _pair(list(rows.values()), [each for each in (*blocks, _SHEET) if each in contents])
    sheets = {
        place: finite(contents[place].obs, roles).set_axis(pd.Index(rows[place].ids))
        for place in blocks
        if _SHEET not in contents
        and _is_anndata(contents.get(place))
        and rows[place].options["samples_in"] == "rows"
    }
    if filled := [each for each in sheets.values() if len(each.columns)]:
        fullest = max(filled, key=lambda sheet: sheet.columns.isin(roles).sum())
        obs = united(sheets, roles) if may_lack_blocks else fullest
        has_all = all(place in rows and rows[place].is_among(obs.index) for place in blocks)
        if roles or predicts or has_all or not may_lack_blocks:
            rows[_SHEET] = _Rows(_SHEET, obs, obs.columns, {"filename": OBS}, list(obs.index))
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
        frame.attrs[_NO_INDEX] = isinstance(frame.index, pd.RangeIndex)
        return frame
    return pa.chunked_array(content).to_pandas().to_numpy()


def _rows(place: str, content: Any, options: Options) -> _Rows:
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
    at = names.index(column) if column else _id_column(frame, names, is_matrix=place != _SHEET)
    if at is not None:
        rest = frame.iloc[:, 1:] if at == 0 else frame.iloc[:, np.arange(len(names)) != at]
        ids = texts(frame.iloc[:, at])
        if place != _SHEET and at == 0 and not column:
            options["id_column"] = None  # As in a file, the layout of an export may know better.
        return _Rows(place, rest, _labels(place, rest.columns), options, ids, names[at], numbers)
    if options.pop("samples_in", None) == "columns":
        return _rows(place, frame.T if has_index else frame.to_numpy().T, options)
    return _Rows(place, frame, _labels(place, frame.columns), options, numbers=numbers)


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
        if values.ndim not in (1, 2) or (place == _SHEET and not values.dtype.names):
            forms = "an array of samples by features" if place != _SHEET else "a dict of columns"
            raise refusal(place, f"must be a path, a frame, AnnData or {forms}.")
        content = pd.DataFrame(
            values.astype(values.dtype.newbyteorder("="), copy=False), copy=False
        )
    if content.empty:
        raise refusal(place, f"is empty: its shape is {content.shape}. Check how it was selected.")
    may_be_outcome = place not in ("x", _SHEET) and content.shape[1] == 1
    if may_be_outcome and not _are_numbers(content.iloc[:, 0]):
        raise refusal(
            place,
            'holds labels. Give them as samples={"status": labels}, with outcome="status".',
        )
    return content


def _indexed(place: str, frame: pd.DataFrame, options: Options) -> _Rows:
    """Other levels of a sheet's index are columns of it. A block's are no measurements."""
    ids = identifying(frame.index)
    if place == _SHEET and frame.index.nlevels > 1:
        levels = [name for name in frame.index.names if name not in (None, ids.name, *frame)]
        frame = frame.reset_index(levels)
    heading = "id" if ids.name is None else str(ids.name)
    if heading in frame.columns and texts(pd.Index(frame[heading].to_numpy().ravel())) == texts(
        ids
    ):
        frame = frame.drop(columns=heading)
    return _Rows(place, frame, _labels(place, frame.columns), options, texts(ids), heading)


def _annotated(place: str, data: Any, options: Options) -> _Rows:
    if place == _SHEET:
        return _rows(place, data.obs.set_axis(obs_index(data)), options)
    layer, column = options.get("sheet"), options.pop("id_column", None)
    _require(place, "layer", layer, ["X", *filter(None, data.layers)])
    _require(place, "column of var", column, list(map(str, data.var.columns)))
    if (values := data.X if layer in (None, "X") else data.layers[layer]) is None:
        raise refusal(place, f"has no X. Name one of its layers as {place}_sheet.")
    features = pd.Index(data.var[column] if column else data.var_names)
    rows = _Rows(place, values, features, {"samples_in": "rows"} | options, heading="sample")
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
    is_text = not _are_numbers(first) or (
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


def _pair(held: list[_Rows], places: list[str]) -> None:
    """Give ids to all that have none. `places` include those of files, whose ids are not known."""
    files = [place for place in places if place not in {each.place for each in held}]
    labelled = [each for each in held if each.ids is not None]
    for each in held:
        if each.ids is None and each.numbers is not None:
            _by_index(each, labelled, files)
    lenders = [each for each in held if each.ids is not None]
    for each in held:
        if each.ids is None:
            _by_position(each, lenders, files)
            lenders = lenders or [each]


def _by_index(own: _Rows, labelled: list[_Rows], files: list[str]) -> None:
    """Its numbers are the ids, unless they lead to the rows of a frame with ids in a column."""
    assert own.numbers is not None
    numbers, known = texts(own.numbers), {i for each in labelled for i in each.ids or ()}
    names = [name for name in own.columns if isinstance(name, str) and not name.isdecimal()]
    if own.place != _SHEET and known.intersection(names):
        own.ids, own.options["samples_in"] = numbers, "columns"
        return
    if own.lacks_index:
        return
    # Rows are counted from 0, and samples hardly ever.
    is_unclear = bool(labelled or files) and "0" in numbers
    for other in labelled:
        if other.numbers is None or not other.numbers.is_unique or other.sample_ids != other.ids:
            continue
        if other.lacks_index and not own.numbers.is_monotonic_increasing:
            continue
        if ((rows := other.numbers.get_indexer(own.numbers)) >= 0).all():
            ids = np.array(other.ids, object)[rows].tolist()
            if len(rows) == len(other.numbers) or ids == numbers or known.isdisjoint(numbers):
                _name_samples(own, ids)
                return
            is_unclear = True
    if is_unclear:
        others = " and ".join([*(each.place for each in labelled), *files])
        raise refusal(
            own.place,
            f"has no sample ids to pair with those of {others}: its index only numbers its rows, "
            "and no column has a distinct id for each. Make the ids its index, with set_index or "
            'set_axis. If those numbers are the ids, say so with rename_axis("sample").',
        )
    _name_samples(own, numbers)


def _by_position(own: _Rows, lenders: list[_Rows], files: list[str]) -> None:
    count = len(own.data)
    orders = [each.sample_ids for each in lenders] or [list(map(str, range(count)))]
    if files or any(order != orders[0] for order in orders):
        others = " and ".join(files or [each.place for each in lenders])
        why = "a file is not paired by position" if files else "they differ in their samples' order"
        raise refusal(
            own.place,
            f"has no sample ids, and cannot be paired with {others}: {why}. "
            f"Give it as pandas.DataFrame({own.place}, index=ids).",
        )
    if count != len(ids := orders[0] or []):
        other = lenders[0].place
        raise refusal(
            own.place,
            f"has no sample ids, so it is paired by position, but it has {counted(count, 'row')} "
            f"and {other} has {len(ids):,}. Give both the same samples, in their rows.",
        )
    _name_samples(own, ids)
    for lender in lenders:
        if lender.place != _SHEET:
            lender.options.setdefault("samples_in", "rows")


def _name_samples(own: _Rows, ids: list[str]) -> None:
    # Under another heading, numbers would be doubted as they are in a file.
    own.ids, own.heading = ids, "sample"
    if own.place != _SHEET:
        own.options["samples_in"] = "rows"


def _classes_kept(cells: pd.Series) -> pd.Series:
    """In a file, more than two numbers are a measurement. So such categories get a prefix."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    categories = cells.cat.categories
    if len(categories) <= 2 or not _are_numbers(categories.to_series()):
        return cells
    prefix = str(cells.name) if str(cells.name)[:1].isalpha() else "class"
    return cells.cat.rename_categories([f"{prefix}_{each}" for each in texts(categories)])


def _are_numbers(cells: pd.Series) -> bool:
    """Also if they are held as text, unless it is text such as 007."""
    if pd.api.types.is_numeric_dtype(cells):
        return True
    given = pd.Series(list(filter(None, texts(cells))), dtype=object)
    return bool(pd.to_numeric(given, errors="coerce").notna().all()) and not any(
        each[0] == "0" and each[1:2].isdigit() for each in given
    )


def _labels(place: str, columns: pd.Index) -> pd.Index:
    return identifying(columns) if place != _SHEET else columns


def _is_anndata(content: Any) -> bool:
    return all(hasattr(type(content), name) for name in ("obs", "var", "layers"))


def _is_path(content: Any) -> bool:
    return isinstance(content, str | os.PathLike)


def _require(place: str, what: str, name: str | None, names: list[str]) -> None:
    if name and name not in names:
        listed = examples(names, shown=20) or "none"
        raise refusal(place, f"has no {what} {quoted(str(name))}. It has {listed}.")
