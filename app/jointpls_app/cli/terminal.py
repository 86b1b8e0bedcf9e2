"""Printing text that may come from a user's files."""

import sys

from jointpls.progress import harmless


class CommandError(Exception):
    """Ends the command with this message and a non-zero status."""


def say(text: str = "") -> None:
    print(harmless(text), flush=True)


def complain(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)
