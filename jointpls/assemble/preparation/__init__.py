"""The steps that normalise and filter a block."""
