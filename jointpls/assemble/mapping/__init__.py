"""What a block's features are: their groups, genes, positions and alleles."""
