"""Printing text that may come from a user's files."""

import sys


class CommandError(Exception):
    """Ends the command with this message and a non-zero status."""


def say(text: str = "") -> None:
    print(harmless(text), flush=True)


def complain(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def harmless(text: str) -> str:
    """With control characters spelt out, so that no file can steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
