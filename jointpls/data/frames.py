"""Frames, arrays, dicts and AnnData, as files that the readers know.

So data in memory are checked as files are, and give the same answer here and on a service.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.io.readers.containers.anndata import write_matrix
from jointpls.io.readers.tables.names import names_ids, names_samples
from jointpls.notices import InputError, counted, examples
from jointpls.request.places import BLOCKS

# Parquet spends more on each column than on its numbers, so a wider matrix is written as .h5ad.
MOST_PARQUET_COLUMNS = 1000
BY_SAMPLE = {"id_column": "sample", "samples_in": "rows"}


@dataclass(frozen=True)
class FrameFile:
    """A frame whose index, unless it is only a count of the rows, is its first column."""

    frame: pd.DataFrame
    options: Mapping[str, Any]
    has_index: bool = True

    def write(self, path: Path) -> None:
        frame = self.frame
        is_matrix = "samples_in" in self.options and self.has_index
        if is_matrix and frame.shape[1] > MOST_PARQUET_COLUMNS and _holds_numbers(frame):
            values = (
                frame.to_numpy(np.float64, na_value=np.nan)
                if _is_nullable(frame)
                else frame.to_numpy()
            )
            corner = None if self.options["samples_in"] else str(frame.index.name or "")
            write_matrix(path, values, _texts(frame.index), _texts(frame.columns), corner)
            return
        import pyarrow.parquet as pq

        names = [*[str(frame.index.name or "")] * self.has_index, *_texts(frame.columns)]
        columns = [*[frame.index] * self.has_index, *(cells for _, cells in frame.items())]
        table = pa.table(list(map(_column, columns)), names=names)
        pq.write_table(table, path, compression="none", use_dictionary=False, store_schema=False)


@dataclass(frozen=True)
class AnnDataFile:
    data: Any
    options: Mapping[str, Any]
    layer: str | None
    id_column: str | None

    def write(self, path: Path) -> None:
        data = self.data
        values = data.layers[self.layer] if self.layer else data.X
        features = data.var[self.id_column] if self.id_column else data.var_names
        write_matrix(path, values, _texts(data.obs_names), _texts(features), None)


def writables(contents: dict[str, Any], options: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """`contents`, by their places, with all but paths made writable. An AnnData adds its sheet.

    The `options` that are applied here are removed.
    """
    contents = {place: _as_pandas(each) for place, each in contents.items()}
    annotated = [
        contents[own]
        for own in BLOCKS
        if _is_anndata(contents.get(own)) and contents[own].obs.shape[1]
    ]
    if annotated and "samples" not in contents:
        contents["samples"] = annotated[0]
    by_sample = {place: contents[place] for place in (*BLOCKS, "samples") if place in contents}
    written = {
        place: _by_sample(place, each, options[place])
        for place, each in by_sample.items()
        if not _is_path(each)
    }
    written |= _by_position(written, by_sample)
    for place, content in contents.items():
        if place not in by_sample and not _is_path(content):
            written[place] = _map(place, content, _features(written.get(place[0])))
    return contents | written


def _as_pandas(content: Any) -> Any:
    """Polars frames and Arrow tables offer their columns through one interface."""
    if isinstance(content, pd.DataFrame | pd.Series) or not hasattr(content, "__arrow_c_stream__"):
        return content
    is_table = hasattr(content, "columns")
    return (pa.table if is_table else pa.chunked_array)(content).to_pandas()


def _by_sample(place: str, content: Any, options: dict[str, Any]) -> FrameFile | AnnDataFile:
    is_matrix = place in BLOCKS
    if _is_anndata(content) and is_matrix:
        layer, column = options.pop("sheet", None), options.pop("id_column", None)
        _require(place, "layer", layer, list(content.layers))
        _require(place, "column of var", column, list(content.var.columns))
        if content.X is None and not layer:
            raise _refusal(place, f"has no X. Name one of its layers as {place}_sheet.")
        return AnnDataFile(content, {}, layer, column)
    frame = _frame(place, content.obs if _is_anndata(content) else content)
    orientation = {"samples_in": None} if is_matrix else {}
    if not _is_numbered(frame.index):
        return FrameFile(_with_one_level(frame), orientation)
    if "id_column" in options or (column := _id_column(frame, is_matrix)) is not None:
        if "id_column" in options or not is_matrix:
            implied = {} if "id_column" in options else {"id_column": str(column)}
            return FrameFile(frame, orientation | implied, has_index=False)
        return FrameFile(frame.set_index(column), orientation)
    # Numbers that the user's own index holds are ids, although in a file they might only count.
    frame = frame.rename(columns={"sample": "sample_"}).rename_axis("sample")
    return FrameFile(frame, {"samples_in": "rows"} if is_matrix else {"id_column": "sample"})


def _frame(place: str, content: Any) -> pd.DataFrame:
    if isinstance(content, pd.Series):
        return content.to_frame(place if content.name is None else content.name)
    if isinstance(content, pd.DataFrame):
        return content
    if isinstance(content, Mapping) and place not in BLOCKS:
        return pd.DataFrame(content)
    if isinstance(content, np.ma.MaskedArray):
        content = np.ma.filled(content.astype(np.float64), np.nan)
    values = content.toarray() if hasattr(content, "toarray") else np.asarray(content)
    if values.ndim not in (1, 2) or (place not in BLOCKS and not values.dtype.names):
        forms = "an array of samples by features" if place in BLOCKS else "a dict of columns"
        raise _refusal(place, f"must be a path, a frame, AnnData or {forms}.")
    return pd.DataFrame(values, copy=False)


def _id_column(frame: pd.DataFrame, is_matrix: bool) -> Any:
    """The column that holds the ids of a frame whose index only numbers its rows, if one does."""
    leading = frame.iloc[:, :1].items() if is_matrix else frame.items()
    for number, (name, cells) in enumerate(leading):
        is_text = not pd.api.types.is_numeric_dtype(cells)
        is_whole = is_text or pd.api.types.is_integer_dtype(cells)
        if (
            number == 0
            and is_whole
            and (is_text or names_ids(str(name)))
            and (is_matrix or cells.is_unique)
        ):
            return name
        if number and is_whole and names_samples(str(name)) and cells.is_unique:
            return name
    return None


def _by_position(written: dict[str, Any], given: dict[str, Any]) -> dict[str, FrameFile]:
    """Those without any ids take the others', row for row."""
    bare = {
        place: each
        for place, each in written.items()
        if isinstance(each, FrameFile) and each.has_index and _counts_rows(each.frame.index)
    }
    if not bare:
        return {}
    first = next(iter(bare))
    named = {place: _sample_ids(each) for place, each in written.items() if place not in bare}
    # A frame was given its index by the user, so it pairs by that with one that has another.
    is_indexed = any(isinstance(given[place], pd.DataFrame | pd.Series) for place in bare) and any(
        not _is_numbered(getattr(given[place], "index", pd.Index([""]))) for place in named
    )
    ids = next(iter(named.values()), bare[first].frame.index)
    if is_indexed or len(written) < len(given) or not all(map(ids.equals, named.values())):
        raise _refusal(
            first,
            "has no sample ids, so it is unclear how its rows pair with the others'. Give it as "
            "a frame with the ids as its index.",
        )
    for place, each in bare.items():
        if len(each.frame) != len(ids):
            rows = counted(len(each.frame), "row")
            raise _refusal(
                place,
                f"has no sample ids, so it is paired by position, but it has {rows} and "
                f"{next(iter(named), first)} has {len(ids):,}. Put the samples in the rows.",
            )
    return {
        place: replace(each, frame=each.frame.set_axis(ids.rename("sample")))
        for place, each in bare.items()
    }


