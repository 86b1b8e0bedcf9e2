"""The variants of a genotype file: their names, alleles and positions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.datafiles import VALUES_FILE, save_alleles, save_matrix_ids, save_regions
from jointpls.io.readers.genotypes.plink import VARIANT_COLUMNS, allele_table
from jointpls.io.readers.kinds.regions import are_placed, plain_chromosomes, read_positions
from jointpls.io.readers.kinds.values_file import finish_values
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import are_repeated, check_ids, numbered
from jointpls.io.readers.tables.labels import composed
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.text.cells import Indices, Mask

BIM_COLUMNS = [*VARIANT_COLUMNS, "A1", "A2"]


@dataclass(frozen=True)
class Variants:
    """One for each alternate allele of each line."""

    ids: pa.Array
    alleles: pa.Table
    regions: pa.Table  # of those that have a position
    included: Mask
    alternates: Indices  # how many each line has

    @classmethod
    def of(cls, columns: list[pa.StringArray], lines: Indices, report: Report) -> Self:
        """From the lines' chromosomes, ids, positions, counted alleles and other alleles."""
        listed = pc.split_pattern(columns[3], ",")
        owners = pc.list_parent_indices(listed).to_numpy()
        chromosomes, ids, bases, _, other = (column.take(owners) for column in columns)
        counted, lines = listed.flatten(), lines[owners]
        included = ~matching(bases, "^-")  # PLINK marks a variant as excluded by a minus sign.
        positions = read_positions(pc.utf8_ltrim(bases, "-"), lines, report)

        ids, unnamed = composed(ids), matching(ids, r"^\.?$")
        ids = pc.if_else(unnamed, pc.binary_join_element_wise(chromosomes, bases, ":"), ids)
        report.warn_of("variants_named", "variants without an id are named", ids.filter(unnamed))
        shared = are_repeated(ids)
        ids = numbered(
            pc.if_else(shared, pc.binary_join_element_wise(ids, counted, other, "_"), ids)
        )
        finding = "variants that share an id keep their alleles"
        report.warn_of("alleles_kept", finding, ids.filter(shared))
        check_ids(ids, "variant id", lambda row: f"line {lines[row]}", report)
        finding = "as in PLINK, variants at a negative position were left out"
        report.warn_of("variants_excluded", finding, ids.filter(~included))

        chromosomes = plain_chromosomes(chromosomes)
        placed = are_placed(chromosomes, positions, positions) & included
        regions = {
            "group": ids.filter(placed),
            "chromosome": chromosomes.filter(placed),
            "start": positions[placed],
            "end": positions[placed],
            "strand": pa.nulls(int(placed.sum()), pa.string()),
        }
        alleles = allele_table(ids, counted, other)
        return cls(ids, alleles, pa.table(regions), included, np.bincount(owners))


def save_genotypes(folder: Path, variants: Variants, samples: pa.Array, report: Report) -> None:
    """Complete a dataset whose included variants have been streamed into `VALUES_FILE`."""
    if not len(ids := variants.ids.filter(variants.included)):
        raise report.error("no_rows", "every variant is excluded by its negative position.")
    finish_values(folder / VALUES_FILE, len(ids), np.ones(len(samples), bool), by_column=False)
    save_matrix_ids(folder, ids, samples, "variant", "columns")
    save_alleles(folder, variants.alleles.filter(variants.included))
    if len(variants.regions):
        save_regions(folder, variants.regions)
