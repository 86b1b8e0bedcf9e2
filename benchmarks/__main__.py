"""Print the benchmark tables, for whichever peers are installed."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import blocks, goals, library, peers, service
from benchmarks.comparison import compare
from benchmarks.report import COMPARISON_HEADER, FIGURE_HEADER, LIBRARY_HEADER, Figure
from benchmarks.rows import GO2PLS_TWINS, ROWS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose title has this")
    parser.add_argument("--library", action="store_true", help="only the rows with no service")
    parser.add_argument("--no-peers", action="store_true", help="time jointpls alone")
    parser.add_argument("--tiny", action="store_true", help="tiny data, to see that it all runs")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated data")
    parser.add_argument(
        "--real-data", type=Path, metavar="DIR", help="with down_syndrome/ and breast_tcga/"
    )
    options = parser.parse_args()

    blas = [f"{each['internal_api']} ({each.get('architecture')})" for each in threadpool_info()]
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}"
    print(f"{os.cpu_count()} cores", versions, *blas, sep=", ")
    print(*(f"{name} {peers.version(name) or 'not installed'}" for name in peers.NAMES), sep=", ")

    with tempfile.TemporaryDirectory() as scratch:
        folder, seed, peer_seconds = Path(scratch), options.seed, {}
        if options.library or not options.only:
            print(f"\n{LIBRARY_HEADER}")
            for race in library.races(
                folder, seed, tiny=options.tiny, with_peers=not options.no_peers
            ):
                print(race, flush=True)
            print(f"\n{FIGURE_HEADER}")
            print(Figure("`import jointpls`", library.import_seconds(folder), "s", at_most=0.3))
        if options.library:
            return
        large = GO2PLS_TWINS.tiny() if options.tiny else GO2PLS_TWINS
        with service.started() as running:
            print(f"\n{COMPARISON_HEADER}")
            for row in (row.tiny() if options.tiny else row for row in ROWS):
                if options.only in row.title:
                    result = compare(row, running, folder, seed, with_peer=not options.no_peers)
                    peer_seconds[row.title] = result.peer_seconds
                    print(result, flush=True)
            for result in blocks.comparisons(
                *(running, folder, seed, options.real_data),
                only=options.only,
                tiny=options.tiny,
                with_peers=not options.no_peers,
            ):
                print(result, flush=True)
            if options.only not in FIGURE_HEADER:
                return
            print(f"\n{FIGURE_HEADER}")
            print(*goals.small_studies(running, folder, options.real_data), sep="\n", flush=True)
            figures = goals.large_study(large, running, folder, seed, peer_seconds.get(large.title))
            print(*figures, sep="\n", flush=True)
        print(*goals.scaling(large, folder, seed))


if __name__ == "__main__":
    main()
