"""Rerun both papers' simulation studies: print the tables, and draw Gu's figures."""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks.papers import figures, group_sizes, pleiotropy, six_methods
from benchmarks.papers.runs import Runner, runner
from jointpls.machine import available_cores

IMAGES = Path(__file__).parents[2] / "docs/images"
STUDIES = ("gu1", "gu2", "broc")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--only", choices=STUDIES, help="one study")
    parser.add_argument(
        "--runs",
        type=_at_least(2),
        metavar="N",
        help="of every setting (default: 1,000 for gu1, 15 to 250 for gu2, 50 for broc)",
    )
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="(default: 0)")
    parser.add_argument(
        "--workers", type=_at_least(1), metavar="N", help="processes (default: one per core)"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="for the figures (default: docs/images)"
    )
    parser.add_argument(
        "--tiny", action="store_true", help="two runs and no large samples, to see that it all runs"
    )
    options = parser.parse_args()
    if options.tiny and not options.out:
        parser.error("--tiny needs --out, so that it does not replace the manual's figures")
    options.out, options.runs = options.out or IMAGES, options.runs or 2 * options.tiny
    options.out.mkdir(parents=True, exist_ok=True)

    with runner(options.workers or available_cores(), options.seed) as running:
        for name, study in zip(STUDIES, (_gu_1, _gu_2, _broc), strict=True):
            if options.only in (None, name):
                print(*study(running, options), sep="\n", end="\n", flush=True)


def _gu_1(running: Runner, options: argparse.Namespace) -> list[str]:
    runs = dict.fromkeys(group_sizes.NOISES, options.runs or group_sizes.USUAL_RUNS)
    results = running.repeat(group_sizes.measure, runs)
    figures.save(figures.selection_rates(results), options.out / "gu-1-selection.png")
    figures.save(figures.importance_densities(results), options.out / "gu-2-importance.png")
    return group_sizes.tables(results)


def _gu_2(running: Runner, options: argparse.Namespace) -> list[str]:
    comparisons = six_methods.comparisons((30,) if options.tiny else tuple(six_methods.USUAL_RUNS))
    settings = {
        each for comparison in comparisons for series in comparison.rows for each in series.settings
    }
    runs = {each: options.runs or six_methods.USUAL_RUNS[each.samples] for each in sorted(settings)}
    results = running.repeat(six_methods.measure, runs)
    for comparison in comparisons:
        figures.save(
            figures.method_boxes(results, comparison), options.out / f"{comparison.name}.png"
        )
    return [
        table for comparison in comparisons for table in six_methods.tables(results, comparison)
    ]


def _broc(running: Runner, options: argparse.Namespace) -> list[str]:
    runs = dict.fromkeys(pleiotropy.SETTINGS, options.runs or pleiotropy.USUAL_RUNS)
    return pleiotropy.tables(running.repeat(pleiotropy.measure, runs))


def _at_least(lowest: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return count


if __name__ == "__main__":
    main()
