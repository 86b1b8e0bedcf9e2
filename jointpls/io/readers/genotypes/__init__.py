"""Genotypes, with the allele that each variant counts."""
