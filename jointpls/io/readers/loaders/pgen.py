"""Prints the dosages of a PLINK 2 .pgen: a row of float64 for each alternate allele."""

import sys

import numpy as np
from pgenlib import PgenReader

MISSING = -9


def main(path: str, samples: int, plan: str) -> None:
    """`plan` is a .npy file (variants, 2): the alternate alleles of each, and 1 if it is wanted."""
    counts, wanted = np.load(plan).T
    offsets = np.cumsum([0, *(counts + 1)]).astype(np.uintp) if counts.max() > 1 else None
    row = np.empty(samples)
    with PgenReader(path.encode(), samples, len(counts), allele_idx_offsets=offsets) as reader:
        for variant in np.flatnonzero(wanted).tolist():
            for allele in range(1, counts[variant] + 1):
                reader.read_dosages(variant, row, allele_idx=allele)
                row[row == MISSING] = np.nan
                sys.stdout.buffer.write(row.data)
