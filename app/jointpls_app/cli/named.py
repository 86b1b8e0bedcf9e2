"""Flags that say something of one named block, as in `--block-keep rna=20,10`."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from jointpls.data.named_blocks import name_fault


class ByName(argparse.Action):
    """Collects `NAME=VALUE` in a dict. `read` gives the value that the text stands for.

    If it `extends`, that is a list, and a name may come again to add to it.
    """

    def __init__(
        self, *, read: Callable[[str], Any], extends: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.read, self.extends = read, extends

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        name, text = self._parted(str(values))
        try:
            value = self.read(text)
        except (ValueError, argparse.ArgumentTypeError) as error:
            fault = f"is not valid JSON: {error}" if isinstance(error, ValueError) else f"- {error}"
            raise argparse.ArgumentError(self, f"the value for {name} {fault}") from None
        given = getattr(namespace, self.dest) or {}
        if name in given and not self.extends:
            fault = (
                f"two blocks are named {name}. Give each a name of its own."
                if self.dest == "block.data"
                else f"it is given twice for {name}. Give it once."
            )
            raise argparse.ArgumentError(self, fault)
        value = given.get(name, []) + value if self.extends else value
        setattr(namespace, self.dest, given | {name: value})

    def _parted(self, given: str) -> tuple[str, str]:
        """At the first `=`, which no name holds and a file's name may."""
        name, equals, text = given.partition("=")
        is_only_a_file = os.access(given, os.F_OK) and not os.access(text, os.F_OK)
        if not equals or is_only_a_file:
            fault = f"put the block's name first, as in {self.option_strings[0]} NAME={given}"
        elif unsafe := name_fault(name):
            fault = f"it takes {self.metavar}, and {unsafe}"
        elif not text:
            fault = f"nothing follows {given}. It takes {self.metavar}, with no space after the =."
        else:
            return name, text
        raise argparse.ArgumentError(self, fault)
