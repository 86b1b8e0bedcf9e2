"""What one task leaves for the later ones: an outline in JSON, and its arrays beside it.

Nothing is pickled. A record is rebuilt only if it is a dataclass, named tuple or model of ours.
"""

import json
import sys
from dataclasses import fields, is_dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls.io.models import pack_table, unpack_table

SUFFIX = ".json"
OUR_PACKAGES = ("jointpls", "jointpls_engine")
# A mapped file stays open, and a job with many studies has thousands of small ones.
MAPPED_FROM_BYTES = 1 << 20


def save_part(path: Path, value: Any) -> None:
    """Write the outline to `path`. The arrays' files have its name, with a number."""
    numbers = count()

    def saved(array: Any) -> int:
        with path.with_suffix(f".{(number := next(numbers))}.npy").open("wb") as file:
            # Given the file itself, NumPy can cut it short on a full disk without an error.
            np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
        return number

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": saved(value)}
        if isinstance(value, pa.Table):
            return {"table": saved(pack_table(value))}
        if isinstance(value, pa.Array):
            return {"column": outline(pa.table({"column": value}))}
        if isinstance(value, dict):
            return {"dict": outline(list(value.items()))}
        if names := _field_names(kind := type(value)):
            parts = {name: outline(getattr(value, name)) for name in names}
            return {"record": [kind.__module__, kind.__name__, parts]}
        if isinstance(value, list | tuple):
            items = [outline(each) for each in value]
            return items if isinstance(value, list) else {"tuple": items}
        return value.item() if isinstance(value, np.generic) else value

    path.write_text(json.dumps(outline(value)))


def load_part(path: Path) -> Any:
    """The value that `save_part` wrote. Large arrays are mapped, and so shared between tasks."""

    def loaded(number: int) -> Any:
        file = path.with_suffix(f".{number}.npy")
        is_large = file.stat().st_size >= MAPPED_FROM_BYTES
        return np.load(file, mmap_mode="r" if is_large else None).view(np.ndarray)

    def rebuilt(outline: Any) -> Any:
        match outline:
            case {"array": number}:
                return loaded(number)
            case {"table": number}:
                return unpack_table(loaded(number))
            case {"column": table}:
                return rebuilt(table)["column"].combine_chunks()
            case {"dict": items}:
                return dict(rebuilt(items))
            case {"tuple": items}:
                return tuple(rebuilt(items))
            case {"record": [module, name, parts]}:
                kind = getattr(sys.modules.get(module), name, object)
                if module.partition(".")[0] not in OUR_PACKAGES or not _field_names(kind):
                    raise TypeError(f"{module}.{name} is no record of ours.")
                return kind(**{field: rebuilt(part) for field, part in parts.items()})
            case list():
                return [rebuilt(each) for each in outline]
        return outline

    return rebuilt(json.loads(path.read_text()))


def _field_names(kind: type) -> list[str]:
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return list(getattr(kind, "_fields", None) or getattr(kind, "model_fields", ()))
