"""One module for each format: how to recognise it by its content, and what it settles."""