def _map(place: str, content: Any, features: pd.Index | None) -> FrameFile:
    """Groups, gene sets, regions or lengths. `features` are the block's, if they are known."""
    if isinstance(content, pd.DataFrame):
        return FrameFile(_with_one_level(content), {}, not _is_numbered(content.index))
    if isinstance(content, np.ndarray) and content.ndim == 1 and features is not None:
        if len(content) != len(features):
            raise _refusal(place, f"has {len(content):,} labels for {len(features):,} features.")
        content = pd.Series(content, features)
    if not isinstance(content, Mapping | pd.Series):
        raise _refusal(place, "must be a path, a frame, or a Series or dict by feature.")
    series = content if isinstance(content, pd.Series) else pd.Series(dict(content), dtype=object)
    has_lists, pairs = series.map(pd.api.types.is_list_like).any(), series.explode().dropna()
    keys, values = _texts(pairs.index), _texts(pairs)
    if place.endswith(".lengths"):
        return FrameFile(pd.DataFrame({"feature": keys, "length": values}), {}, has_index=False)
    # Sets list their members. So do groups, if it is those that the block has.
    lists_members = place == "gene_sets" or "." in place
    if features is not None and not lists_members:
        known = pd.Index(_texts(features))
        lists_members = known.isin(values).sum() > known.isin(keys).sum()
    members, groups = (values, keys) if has_lists and lists_members else (keys, values)
    options = {"id_column": "feature", "group_column": "group"}
    return FrameFile(pd.DataFrame({"feature": members, "group": groups}), options, has_index=False)


