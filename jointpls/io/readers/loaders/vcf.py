"""Prints the genotypes of a VCF or BCF: a row of float64 for each alternate allele."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF
from numpy.typing import NDArray

MISSING, NO_SUCH_COPY = -1, -2
ANY_OTHER = ("<NON_REF>", "<*>")  # In a gVCF these follow the alleles that were seen.


def main(path: str, field: str | None, labels: str) -> None:
    """`field` is GT or DS; None takes the first that a variant has.

    The file `labels` gets a line of JSON with the samples, then a .bim's line for each row.
    """
    reader = VCF(path)
    with Path(labels).open("w", encoding="utf-8") as target:
        print(json.dumps(reader.samples), file=target)
        for variant in reader if reader.samples else ():
            fields = [each for each in ("GT", "DS") if each in variant.FORMAT]
            if not (chosen := next((each for each in fields if field in (None, each)), None)):
                continue
            alleles = [each for each in variant.ALT if each not in ANY_OTHER] or ["."]
            for number, allele in enumerate(alleles, 1):
                row = _copies(variant, number) if chosen == "GT" else _dosages(variant, number)
                sys.stdout.buffer.write(row.data)
                cells = variant.CHROM, variant.ID or ".", 0, variant.POS, allele, variant.REF
                print(*cells, sep="\t", file=target)


def _copies(variant: Any, allele: int) -> NDArray[np.float64]:
    *copies, _phase = variant.genotype.array().T
    if max(copy.max() for copy in copies) > len(variant.ALT):
        raise ValueError("A call names an allele that the variant does not have.")
    row = np.zeros(len(copies[0]))
    for copy in copies:
        row += copy == allele
    # As in PLINK, a male's X counts twice.
    row *= 1 + (copies[1] == NO_SUCH_COPY) if len(copies) > 1 else 2
    for copy in copies:
        row[copy == MISSING] = np.nan
    return row


def _dosages(variant: Any, allele: int) -> NDArray[np.float64]:
    values = variant.format("DS")[:, allele - 1]
    if values.dtype.kind == "U":  # The header did not declare it.
        raise ValueError("DS is not declared as a number.")
    return values.astype(np.float64).round(6)  # The digits beyond are float32's, not the file's.
