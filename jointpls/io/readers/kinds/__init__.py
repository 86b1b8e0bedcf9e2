"""A reader for each kind of dataset, from a table to its stored files."""
