"""Prints a matrix or a data frame that R saved: a line of JSON, then its numbers as float64."""

import json
import sys
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType, parse_data

NUMBERS = (RObjectType.REAL, RObjectType.INT, RObjectType.LGL)
SECONDS = {"Date": 86_400, "POSIXct": 1}

Texts = list[str | None]


def main(path: str, wanted: str | None) -> None:
    """The JSON has `choices`, if `wanted` names none of several tables; else `found`, the class of
    what is no table; else `height`, `rows` (or null), `names`, and `texts` by column number.
    The other columns follow, one after another.
    """
    warnings.simplefilter("ignore")
    item = parse_data(Path(path).read_bytes()).object
    if not _is_table(item):
        tables = {name: each for name, each in _elements(item).items() if _is_table(each)}
        if not tables:
            return _say(found=(_attribute(item, "class") or ["list or vector"])[0])
        if (name := wanted or (next(iter(tables)) if len(tables) == 1 else "")) not in tables:
            return _say(choices=list(tables))
        item = tables[name]
    return (_print_frame if item.info.type is RObjectType.VEC else _print_matrix)(item)


def _print_matrix(matrix: RObject) -> None:
    attributes = _pairs(matrix.attributes)
    height, width = attributes["dim"].value.tolist()
    sides = attributes["dimnames"].value if "dimnames" in attributes else []
    rows, names = [_texts(side) or None for side in sides] or [None, None]
    if matrix.info.type in NUMBERS:
        _say(height=height, rows=rows, names=names, texts={})
        sys.stdout.buffer.write(_numbers(matrix).data)
    else:
        cells = _texts(matrix)
        texts = {i: cells[i * height : (i + 1) * height] for i in range(width)}
        _say(height=height, rows=rows, names=names, texts=texts)


def _print_frame(frame: RObject) -> None:
    columns: list[RObject] = frame.value
    labels = _pairs(frame.attributes)["row.names"]
    # Rows that were never named are stored as NA and their number.
    is_counted = labels.info.type in NUMBERS and np.isnan(_numbers(labels)[:1]).any()
    height = abs(int(labels.value[1])) if is_counted else len(labels.value)
    texts = {}
    for number, column in enumerate(columns):
        if column.info.type not in (*NUMBERS, RObjectType.STR) or len(column.value) != height:
            return _say(found="data frame with lists or tables for columns")
        if (cells := _as_text(column)) is not None:
            texts[number] = cells
    rows = None if is_counted else _texts(labels)
    _say(height=height, rows=rows, names=_attribute(frame, "names"), texts=texts)
    for number, column in enumerate(columns):
        if number not in texts:
            sys.stdout.buffer.write(_numbers(column).data)
    return None


def _as_text(column: RObject) -> Texts | None:
    """None for plain numbers."""
    classes = _attribute(column, "class")
    if column.info.type is RObjectType.STR:
        return _texts(column)
    if "integer64" in classes:  # Its bits are stored as if they were a float's.
        whole = np.ma.getdata(column.value).view(np.int64).tolist()
        return [None if value == -(2**63) else str(value) for value in whole]
    seconds = next((SECONDS[name] for name in classes if name in SECONDS), None)
    if "factor" not in classes and column.info.type is not RObjectType.LGL and not seconds:
        return None
    values = [None if np.isnan(value) else int(value) for value in _numbers(column)]
    if seconds:
        form = "%Y-%m-%d" if seconds > 1 else "%Y-%m-%d %H:%M:%SZ"
        return [
            None if value is None else datetime.fromtimestamp(value * seconds, UTC).strftime(form)
            for value in values
        ]
    words = ["", *_attribute(column, "levels")] if "factor" in classes else ["FALSE", "TRUE"]
    return [None if value is None else words[value] for value in values]


def _is_table(item: RObject) -> bool:
    if item.info.type is RObjectType.VEC:
        return "data.frame" in _attribute(item, "class")
    return item.info.type in (*NUMBERS, RObjectType.STR) and len(_attribute(item, "dim")) == 2


def _elements(item: RObject) -> dict[str, RObject]:
    """Those of a named list, or the objects of an .RData file."""
    if item.info.type is RObjectType.VEC:
        return dict(zip(map(str, _attribute(item, "names")), item.value, strict=False))
    return _pairs(item)


def _pairs(link: RObject | None) -> dict[str, RObject]:
    pairs = {}
    while link is not None and link.info.type is RObjectType.LIST and link.tag is not None:
        symbol = link.tag.referenced_object or link.tag
        pairs[str(_text(symbol.value))], link = link.value
    return pairs


def _attribute(item: RObject, name: str) -> Texts:
    found = _pairs(item.attributes).get(name)
    return [] if found is None else _texts(found)


def _texts(vector: RObject) -> Texts:
    if vector.info.type in NUMBERS:
        return [f"{value:.15g}" for value in _numbers(vector)]
    return list(map(_text, vector.value or []))


def _text(characters: RObject) -> str | None:
    text = convert_char(characters, default_encoding="utf-8")
    return text.decode("cp1252") if isinstance(text, bytes) else text


def _numbers(vector: RObject) -> NDArray[np.float64]:
    return np.ma.filled(vector.value.astype(np.float64, copy=False), np.nan)


def _say(**facts: Any) -> None:
    print(json.dumps(facts), flush=True)
