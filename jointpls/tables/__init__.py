"""A fit as the tables that users download."""
