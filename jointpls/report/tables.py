"""Result tables a page at a time: filtered, searched and sorted by Arrow."""

from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.notices import examples, quoted
from jointpls.report.finished import Finished
from jointpls.report.queries import BadParameter, TableQuery

SELECTION = "_selection"  # after a block's name: a table that no file holds
# Up to this share of the rows, picking out the first ones beats sorting all.
FIRST_SHARE = 0.05


def table_names(job: Finished) -> list[str]:
    joined = [block + SELECTION for block in job.sides if job.has(f"{block}_selected.csv")]
    return [path for path in job.files if path.endswith(".csv")] + joined


def page(job: Finished, name: str, query: TableQuery) -> dict[str, Any]:
    table = job.table(name) if job.has(name) else selection(job, name.removesuffix(SELECTION))
    width = job.width(name) if job.has(name) else table.num_columns
    for condition in query.where:
        table = table.filter(_meets(table, condition))
    if text := query.search.strip():
        texts = [each.cast(pa.string()) for each in table.columns if _type(each.type) == "text"]
        found = (pc.match_substring(each, text, ignore_case=True) for each in texts)
        table = table.filter(reduce(pc.or_kleene, found, pa.repeat(False, len(table))))
    if query.sort is None:
        shown = table.slice(min(query.offset, len(table)), query.limit)
    else:
        column = _column(table, query.sort, "sort")
        order = first_rows(column, query.offset + query.limit, descending=query.descending)
        shown = table.take(order[query.offset :])
    return rows(shown) | {"total": len(table), "width": width}


def rows(table: pa.Table) -> dict[str, Any]:
    return {
        "columns": [{"name": each.name, "type": _type(each.type)} for each in table.schema],
        "rows": list(zip(*(each.to_pylist() for each in table.columns), strict=True)),
        "total": len(table),
    }


def first_rows(column: pa.ChunkedArray, count: int, *, descending: bool = False) -> pa.Array:
    """The places of the first `count` values once sorted. Ties keep their order; gaps come last."""
    order = "descending" if descending else "ascending"
    column = column.cast(pa.string()) if _type(column.type) == "text" else column
    column = column.combine_chunks()
    if count < FIRST_SHARE * len(column) and _type(column.type) == "number":
        last = column.take(pc.select_k_unstable(column, count, [("", order)]))
        if len(last) == count and pc.is_finite(last[-1]).as_py():
            reaches = pc.greater_equal if descending else pc.less_equal
            places = pc.indices_nonzero(reaches(column, last[-1]))
            return places.take(pc.array_sort_indices(column.take(places), order=order)[:count])
    return pc.array_sort_indices(column, order=order)[:count]


def selection(job: Finished, block: str) -> pa.Table:
    """The selected features with their stability: two of the stored tables side by side."""
    return pa.concat_tables(
        with_stability(job, block, each, job.table(f"{block}_selected.csv", component=each))
        for each in job.components
    )


def with_stability(job: Finished, block: str, component: str, selected: pa.Table) -> pa.Table:
    """Some of one component's rows of the selected features, with what the bootstrap adds."""
    if job.has(f"{block}_stability.csv"):
        rates = job.table(f"{block}_stability.csv")
        rates = rates.filter(pc.is_in(rates["feature"], selected["feature"]))
        rates = rates.filter(pc.equal(rates["component"], component))
        places = pc.index_in(_keys(selected), _keys(rates))
        for name in ("rate", "stable", "low", "high"):
            selected = selected.append_column(name, rates[name].take(places))
    return selected if job.has(f"{block}_groups.csv") else selected.drop_columns("group")


def _keys(table: pa.Table) -> pa.ChunkedArray:
    if "study" not in table.column_names:
        return table["feature"]
    return pc.binary_join_element_wise(table["feature"], table["study"], "\0")


def _meets(table: pa.Table, condition: str) -> pa.ChunkedArray:
    name, _, value = condition.partition("=")
    column = _column(table, name, "where")
    if _type(column.type) == "text":
        return pc.equal(column.cast(pa.string()), value)
    if _type(column.type) == "boolean" and value in ("true", "false"):
        return pc.equal(column, value == "true")
    raise BadParameter(
        "where",
        f"where cannot compare {quoted(name)} with {quoted(value)}. It takes a column of text "
        "with any value, or a column of true and false with one of those.",
    )


def _column(table: pa.Table, name: str, parameter: str) -> pa.ChunkedArray:
    if name not in table.column_names:
        known = examples(table.column_names, shown=20)
        message = f"{parameter}: this table has no column {quoted(name)}. Choose from {known}."
        raise BadParameter(parameter, message)
    return table.column(table.column_names.index(name))


def _type(kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        return "number"
    if pa.types.is_integer(kind):
        return "integer"
    return "boolean" if pa.types.is_boolean(kind) else "text"
