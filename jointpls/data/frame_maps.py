"""Maps in memory: frames, Series, dicts and arrays of labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.data.frame_files import (
    GeneSetsFile,
    TableFile,
    identifying,
    is_numbered,
    refusal,
    texts,
)
from jointpls.notices import counted


def map_file(
    place: str, content: Any, sides: list[list[str]], known: set[str]
) -> TableFile | GeneSetsFile:
    """Groups, gene sets, regions or lengths.

    An array labels one of the block's `sides`. What is to be mapped is among the `known` names.
    Both are empty where that is in a file.
    """
    if isinstance(content, pd.DataFrame):
        if not is_numbered(content.index):
            names = [name or "id" for name in content.index.names]
            content = content.reset_index(names=names, allow_duplicates=True)
        elif content.shape[1] == 1:
            return map_file(place, content.iloc[:, 0], sides, known)
        return TableFile(texts(content.columns), [cells for _, cells in content.items()])
    if isinstance(content, np.ndarray | pd.Index | pd.Categorical) and content.ndim == 1:
        content = pd.Series(np.asarray(content, object), _labelled(place, len(content), sides))
    if isinstance(content, Mapping):
        content = pd.Series(list(content.values()), pd.Index(list(content)), dtype=object)
    if not isinstance(content, pd.Series):
        raise refusal(place, "must be a path, a frame, or a Series or dict by feature.")
    has_lists = any(map(pd.api.types.is_list_like, content))
    pairs = content.set_axis(identifying(content.index)).explode().dropna()
    keys, values = texts(pairs.index), texts(pairs)
    if not keys:
        raise refusal(place, "is empty. Leave it out, or check how it was made.")
    if known and is_numbered(content.index) and not has_lists and known.isdisjoint(keys):
        raise refusal(
            place,
            "has numbers where the features' names should be. Index it by feature; or if it is "
            "in the features' order, give it as an array, with to_numpy().",
        )
    if has_lists and (place == "gene_sets" or _lists_members(set(keys), set(values), known)):
        keys, values = values, keys
    if place == "gene_sets":
        members: dict[str, list[str]] = {}
        for gene, name in sorted(zip(keys, values, strict=True)):
            members.setdefault(name, []).append(gene)
        return GeneSetsFile(members)
    names = ["id", "length" if place.endswith(".lengths") else str(content.name or "group")]
    names[0] += "_" * (names[1] == "id")
    options = {} if place.endswith(".lengths") else {"id_column": names[0]}
    return TableFile(names, [pa.array(keys), pa.array(values)], options)


def group_names(file: object) -> set[str]:
    """Those that a map in memory may have."""
    columns = file.columns[1:] if isinstance(file, TableFile) else []
    return {name for cells in columns for name in texts(pd.Series(cells))}


def _labelled(place: str, count: int, sides: list[list[str]]) -> list[str]:
    """The features that an array of `count` labels stands for."""
    if fitting := [side for side in sides if len(side) == count]:
        return fitting[0]
    found = f" for {len(sides[0]):,} features" if sides else ", and it is not known of what"
    raise refusal(
        place, f"has {counted(count, 'label')}{found}. Give it as a Series, indexed by feature."
    )


def _lists_members(keys: set[str], values: set[str], features: set[str]) -> bool:
    """Whether it lists each group's features, and not each feature's groups.

    Without the features it goes by number, and a wrong guess is refused for matching none.
    """
    if features:
        return len(values & features) > len(keys & features)
    return len(values) >= len(keys)
