"""Reading users' files, and our own stored formats."""
