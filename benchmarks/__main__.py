"""Print the benchmark tables, for whichever peers are installed."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import goals, peers, service
from benchmarks.fits import FITS, GO2PLS_TWINS
from benchmarks.report import COMPARISON_HEADER, FIGURE_HEADER


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose title has this")
    parser.add_argument("--no-peers", action="store_true", help="time jointpls alone")
    parser.add_argument("--tiny", action="store_true", help="tiny data, to see that it all runs")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated data")
    options = parser.parse_args()

    blas = ", ".join(
        f"{each['internal_api']} ({each.get('architecture')})" for each in threadpool_info()
    )
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, NumPy {np.__version__}, {blas}"
    )
    installed = {name: peers.version(name) for name in [*peers.R_PACKAGES, "ikpls"]}
    print(", ".join(f"{name} {found or 'not installed'}" for name, found in installed.items()))

    with tempfile.TemporaryDirectory() as scratch, service.started() as running:
        folder, seed = Path(scratch), options.seed
        print(f"\n{COMPARISON_HEADER}")
        for row in FITS:
            if options.only in row.title:
                row = row.tiny() if options.tiny else row
                print(
                    row.measure(running, folder, seed, with_peer=not options.no_peers), flush=True
                )
        if options.only in FIGURE_HEADER:
            print(f"\n{FIGURE_HEADER}")
            large = GO2PLS_TWINS.tiny() if options.tiny else GO2PLS_TWINS
            print(*goals.large_study(large, running, folder, seed), sep="\n")
            print(*goals.small_study(running, folder), sep="\n")


if __name__ == "__main__":
    main()
