"""What a fit found, tested: its components and genes, their sets, what they follow, the verdict."""
