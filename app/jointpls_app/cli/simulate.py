"""`jointpls simulate`: a scenario, as files ready to upload and the truth."""

import shlex
from argparse import Namespace
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jointpls_app.cli.terminal import CommandError, complain, say
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.simulation import SimulatedBlock, papers, simulate_blocks

Columns = Mapping[str, object]


class Scenario(NamedTuple):
    inputs: dict[str, Columns]  # by the flag of `run` that takes them
    truth: dict[str, Columns]
    analysis: str  # the other flags of `run`
    blocks: tuple[str, ...] = ()  # the inputs that go by their own names, after --block


def simulate(arguments: Namespace) -> None:
    draw = {"gu1": _gu_1, "gu2": _gu_2, "broc": _broc, "blocks": _blocks}[arguments.scenario]
    scenario, out = draw(np.random.default_rng(arguments.seed), arguments), arguments.out
    files = {out / f"{name}.csv": each for name, each in (scenario.inputs | scenario.truth).items()}
    if taken := [path.name for path in files if path.exists()]:
        raise CommandError(
            f"{out} already has {', '.join(taken)}. Remove them, or choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    _write(files)

    words = ["jointpls", "run"]
    for name in scenario.inputs:
        path = out / f"{name}.csv"
        if name in scenario.blocks:
            words += ["--block", f"{name}={path}"]
        else:
            words += [f"--{name.replace('_', '-')}", str(path)]
    complain(f"Wrote {', '.join(path.name for path in files)} to {out}. To analyse them:")
    say(shlex.join([*words, *scenario.analysis.split(), "--out", str(out / "results")]))


def _gu_1(rng: np.random.Generator, arguments: Namespace) -> Scenario:
    x, y = papers.gu_scenario_1(rng, samples=arguments.samples, noise=arguments.noise)
    return _two_blocks(x, y, f"--keep-x {papers.RELEVANT_GROUPS_1} --keep-y all", grouped="x")


def _gu_2(rng: np.random.Generator, arguments: Namespace) -> Scenario:
    x, y = papers.gu_scenario_2(
        rng,
        samples=arguments.samples,
        noise=arguments.noise,
        orthogonal_strength=arguments.orthogonal_strength,
        lean=arguments.lean,
    )
    keep = papers.RELEVANT_GROUPS_2
    return _two_blocks(x, y, f"--keep-x {keep} --keep-y {keep}", grouped="xy")


def _two_blocks(x: SimulatedBlock, y: SimulatedBlock, keeps: str, *, grouped: str) -> Scenario:
    samples = _ids("S", range(len(x.values)))
    inputs: dict[str, Columns] = {}
    truth: dict[str, Columns] = {}
    for name, block in (("x", x), ("y", y)):
        features = {"feature": _ids(name.upper(), range(block.labels.size))}
        inputs[name] = features | dict(zip(samples, block.values.astype(np.float32), strict=True))
        if name in grouped:
            features["group"] = _ids(f"{name.upper()}GROUP", block.labels)
            inputs[f"{name}_groups"] = features
        truth[f"true_{name}_loadings"] = {
            **features,
            **_numbered("comp", block.loadings),
            **_numbered("orthogonal", block.orthogonal_loadings),
        }
        truth[f"true_{name}_scores"] = {
            "sample": samples,
            **_numbered("comp", block.scores),
            **_numbered("orthogonal", block.orthogonal_scores),
        }
    counts = (
        f"--components {len(x.scores)} --x-orthogonal {len(x.orthogonal_scores)} "
        f"--y-orthogonal {len(y.orthogonal_scores)}"
    )
    return Scenario(inputs, truth, f"--no-scale {counts} {keeps}")


def _broc(rng: np.random.Generator, arguments: Namespace) -> Scenario:
    case = papers.BROC_CASES[arguments.case]
    case = case._replace(samples=arguments.samples or case.samples)
    cohort = papers.broc_cohort(rng, case, signs=arguments.signs)
    samples, snps = _ids("S", range(case.samples)), _ids("SNP", range(cohort.labels.size))
    genes = {"feature": snps, "group": _ids("GENE", cohort.labels)}
    effects = _numbered("study", cohort.effects + 0)  # adding 0 turns -0 into 0
    inputs: dict[str, Columns] = {
        "x": {"feature": snps, **dict(zip(samples, cohort.genotypes, strict=True))},
        "x_groups": genes,
        "samples": {
            "sample": samples,
            "study": np.array(list(effects))[cohort.studies],
            "status": np.where(cohort.cases, "case", "control"),
        },
    }
    analysis = "--outcome status --study study --components 1"
    return Scenario(inputs, {"true_effects": {**genes, **effects}}, analysis)


def _blocks(rng: np.random.Generator, arguments: Namespace) -> Scenario:
    study = simulate_blocks(
        rng,
        arguments.samples,
        arguments.features,
        absent=arguments.absent,
        own_strength=arguments.orthogonal_strength,
    )
    samples = _ids("S", range(arguments.samples))
    blocks = {f"block{number}": block for number, block in enumerate(study.blocks, start=1)}
    inputs: dict[str, Columns] = {}
    truth: dict[str, Columns] = {
        "true_scores": {
            "sample": samples,
            **_numbered("signal", study.scores),
            **{f"{name}_orthogonal": block.own_scores for name, block in blocks.items()},
        }
    }
    for number, (name, block) in enumerate(blocks.items(), start=1):
        features = {"feature": _ids(f"B{number}F", range(block.own_loadings.size))}
        columns = zip(samples, block.values.astype(np.float32), strict=True)
        inputs[name] = features | dict(compress(columns, block.present))
        truth[f"true_{name}_loadings"] = {
            **features,
            **_numbered("signal", block.loadings),
            "orthogonal": block.own_loadings,
        }
    status = np.where(study.cases, "case", "control")
    inputs["samples"] = {"sample": samples, "status": status, "trait": study.trait}
    return Scenario(inputs, truth, "--outcome status", tuple(blocks))


def _ids(prefix: str, numbers: Iterable[int]) -> list[str]:
    return [f"{prefix}{number + 1:05d}" for number in numbers]


def _numbered(prefix: str, rows: Array) -> dict[str, Array]:
    return {f"{prefix}{number}": row for number, row in enumerate(rows, start=1)}


def _write(files: Mapping[Path, Columns]) -> None:
    """All of them or none, so that a full disk or Ctrl-C leaves no file cut short."""
    options, begun = pyarrow.csv.WriteOptions(quoting_style="none"), []
    try:
        for path, columns in files.items():
            with path.open("xb") as file:
                begun.append(path)
                pyarrow.csv.write_csv(pa.table(columns), file, options)
    except BaseException:
        for path in begun:
            path.unlink()
        raise
