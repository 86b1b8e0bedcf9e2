"""The statistical checks of docs/validation.md. The tests run the same functions a few times."""
