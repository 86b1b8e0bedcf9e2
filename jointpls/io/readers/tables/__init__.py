"""A table with a header, and what its names, ids and numbers mean."""
