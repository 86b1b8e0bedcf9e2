"""Repeating a simulation on all cores. A run depends on the seed, its setting and its number."""

import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from typing import TypeVar
from zlib import crc32

import numpy as np
from threadpoolctl import threadpool_limits

from jointpls_engine.linalg.algebra import Array

Setting = TypeVar("Setting")
Measure = Callable[[np.random.Generator, Setting], Array]


@dataclass(frozen=True)
class Runner:
    pool: ProcessPoolExecutor
    seed: int

    def repeat(
        self, measure: Measure[Setting], runs: Mapping[Setting, int]
    ) -> dict[Setting, Array]:
        """For each setting, what `measure` gives in each of its runs: (runs, …)."""
        pending = {
            setting: self.pool.map(
                partial(one_run, measure, self.seed, setting),
                range(count),
                chunksize=1 + count // 50,
            )
            for setting, count in runs.items()
        }
        results = {}
        for setting, outcomes in pending.items():
            results[setting] = np.array(list(outcomes))
            print(f"{len(results)}/{len(runs)}: {setting}", file=sys.stderr, flush=True)
        return results


@contextmanager
def runner(workers: int, seed: int) -> Iterator[Runner]:
    pool = ProcessPoolExecutor(workers, get_context("spawn"), _use_one_thread)
    try:
        yield Runner(pool, seed)
    finally:
        pool.shutdown(cancel_futures=True)


def one_run(measure: Measure[Setting], seed: int, setting: Setting, number: int) -> Array:
    return measure(np.random.default_rng([seed, crc32(repr(setting).encode()), number]), setting)


def _use_one_thread() -> None:
    threadpool_limits(1)
