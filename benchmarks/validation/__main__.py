"""Print the tables of docs/validation.md."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.validation import block_designs, blocks, camera, designs, lists, tuning

PLANTED = "false share | recall | recall, plain test | papers' rule: false share | recall"
BLOCKS = (
    "design | false share | recall | scores | right blocks | other method: recall | scores "
    "| complete samples: recall"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="data sets for each row")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("tables", nargs="*", help="left out: all that need nothing else")
    options = parser.parse_args()
    runs, data = options.runs, options.data
    chosen_on, held_back = designs.chosen_on(data), designs.held_back(data)
    assays = block_designs.CHOSEN_ON | (held_back_assays := block_designs.held_back(data))
    tables: dict[str, tuple[str, Callable[[], Iterable[lists.Row]]]] = {
        "held-back": (f"design | {PLANTED}", lambda: lists.planted(held_back, runs)),
        "chosen-on": (f"design | {PLANTED}", lambda: lists.planted(chosen_on, runs)),
        "noise": (
            "on noise | a component | any gene | any pathway | either",
            lambda: lists.under_the_null(chosen_on | held_back, runs),
        ),
        "counts": (
            "design | joint components found | F1, X | F1, Y | found from the dense start",
            lambda: tuning.recovery(runs),
        ),
        "shuffles": (
            "the blocks share | p ≤ 0.05 | p ≤ 0.01 | Q² | correlation | error rate | AUC",
            lambda: tuning.calibration(runs),
        ),
        "blocks-held-back": (BLOCKS, lambda: blocks.planted(held_back_assays, runs)),
        "blocks-chosen-on": (BLOCKS, lambda: blocks.planted(block_designs.CHOSEN_ON, runs)),
        "blocks-noise": (
            "on noise | p ≤ 0.05 | a component | any gene",
            lambda: blocks.under_the_null(assays, runs),
        ),
        "real": (
            "data | genes listed | overlap, all lists | first list | decoys",
            lambda: lists.real(data, runs),
        ),
        "camera": (
            "design | ours | camera | camera, correlation 0.01 | rank correlation of the p-values",
            lambda: camera.beside_camera(runs),
        ),
        "mofa": ("design | ours | mofapy2", lambda: blocks.beside_mofa(assays, runs)),
    }
    for name in options.tables or list(tables)[: 9 if data else 8]:
        header, rows = tables[name]
        print(f"\n| {header} |\n|{' --- |' * (header.count('|') + 1)}")
        for row in rows():
            print(f"| {' | '.join(row)} |", flush=True)


main()
