"""The parts of the command line that need no service."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from jointpls.data.sources import Source, gather
from jointpls.request.spec import JobSpec
from jointpls.request.steps import Counts, Filter, Window
from jointpls_app.cli import build_parser
from jointpls_app.cli.environment import load_settings
from jointpls_app.cli.flags import flag
from jointpls_app.cli.run import fields_from, run
from jointpls_app.cli.terminal import CommandError, harmless
from jointpls_app.settings import PREFIX, Settings
from tests.service_harness import jointpls

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "commands.md").read_text() + (DOCS / "settings.md").read_text()


def parsed(flags):
    words = ["run", "--out", "out", *(__file__ if w == "FILE" else w for w in flags.split())]
    return build_parser(words).parse_args(words)


def request(flags):
    return gather(fields_from(parsed(flags)), flag)


def test_every_field_of_a_job_has_a_flag():
    flags = set(re.findall(r"--[\w-]+", jointpls("run", "--help").stdout))
    assert {flag(field) for field in JobSpec.model_fields} <= flags


def test_flags_become_the_fields_of_a_job():
    made = request(
        "--x FILE --y FILE --samples FILE --x-groups FILE --keep-x 100,50 --keep-y all --no-scale "
        "--covariates age --bootstraps 0 --no-cv --alpha 0.5 --name 1,2 --x-samples-in columns "
        "--x-groups-group-column gene --x-orthogonal 1 --y-orthogonal 0"
    )
    assert made.with_ids({field: field.upper() for field in made.sources}) == {
        "x": "X",
        "y": "Y",
        "samples": "SAMPLES",
        "x_groups": "X_GROUPS",
        "name": "1,2",
        "covariates": ["age"],
        "scale": False,
        "x_orthogonal": 1,
        "y_orthogonal": 0,
        "keep_x": [100, 50],
        "keep_y": "all",
        "alpha": 0.5,
        "cv": False,
        "bootstraps": 0,
    }
    assert made.sources["x"].spec.samples_in == "columns"
    assert made.sources["x_groups"].spec.group_column == "gene"
    assert made.sources["x_groups"].spec.kind == "groups"


def test_a_map_takes_the_short_form_of_its_column_flag():
    made = request("--x FILE --y FILE --x-groups FILE --x-group-column gene")
    assert made.sources["x_groups"].spec.group_column == "gene"


@pytest.mark.parametrize(("text", "outcome"), [("2020", "2020"), ("bmi,ldl", ["bmi", "ldl"])])
def test_an_outcome_is_one_column_or_several(text, outcome):
    assert request(f"--x FILE --samples FILE --outcome {text}").fields["outcome"] == outcome


def test_nested_fields_have_flags_of_their_own():
    made = request(
        "--x FILE --y FILE --x-groups FILE --cv-folds 3 --cv-keep-x 5,all --no-cv-performance "
        "--x-window-bases 10000 --x-window-around tss --x-window-positions FILE "
        f"--x-prepare filter:min_mean=1 --x-prepare counts:unit=rpkm,lengths={__file__} "
        '--y-prepare [{"step":"median_quotient"},{"step":"log"}]'
    )
    spec = JobSpec(**made.with_ids({field: field.upper() for field in made.sources}))
    assert (spec.cv.folds, spec.cv.keep_x, spec.cv.performance) == (3, [5, "all"], False)
    assert spec.x_window == Window(bases=10000, around="tss", positions="X_WINDOW.POSITIONS")
    assert spec.x_prepare == [
        Filter(step="filter", min_mean=1),
        Counts(step="counts", unit="rpkm", lengths="X_PREPARE.1.LENGTHS"),
    ]
    assert [step.step for step in spec.y_prepare] == ["median_quotient", "log"]


@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        ("--x-groups a.csv", ["groups"]),
        ("--x-groups a.GMT", ["gene_sets"]),
        ("--x-groups a.gtf.gz", ["regions"]),
        ("--x-groups a.csv --x-groups-kind gene_sets", ["gene_sets"]),
        ("--x-groups a.csv --x-window-bases 5", ["regions"]),
        ("--x-genes a.csv --x-window-bases 5", ["regions"]),
        ("--x-groups a.csv --x-genes a.gtf.gz --x-window-bases 5", ["groups", "regions"]),
        ("--x-groups a.GMT --x-genes a.csv --x-window-bases 5", ["gene_sets", "regions"]),
        ("--gene-sets a.csv --gene-sets-group-column term", ["gene_sets"]),
    ],
)
def test_a_files_kind_follows_from_its_ending_and_role(flags, kinds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "a.GMT", "a.gtf.gz"):
        Path(name).touch()
    sources = request(f"--x FILE --y FILE {flags}").sources
    assert [each.spec.kind for each in sources.values()] == ["matrix", "matrix", *kinds]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--x FILE --y FILE --keep-x many", "--keep-x must be a whole number"),
        ("--x FILE --y FILE --components 0", "--components should be greater than"),
        ("--x FILE --y absent.csv", "--y: there is no file absent.csv"),
        ("--x FILE --y FILE --samples-id-column id", "--samples-id-column needs --samples"),
        ("--x FILE", "Give either y"),
        ("--x FILE --y FILE --no-cv --cv-folds 3", "--cv-folds contradicts"),
        ('--x FILE --y FILE --cv {"folds":3} --cv-folds 4', "--cv-folds repeats a field of --cv"),
        ("--x FILE --y FILE --cv-folds 1", "--cv-folds should be greater than"),
        ("--x FILE --y FILE --x-prepare log:base=10", 'base" is not a known field'),
        ("--x FILE --kind predict", "needs model"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_anything_is_read(flags, message, monkeypatch):
    monkeypatch.delenv(f"{PREFIX}URL", raising=False)
    monkeypatch.setattr(Source, "read", lambda *_: pytest.fail("A file was read."))
    with pytest.raises(CommandError, match=message):
        run(parsed(flags))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --x a --x b", "--x is given twice"),
        ("run --out a --out=b", "--out is given twice"),
        ("run --keep-x 5 --keep-x 10", "--keep-x is given twice"),
        ("run --outcome bmi --outcome ldl", "--outcome is given twice"),
        ("run --cv-folds 3 --cv-folds 4", "--cv-folds is given twice"),
        ("run --scale --no-scale", "--no-scale repeats --scale"),
        ("run --no-cv --cv {}", "--cv repeats --no-cv"),
        ("run --x-group-column a --x-groups-group-column b", "repeats --x-group-column"),
        ("run --x-prepare filter:min_mean=1,min_mean=2", '"min_mean" is given twice'),
        ('run --x-prepare {"step":"log","step":"logit"}', '"step" is given twice'),
        ('run --cv {"folds":3,"folds":4}', '"folds" is given twice'),
        ("serve --port 1 --port 2", "--port is given twice"),
        ("worker --workers 1 --workers 2", "--workers is given twice"),
        ("simulate gu1 --out a --seed 0 --seed 1", "--seed is given twice"),
    ],
)
def test_a_repeated_flag_is_refused(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser(words.split()).parse_args(words.split())
    assert message in capsys.readouterr().err


def test_a_repeated_list_keeps_every_item():
    made = request(
        "--x FILE --y FILE --samples FILE --covariates age,sex --covariates batch "
        "--cv-keep-x 5 --cv-keep-x all"
    )
    assert made.fields["covariates"] == ["age", "sex", "batch"]
    assert made.fields["cv"] == {"keep_x": [5, "all"]}


def test_help_loads_no_heavy_library():
    program = (
        "import sys, jointpls_app.cli as c; c.build_parser([]).format_help(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "httpx", "rich", "sqlalchemy", "numpy"} & set(loaded)


def test_control_characters_are_spelt_out():
    assert harmless("β \x1b[2J\x9b\u202e") == "β \\x1b[2J\\x9b\\u202e"


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("STORAGE_URL", "s3://key:secret@bucket", "must be s3://bucket/prefix"),
        ("DATABASE_URL", "mysql://me:secret@localhost/db", "postgresql://"),
        ("BROKER_URL", "amqp://me:secret@localhost", "redis://"),
        ("TOKEN", "my secret", "without spaces"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(monkeypatch, name, value, advice):
    monkeypatch.setenv(PREFIX + name, value)
    with pytest.raises(CommandError, match=f"{PREFIX}{name} .*{advice}") as raised:
        load_settings()
    assert "secret" not in str(raised.value)


def test_every_setting_and_command_is_documented():
    settings = {f"{PREFIX}{name.upper()}" for name in Settings.model_fields}
    assert set(re.findall(rf"^\| `({PREFIX}\w+)`", MANUAL, re.MULTILINE)) == settings
    commands = re.findall(r"^    (\w+) ", build_parser([]).format_help(), re.MULTILINE)
    assert set(re.findall(r"^\| `jointpls (\w+)", MANUAL, re.MULTILINE)) == set(commands)