def _sample_ids(file: FrameFile | AnnDataFile) -> pd.Index:
    if isinstance(file, AnnDataFile):
        return pd.Index(file.data.obs_names)
    if file.has_index:
        return pd.Index(_texts(file.frame.index))
    names = _texts(file.frame.columns)
    column = names.index(name) if (name := file.options.get("id_column")) in names else 0
    return pd.Index(_texts(file.frame.iloc[:, column]))


def _features(file: FrameFile | AnnDataFile | None) -> pd.Index | None:
    if isinstance(file, AnnDataFile):
        return pd.Index(file.data.var[file.id_column] if file.id_column else file.data.var_names)
    return file.frame.columns if file and file.has_index else None


def _with_one_level(frame: pd.DataFrame) -> pd.DataFrame:
    """The first level of the index holds the ids, and the others become columns."""
    return (
        frame.reset_index(list(range(1, frame.index.nlevels))) if frame.index.nlevels > 1 else frame
    )


def _column(cells: Any) -> pa.Array:
    try:
        column = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed cells, which the reader will name.
        return pa.array(_texts(cells), pa.string())
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _texts(cells: Any) -> list[str]:
    """A whole number reads alike whether a missing cell has made its column one of floats."""
    return [
        "_".join(map(str, each))
        if isinstance(each, tuple)
        else ""
        if pd.isna(each)
        else str(int(each))
        if isinstance(each, float) and each.is_integer()
        else str(each)
        for each in cells.tolist()
    ]


def _holds_numbers(frame: pd.DataFrame) -> bool:
    return all(pd.api.types.is_numeric_dtype(each) for each in set(frame.dtypes))


def _is_nullable(frame: pd.DataFrame) -> bool:
    kinds = set(frame.dtypes)
    return len(kinds) > 1 or not isinstance(kinds.pop(), np.dtype)


def _is_numbered(index: pd.Index) -> bool:
    return index.name is None and pd.api.types.is_integer_dtype(index)


def _counts_rows(index: pd.Index) -> bool:
    return (
        index.name == "sample"
        and isinstance(index, pd.RangeIndex)
        and index.equals(pd.RangeIndex(len(index)))
    )


def _is_anndata(content: Any) -> bool:
    return all(hasattr(type(content), name) for name in ("obs", "var", "layers"))


def _is_path(content: Any) -> bool:
    return isinstance(content, str | os.PathLike)


def _require(place: str, what: str, name: str | None, names: list[str]) -> None:
    if name and name not in names:
        raise _refusal(
            place, f'has no {what} "{name}". It has {examples(names, shown=20) or "none"}.'
        )


def _refusal(place: str, fault: str) -> InputError:
    return InputError("invalid_request", f"{place} {fault}")
