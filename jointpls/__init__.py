"""Sparse and group PLS and O2PLS for omics data."""
