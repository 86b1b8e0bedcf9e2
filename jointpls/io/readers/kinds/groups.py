"""A map from features to groups, many to many, with or without a header."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.io.csv_export import text_bytes
from jointpls.io.datafiles import save_groups
from jointpls.io.readers.formats.geo import assigned_symbols
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_id_lengths, has_row_labels, warn_of_dates
from jointpls.io.readers.tables.labels import composed, warn_of_similar_labels
from jointpls.io.readers.tables.names import (
    CHROMOSOME,
    LINEAGE,
    map_level,
    names_ids,
    names_sets,
    plain,
)
from jointpls.io.readers.tables.numbers import are_missing, matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import ROWS_SAMPLED, id_pattern
from jointpls.notices import InputError, quoted
from jointpls.request.datasets import DatasetSpec

# Most telling first.
_GROUP_NAMES = (
    *(
        "group",
        "ucscrefgenename",
        "genesymbol",
        "entrezgenesymbol",
        "symbol",
        "hgncsymbol",
        "genename",
        "gene",
    ),
    *("geneassignment", "ilmngene"),
    *("pathway", "geneset", "gsname", "term", "module", "cluster"),
    *("taxon", "taxonomy"),
)
_NO_GROUP = ("-", "--", "---")
_SYMBOL = r"^([A-Z][A-Z0-9_.:-]*|[A-Za-z]\S*\d\S*)$"


def read_groups(table: Table, spec: DatasetSpec, folder: Path) -> None:
    report = table.report
    id_column, group_column = _choose_columns(table, spec)
    if not spec.id_column and re.fullmatch(CHROMOSOME, plain(table.name(id_column))):
        raise positions_are_no_map(report)
    (features, cells), lines = table.hold([id_column, group_column])
    is_named = table.has_header or spec.id_column or spec.group_column
    has_header = bool(is_named) or _has_header(table, id_column, group_column, cells)
    if has_header:
        table.require_rows()
    else:
        features = pa.concat_arrays([table.names[id_column : id_column + 1], features])
        cells = pa.concat_arrays([table.names[group_column : group_column + 1], cells])
        lines = np.insert(lines, 0, table.header_line)

    if plain(table.name(group_column)) == "geneassignment":
        cells = assigned_symbols(cells)
    rows, groups = split_lists(cells, table.name(group_column), report)
    if not len(groups):
        raise report.error(
            "no_groups",
            f"column {quoted(table.name(group_column))} names no group. "
            "Fill it in, or set group_column to the column that does.",
        )
    store_groups(
        folder,
        features.take(rows),
        groups,
        table.name(group_column),
        lambda i: f"line {lines[rows[i].as_py()]}",
        report,
        are_sets=has_header and names_sets(table.name(group_column)),
    )


def store_groups(
    folder: Path,
    features: pa.Array,
    groups: pa.Array,
    column: str,
    place: Callable[[int], str],
    report: Report,
    *,
    are_sets: bool,
) -> None:
    """Check the pairs and save them. `column` is that of the groups, `place` that of a pair."""
    for ids, noun in ((features, "feature id"), (groups, "group name")):
        check_id_lengths(ids, noun, place, report)
    names = pc.unique(groups)
    warn_of_dates(pa.concat_arrays([features, names]), report)
    warn_of_similar_labels(names, column, report)
    save_groups(folder, features, groups, are_sets=are_sets)


def positions_are_no_map(report: Report) -> InputError:
    return report.error(
        "wrong_kind",
        "this file gives positions on chromosomes, not the groups of features. "
        "Upload it as kind=regions.",
    )


def _choose_columns(table: Table, spec: DatasetSpec) -> tuple[int, int]:
    """The columns of the features and of the groups."""
    report, names = table.report, table.leading_names()
    ids = table.find_column(spec.id_column, "id_column") if spec.id_column else None
    groups = table.find_column(spec.group_column, "group_column") if spec.group_column else None
    if ids is not None and ids == groups:
        raise report.error(
            "same_column", "id_column and group_column name the same column. Change one of them."
        )
    if ids is None and table.id_column != groups:
        ids = table.id_column
    free = [i for i in range(int(has_row_labels(table)), len(names)) if i not in (ids, groups)]
    is_guess = groups is None and len(free) > (2 if ids is None else 1)
    if ids is None:
        ids = free[0] if groups is not None else _finest(names, free)
        is_guess |= ids != free[0]
        free.remove(ids)
    if groups is None:
        known = (i for name in _GROUP_NAMES for i in free if plain(names[i]) == name)
        groups = next(known, free[0])
    if is_guess:
        report.warn(
            "group_column_guessed",
            f"features were taken from column {ids + 1} ({quoted(table.name(ids))}) and groups "
            f"from column {groups + 1} ({quoted(table.name(groups))}). "
            "Set id_column and group_column to choose others.",
        )
    return ids, groups


def _finest(names: list[str], columns: list[int]) -> int:
    """The first column, unless its name says that it groups another: `pathway,gene`."""
    level = map_level(names[columns[0]])
    if level == 2 or (level == 1 and len(columns) == 2):
        finer = (i for i in columns if map_level(names[i]) in range(level))
        return next(finer, columns[0])
    return columns[0]


def _has_header(table: Table, id_column: int, group_column: int, cells: pa.Array) -> bool:
    """In doubt, no: a header kept as a member matches nothing, but a member dropped is lost."""
    feature, group = table.name(id_column), table.name(group_column)
    is_known = [names_ids(name) or map_level(name) is not None for name in (feature, group)]
    if all(is_known) or not table.name(0):
        return True
    if pc.index(cells, group).as_py() >= 0:
        return False
    if any(is_known) and not any(map(str.isdigit, feature)):
        return True
    ids = table.sample(id_column)
    could_be_symbols = feature.isupper() or any(map(str.isdigit, feature + group))
    if len(ids) < 3 or not id_pattern(ids) or could_be_symbols:
        return False
    table.report.warn(
        "header_guessed",
        f"{quoted(feature)} and {quoted(group)} were taken for column names. "
        "If they are a feature and its group, add the header feature,group above them.",
        f"line {table.header_line}",
    )
    return True


def split_lists(cells: pa.Array, column: str, report: Report) -> tuple[pa.Array, pa.Array]:
    """Every group that the cells list, with the index of its cell."""
    rows, cells = pa.array(np.arange(len(cells))), composed(cells)
    for separator in () if _are_lineages(cells, column) else ("///", ";", "|", ","):
        if not (count := text_bytes(cells).count(separator.encode())):
            continue
        if len(cells) + count > limits.MAX_MEMBERSHIPS:
            raise report.error(
                "too_large",
                f"more than {limits.MAX_MEMBERSHIPS:,} groups are listed. "
                "Keep only the features that you measured.",
            )
        if separator in "|," and not _separates_groups(separator, pc.unique(cells), report):
            continue
        lists = pc.split_pattern(cells, separator)
        rows = rows.take(pc.list_parent_indices(lists))
        cells = pc.utf8_trim_whitespace(lists.flatten())
    is_group = ~are_missing(cells, *_NO_GROUP)
    return rows.filter(is_group), cells.filter(is_group)


def _are_lineages(cells: pa.Array, column: str) -> bool:
    """A lineage is one name. Split, it would join unrelated taxa under "g__" or "Bacteria"."""
    top = cells[:ROWS_SAMPLED]
    is_named = plain(column) in ("taxon", "taxonomy", "lineage", "consensuslineage")
    return is_named or 2 * int(matching(top, LINEAGE).sum()) > len(top)


def _separates_groups(separator: str, names: pa.Array, report: Report) -> bool:
    """Titles contain commas and pipes too. The parts of a list are symbols, or occur alone."""
    joined = names.filter(pc.match_substring(names, separator))
    parts = pc.unique(pc.utf8_trim_whitespace(pc.split_pattern(joined, separator).flatten()))
    occurs_alone = pc.is_in(parts, names).to_numpy(zero_copy_only=False)
    is_list = bool(np.mean(occurs_alone | matching(parts, _SYMBOL)) >= 0.75)
    example = quoted(joined[0].as_py())
    if is_list:
        report.warn(
            "group_lists_split",
            f'cells such as {example} were read as lists of groups. If "{separator}" is part of '
            "the names, replace it.",
        )
    else:
        report.warn(
            "group_names_kept",
            f'cells such as {example} were read as one group each. To list several, use ";".',
        )
    return is_list
