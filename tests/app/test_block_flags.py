"""Named blocks on the command line."""

import re
from pathlib import Path

import pytest

from jointpls import load
from jointpls.data.named_blocks import BLOCK_KEYS
from jointpls.data.sources import gather
from jointpls_app.cli import build_parser
from jointpls_app.cli.flags import flag
from jointpls_app.cli.run import fields_from, run
from jointpls_app.cli.terminal import CommandError
from tests.library.public.notebook import GENES, SHEET, X, Y, assert_same_tables
from tests.service_harness import jointpls

PAIR = "--block a=a.csv --block b-2=b.csv"
FIT = (
    f"{PAIR} --block c=run=3.csv --block-samples-in c=columns --block-groups a=genes.csv "
    "--block-keep a=3,2 --block-keep b-2=all --block-keep c=4 --samples sheet.csv --outcome grade "
    "--method block_spls --link 0.5 --no-cv --bootstraps 0 --permutations 0"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JOINTPLS_URL", raising=False)
    frames = {"a": X[3:], "b": Y, "run=3": (X.iloc[:-3, :8] ** 3).T, "sheet": SHEET}
    for name, frame in {**frames, "genes": GENES.rename_axis("cpg").rename("gene")}.items():
        frame.to_csv(f"{name}.csv")


def parsed(flags, out="out"):
    words = ["run", "--out", out, *flags.split()]
    return build_parser(words).parse_args(words)


def ran(flags, out):
    run(parsed(flags, out))
    return load(out)


def test_every_option_of_a_block_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        parsed("--help")
    flags = set(re.findall(r"(--[\w-]+) NAME=", capsys.readouterr().out))
    assert {flag(f"block.{key}") for key in BLOCK_KEYS} <= flags
    assert {"--cv-keep", "--cv-keep-outer", "--cv-orthogonal"} <= flags


def test_flags_become_the_fields_of_their_blocks():
    flags = (
        "--block-keep z=20,10 --block z=run=3.csv --block a=a.csv --block-sheet z=a=b "
        "--block-groups a=genes.csv --block-groups a=b.csv --block-group-column a=gene "
        "--block-keep-outer a=2 --block-genes z=b.csv --block-window-bases z=5 "
        "--block-window-positions z=a.csv --block-prepare a=filter:min_mean=1 "
        "--block-prepare a=log --block-orthogonal z=1 --cv-keep a=5,all --cv-orthogonal a=0"
    )
    made = gather(fields_from(parsed(flags)), flag)
    fields = made.with_ids({place: place.upper() for place in made.sources})
    assert list(fields["blocks"]) == ["z", "a"]
    assert fields == {
        "blocks": {
            "z": {
                "data": "Z",
                "genes": "Z_GENES",
                "window": {"bases": 5, "positions": "Z_WINDOW.POSITIONS"},
                "keep": [20, 10],
                "orthogonal": 1,
            },
            "a": {
                "data": "A",
                "groups": ["A_GROUPS", "A_GROUPS.1"],
                "prepare": [{"step": "filter", "min_mean": 1}, {"step": "log"}],
                "keep_outer": [2],
            },
        },
        "cv": {"keep": {"a": [5, "all"]}, "orthogonal": {"a": [0]}},
    }
    assert (made.sources["z"].content, made.sources["z"].spec.sheet) == (Path("run=3.csv"), "a=b")
    assert made.sources["a_groups"].spec.group_column == "gene"
    assert made.sources["z_genes"].spec.kind == "regions"


def test_blocks_keep_the_order_in_which_they_are_given():
    flags = '--block-groups b=genes.csv --blocks {"c":"a.csv"} --block a=a.csv --block b=b.csv'
    assert list(fields_from(parsed(f"{flags} --block-keep c=1"))["blocks"]) == ["c", "a", "b"]


MISTAKES = {
    "--block a=b.csv": "two blocks are named a. Give each",
    "--block A=b.csv": "but for letter case",
    "--block ../c=b.csv": '"../c" cannot name a block',
    "--block =b.csv": '"" cannot name a block',
    "--block outcome=b.csv": "Rename it",
    "--block b.csv": "as in --block NAME=b.csv",
    "--block run=3.csv": "as in --block NAME=run=3.csv",
    "--block c=": "nothing follows c=",
    "--block c=absent.csv": "--block c: there is no file absent.csv",
    "--block-groups a=absent.csv": "--block-groups a: there is no file",
    "--block-keep 5": "as in --block-keep NAME=5",
    "--block-keep a=1 --block-keep a=2": "given twice for a",
    "--block-keep a=many": "--block-keep a must be a whole number",
    "--block-keep b=5": "--block-keep b: no block has that name. Use one of",
    "--cv-keep b=5": "--cv-keep b: no block has that name",
    "--cv-keep a=0": "--cv-keep a must be",
    "--block-samples-in a=cols": "--block-samples-in a should be 'rows' or 'columns'",
    "--block-groups-sheet a=2": "--block-groups-sheet a needs --block-groups a",
    "--block-window a={": "not valid JSON",
    '--block-window a={"bases":1} --block-window-bases a=2': "repeats a field of --block-window a",
    "--block-window-bases a=1": "--block-window a needs regions as --block-groups a",
    "--no-cv --components 1": "Give --block-orthogonal a, --block-orthogonal b-2, --block-keep a",
    "--x a.csv": "--x cannot be given beside named blocks",
    "--blocks [1]": "must give each block a name",
}


@pytest.mark.parametrize("flags", MISTAKES)
def test_a_mistake_is_refused_with_its_remedy(flags, capsys):
    with pytest.raises((CommandError, SystemExit)) as refusal:
        run(parsed(f"{PAIR} {flags}"))
    assert MISTAKES[flags] in f"{refusal.value}{capsys.readouterr().err}"


def test_a_fit_runs_again_with_changes_and_predicts():
    first = ran(FIT, "fit")
    assert first.summary["settings"]["link"] == 0.5
    assert_same_tables(ran("--again fit", "same"), first)
    changed = ran("--again fit --block-keep c=2 --block d=b.csv --block-keep d=1", "changed")
    assert [len(changed.genes(name)) for name in ("a", "c", "d")] == [3, 2, 1]
    new = ran("--kind predict --model fit --block b-2=b.csv", "new")
    assert_same_tables(new, first.predict(blocks={"b-2": Y}))
    with pytest.raises(CommandError, match="--block-keep e: no block has that name"):
        ran("--again fit --block-keep e=2", "never")


def test_one_blocks_candidates_leave_the_others_as_they_were():
    quick = "--method spls --components 1 --bootstraps 0 --permutations 0 --no-cv-performance"
    ran(f"{PAIR} {quick} --cv-folds 2 --cv-keep a=2,3 --cv-keep b-2=1,2", "fit")
    cv = ran("--again fit --cv-keep a=4,5", "again").finished.request["cv"]
    assert (cv["keep"], cv["folds"]) == ({"a": [4, 5], "b-2": [1, 2]}, 2)


def test_a_service_gives_the_same_files(service):
    there = {"url": service.url, "token": service.token}
    done = jointpls("run", *FIT.split(), "--out", "there", **there)
    assert done.returncode == 0, done.stderr
    assert_same_tables(served := load("there"), ran(FIT, "here"), atol=1e-9)
    flags = f"--kind predict --model {served.id} --block a=a.csv --out new"
    done = jointpls("run", *flags.split(), **there)
    assert done.returncode == 0, done.stderr
    assert_same_tables(load("new"), served.predict(blocks={"a": "a.csv"}), atol=1e-9)
