"""Matrices, sheets, maps and regions, from files or from memory."""
