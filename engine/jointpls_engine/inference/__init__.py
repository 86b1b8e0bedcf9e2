"""Tests of what a fit found: its genes, its components, and the sets and columns that they follow.

Each holds a block fixed and asks how often a random score would follow it as closely. So nothing is
assumed of the features, which may be counts, rare alleles or copies of each other.
"""

# Each fold is also learnt from by the others, which up to doubles a held-out statistic's variance.
FOLD_INFLATION = 2
