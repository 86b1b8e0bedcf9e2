"""Everything that is kept: database tables, the task queue, and files."""
