"""Binary files that hold a table or a matrix."""
