"""Runs another script of this folder within a cap on its memory.

Arguments: the script's name, the cap in bytes, and the arguments of its `main` as JSON.
"""

import json
import os
import resource
import runpy
import sys
from pathlib import Path


def main(script: str, memory_bytes: int, arguments: list[object]) -> None:
    inherited, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and not 0 <= inherited < memory_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the user's data.
    try:
        runpy.run_path(str(Path(__file__).with_name(f"{script}.py")))["main"](*arguments)
    except MemoryError:
        os.abort()  # As native libraries do.


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3]))
