"""Batched linear algebra, and passes over a large matrix on several cores."""
