"""An argument parser that refuses a repeated flag, of which argparse would keep the last."""

import argparse
from collections.abc import Sequence
from typing import Any


class StrictParser(argparse.ArgumentParser):
    """Only flags that append or extend may be repeated. Its subcommands are strict too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        self.register("action", None, Once)


class Once(argparse.Action):
    """Stores its value, or its `const` if it takes none."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        # By destination, so that --no-cv after --cv counts too.
        spellings = vars(namespace).setdefault("spellings", {})
        if earlier := spellings.get(self.dest):
            fault = "is given twice" if earlier == option_string else f"repeats {earlier}"
            parser.error(f"{option_string} {fault}. Give it once.")
        spellings[self.dest] = option_string
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)
