"""The tables, and connections to SQLite and Postgres."""
