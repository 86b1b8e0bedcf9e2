"""A job's peak memory beside its estimate: the table of docs/faults.md."""

import argparse
import multiprocessing
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.validation.jobs import Lab, datasets_of, request_of
from jointpls.analyses import run_analysis
from jointpls.analyses.check import memory_bytes
from jointpls.request.analyses import Request, read_request
from jointpls.request.spec import JobSpec
from jointpls.runner import Runner
from jointpls_engine.linalg.algebra import Array, Indices

# What is left out only repeats what is done.
QUICKER: dict[str, Any] = {"cv": {"performance": False}, "bootstraps": 30}
ONE_FIT: dict[str, Any] = {"outcome": "trait", "components": 1, "cv": False, "permutations": 0}


@dataclass(frozen=True)
class NamedBlocks:
    blocks: Mapping[str, Array]
    rows: Mapping[str, Indices]  # the samples that each block has
    trait: Array
    request: Mapping[str, Any]

    def as_request(self) -> Request:
        named = {}
        for name, values in self.blocks.items():
            own = dict(datasets_of(Lab(values)))["x"]
            assert own.matrix
            ids = pa.array([f"s{number}" for number in self.rows[name]])
            named[name] = replace(own, matrix=replace(own.matrix, row_ids=ids))
        keep = {} if self.request["cv"] else {"keep": 100}
        fields = {"blocks": {name: {"data": name, **keep} for name in named}, **self.request}
        if "outcome" in fields:
            sheet = Lab(self.trait[:, None], sheet={"trait": self.trait})
            named["samples"], fields["samples"] = dict(datasets_of(sheet))["samples"], "samples"
        return read_request(JobSpec(**fields), named)


def _blocks(samples: int, *widths: int) -> list[Array]:
    """A tenth of each block's features follow two shared scores."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((samples, 2))
    blocks = [rng.standard_normal((samples, width)) for width in widths]
    for block in blocks:
        some = max(2, block.shape[1] // 10)
        block[:, :some] += scores @ rng.standard_normal((2, some))
    return blocks


def _pair(samples: int, p: int, q: int, **cv: int) -> Lab:
    x, y = _blocks(samples, p, q)
    return Lab(x, y, request=QUICKER | {"cv": QUICKER["cv"] | cv})


def _trait(samples: int, p: int, **cv: int) -> Lab:
    lab = _pair(samples, p, 2, **cv)
    assert lab.y is not None
    return Lab(lab.x, None, {"trait": lab.y[:, 0]}, {**lab.request, "outcome": "trait"})


def _in_sets(*, outcome: bool) -> Lab:
    rng = np.random.default_rng(0)
    sets = [rng.choice(2000, 100, replace=False) for _ in range(5000)]
    x, y = _blocks(100, 2000, 20)
    request = QUICKER | {"x_groups": "gene_sets", "gene_sets": None}
    if outcome:
        return Lab(x, None, {"trait": y[:, 0]}, request | {"outcome": "trait"}, sets=sets)
    return Lab(x, y, request=request, sets=sets)


def _classes(count: int, **request: Any) -> Lab:
    x, y = _blocks(3000, 200, 2)
    lines = [f"L{number % count}" for number in range(len(x))]
    return Lab(x, None, {"line": lines, "trait": y[:, 0]}, QUICKER | request)


def _several(samples: int, *widths: int, absent: float = 0, **request: Any) -> NamedBlocks:
    rng = np.random.default_rng(0)
    *blocks, trait = _blocks(samples, *widths, 2)
    rows = {f"b{n}": np.flatnonzero(rng.random(samples) >= absent) for n in range(len(widths))}
    values = {name: own[rows[name]] for name, own in zip(rows, blocks, strict=True)}
    return NamedBlocks(values, rows, trait[:, 0], QUICKER | request)


JOBS: dict[str, Callable[[], Lab | NamedBlocks]] = {
    "100 x 2,000 and 20": lambda: _pair(100, 2000, 20),
    "the same, in sets with 500,000 memberships": lambda: _in_sets(outcome=False),
    "those sets and an outcome": lambda: _in_sets(outcome=True),
    "100 repeats, 100 x 2,000 and 500": lambda: _pair(100, 2000, 500, repeats=100),
    "300 folds, 300 x 4,000 and 3,000": lambda: _pair(300, 4000, 3000, folds=300),
    "1,000 folds, 1,000 x 2,000 and 20": lambda: _pair(1000, 2000, 20, folds=1000),
    "1,000 folds, with an outcome": lambda: _trait(1000, 1000, folds=1000),
    "1,000 classes, 3,000 x 200": lambda: _classes(1000, outcome="line"),
    "1,000 classes of a covariate": lambda: _classes(1000, outcome="trait", covariates=["line"]),
    "5,000 x 1,000 and 500": lambda: _pair(5000, 1000, 500),
    "1,400 x 5,000 and 3,000": lambda: _pair(1400, 5000, 3000),
    "200 x 30,000 and 20,000": lambda: _pair(200, 30_000, 20_000),
    "40 x 400,000 and 22": lambda: _pair(40, 400_000, 22),
    "400 x 125,000 and 22": lambda: _pair(400, 125_000, 22),
    "3 blocks, 200 x 20,000, 5,000 and 500": lambda: _several(200, 20_000, 5000, 500),
    "3 blocks and an outcome": lambda: _several(200, 20_000, 5000, 500, outcome="trait"),
    "3 blocks, 300 x 100,000, 20,000 and 500, a fifth absent": lambda: _several(
        300, 100_000, 20_000, 500, absent=0.2, outcome="trait"
    ),
    "3 blocks, 40 x 200,000, 100,000 and 22": lambda: _several(40, 200_000, 100_000, 22),
    "those blocks and an outcome, not tuned": lambda: _several(40, 200_000, 100_000, 22, **ONE_FIT),
    "3 blocks, 3,000 x 1,000, 500 and 200": lambda: _several(3000, 1000, 500, 200, absent=0.2),
    "16 blocks, 200 x 2,000 each": lambda: _several(200, *[2000] * 16, absent=0.2),
}


def measure(lab: Lab | NamedBlocks) -> tuple[int, int]:
    """The estimate for the lab's job, and the peak of a new process that runs all of it."""
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        if isinstance(lab, Lab):
            arrays = {"x": lab.x} | ({} if lab.y is None else {"y": lab.y})
            light: Lab | NamedBlocks = replace(lab, x=lab.x[:0], y=None)
        else:
            arrays, light = dict(lab.blocks), replace(lab, blocks={})
        files = {name: Path(folder, f"{name}.npy") for name in arrays}
        for name, path in files.items():
            np.save(path, np.asfortranarray(arrays[name], dtype=float))
        return process.submit(_run, light, files).result()


def _run(lab: Lab | NamedBlocks, files: Mapping[str, Path]) -> tuple[int, int]:
    mapped: dict[str, Any] = {name: np.load(path, mmap_mode="r") for name, path in files.items()}
    if isinstance(lab, Lab):
        request = request_of(replace(lab, **mapped))
    else:
        request = replace(lab, blocks=mapped).as_request()
    run_analysis(request, Runner())
    # Unlike getrusage's, this figure starts afresh in a new program.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return memory_bytes(request), 1024 * int(kilobytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only jobs whose name holds this")
    match = parser.parse_args().match
    print("| Job | Estimate, MB | Peak, MB |\n| --- | --- | --- |")
    for name in (name for name in JOBS if match in name):
        estimate, peak = measure(JOBS[name]())
        print(f"| {name} | {estimate / 1e6:,.0f} | {peak / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
