"""Blocks as the methods see them: standardised and deflated, without being copied."""
