"""Running a script of `loaders`."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from jointpls import limits
from jointpls.io.readers.containers.binary import damage_reported
from jointpls.io.readers.report import Report
from jointpls.io.readers.text.lines import check_size

_RUNNER = Path(__file__).parents[1] / "loaders" / "run.py"
# Room for the emptiest sheet within the limit, or for millions of R's strings.
_LEAST_MEMORY = 40 * limits.MAX_WORKBOOK_CELLS


def run_loader(
    script: str,
    arguments: Sequence[object],
    target: IO[bytes],
    report: Report,
    *,
    what: str,
    max_bytes: int,
    loaded_bytes: int = 0,
) -> None:
    """Copy up to `max_bytes` of what the script prints to `target`.

    `what` names the format for messages. `loaded_bytes` is the size of a file that is loaded whole.
    """
    memory = _LEAST_MEMORY + 5 * loaded_bytes
    command = [sys.executable, "-P", str(_RUNNER), script, str(memory), json.dumps(arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves memory.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as loader:
        assert loader.stdout
        size = 0
        while block := loader.stdout.read(limits.BLOCK_BYTES):
            check_size(size := size + len(block), max_bytes, report)
            target.write(block)
    if loader.returncode in (-signal.SIGABRT, -signal.SIGKILL):
        raise report.error(
            "too_large",
            f"as {what}, this does not fit the memory allowed for it, at most {memory:,} bytes. "
            "Save the table as CSV.",
        )
    with damage_reported(what, report):
        if loader.returncode:
            raise subprocess.CalledProcessError(loader.returncode, command)
