"""The flags of `jointpls simulate`, kept apart so that `--help` loads no NumPy."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_SAMPLES = 10_000
MOST_BLOCKS, MOST_FEATURES = 16, 50_000


def add_scenarios(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Prints the `jointpls run` command that analyses the files."
    scenarios = parser.add_subparsers(
        title="scenarios", metavar="SCENARIO", dest="scenario", required=True
    )

    def scenario(name: str, purpose: str, samples: str) -> argparse.ArgumentParser:
        own = scenarios.add_parser(name, help=purpose, description=purpose)
        own.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the files")
        own.add_argument("--seed", type=_SEED, default=0, metavar="N", help="(default: 0)")
        own.add_argument("--samples", type=_SAMPLES, metavar="N", help=samples)
        return own

    first = scenario("gu1", "Gu's scenario 1: groups of unequal size", "(default: 30)")
    second = scenario("gu2", "Gu's scenario 2: joint and orthogonal parts", "(default: 30)")
    for each in (first, second):
        each.set_defaults(samples=30)
        each.add_argument(
            "--noise",
            type=_SHARE,
            default=0.5,
            metavar="SHARE",
            help="of each block's variance (default: 0.5)",
        )
    second.add_argument(
        "--orthogonal-strength",
        type=_RATIO,
        default=1.0,
        metavar="RATIO",
        help="the orthogonal scores' variance over the first joint score's (default: 1)",
    )
    second.add_argument(
        "--lean",
        type=_RATIO,
        default=0.0,
        metavar="RATIO",
        help="how much of the first joint loading is added to the orthogonal one (default: 0)",
    )

    broc = scenario(
        "broc", "Broc's cases: genotypes in two studies", "of both studies (default: the case's)"
    )
    broc.add_argument(
        "--case",
        type=int,
        choices=range(1, 9),
        required=True,
        metavar="1..8",
        help="odd cases have 200 samples, even ones 400; in 3, 4, 7 and 8 half the SNPs of a "
        "causal gene act, and more strongly; in 5 to 8 the studies have opposite effects",
    )
    broc.add_argument(
        "--signs",
        choices=["balanced", "tossed"],
        default="balanced",
        help="of a gene's effects: half of each, or by a coin for each SNP (default: balanced)",
    )

    blocks = scenario(
        "blocks", "Several blocks and an outcome, with samples that lack a block", "(default: 150)"
    )
    blocks.set_defaults(samples=150)
    blocks.add_argument(
        "--features",
        type=_widths,
        default=[600, 300, 100],
        metavar="LIST",
        help="of each block, separated by commas (default: 600,300,100)",
    )
    blocks.add_argument(
        "--absent",
        type=_within(float, 0, math.nextafter(0.5, 1), "a share from 0 to 0.5"),
        default=0.2,
        metavar="SHARE",
        help="of the samples, that each block lacks (default: 0.2)",
    )
    blocks.add_argument(
        "--orthogonal-strength",
        type=_RATIO,
        default=2.0,
        metavar="RATIO",
        help="the variance of a block's own factor over the strongest signal's (default: 2)",
    )


def _widths(text: str) -> list[float]:
    widths = [_FEATURES(each) for each in text.split(",")]
    if not 2 <= len(widths) <= MOST_BLOCKS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of 2 to {MOST_BLOCKS} numbers")
    return widths


def _within(kind: type[float], low: float, beyond: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := kind(text)) < beyond:
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


_SEED = _within(int, 0, math.inf, "a whole number of 0 or more")
_SAMPLES = _within(int, 10, MOST_SAMPLES + 1, f"a whole number from 10 to {MOST_SAMPLES:,}")
_FEATURES = _within(int, 15, MOST_FEATURES + 1, f"a whole number from 15 to {MOST_FEATURES:,}")
_SHARE = _within(float, 0, 1, "a share from 0 to under 1")
_RATIO = _within(float, 0, 1000, "a number from 0 to under 1,000")
