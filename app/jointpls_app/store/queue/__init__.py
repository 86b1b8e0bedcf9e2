"""Tasks: how they are added, claimed, recovered and announced."""
