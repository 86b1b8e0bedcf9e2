"""The requests that pages make or print: the form's fields, the examples and the commands."""

import csv
import html
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from jointpls.request.places import BLOCK_FIELDS, BLOCKS
from jointpls.request.spec import BlockSpec, JobSpec
from jointpls_app.web import commands
from jointpls_app.web.examples import simulated
from jointpls_app.web.form import fields, words
from tests.browser.form import example
from tests.service_harness import JOINTPLS, environment


def test_every_field_of_a_request_is_on_the_form_in_plain_words(user):
    page = user.client.get(f"{user.url}/new").text
    shown = {name.partition(".")[0] for name in re.findall(r'data-field="(.+?)"', page)}
    of_blocks = {field.format(block) for field in BLOCK_FIELDS.values() for block in BLOCKS}
    assert shown >= JobSpec.model_fields.keys() - {"kind", "model", "blocks", *of_blocks}
    assert shown >= BlockSpec.model_fields.keys()
    assert fields.of_job().keys() == words.FIELDS.keys()
    assert fields.of_steps().keys() == words.STEPS.keys()
    options = [option for _, own in fields.of_steps().values() for option in own]
    assert {option.name for option in options} == words.STEP_OPTIONS.keys()
    choices = {choice for each in [*fields.of_job().values(), *options] for choice in each.choices}
    assert choices == words.CHOICES.keys()


def test_the_presets_are_valid():
    for _, steps in words.PRESETS.values():
        assert len(JobSpec(x="x", y="y", x_prepare=steps).x_prepare) == len(steps)


def run_example(user, question):
    response = user.client.post(f"{user.url}/examples/{question}")
    job = user.wait({"id": response.headers["location"].rpartition("/")[2]})
    assert job["state"] == "succeeded", job["error"]
    return job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "planted", "by_chance", "also_in_signature"),
    [
        ("blocks", simulated.FOLLOW_GLYCANS, ["SIM064", "SIM080"], []),
        ("trait", simulated.FOLLOW_DISEASE, ["SIM035", "SIM031"], ["SIM035", "SIM031"]),
        ("studies", simulated.RISK_GENES, ["SIM020"], ["SIM020"]),
    ],
)
def test_an_example_finds_what_was_planted(user, question, planted, by_chance, also_in_signature):
    """The false discovery rate is an average over draws. These draws' false genes are named."""
    job = run_example(user, question)
    assert job["summary"]["trust"] == "supported"
    found = user.file(job, "gene_lists/x_comp1.txt").split()
    assert sorted(found[: len(planted)]) == planted
    assert found[len(planted) :] == by_chance
    signature = user.file(job, "gene_lists/x_comp1_signature.txt").split()
    assert signature == found[: len(planted)] + also_in_signature

    rows = csv.DictReader(user.file(job, "x_genes.csv").splitlines())
    q = {row["gene"]: float(row["q"]) for row in rows if row["component"] == "comp1"}
    assert found == [gene for gene in q if q[gene] <= 0.05]
    assert max(q[gene] for gene in planted) < 1e-9
    assert min(q[gene] for gene in by_chance) > 1e-3


@pytest.mark.slow
def test_the_association_example_finds_its_genes_and_uploads_its_files_once(user):
    first, second = run_example(user, "association"), run_example(user, "association")
    assert first["spec"] == second["spec"]
    rows = user.file(first, "metaskat.csv").splitlines()
    column = rows[0].split(",").index("p_skato")
    found = {row.split(",")[0] for row in rows[1:] if float(row.split(",")[column]) < 1e-5}
    assert found == set(simulated.RISK_GENES)


def run_printed(user, job, name, folder):
    """The output of one of the commands on a job's page."""
    page = user.client.get(f"{user.url}/jobs/{job['id']}").text
    command = html.unescape(re.search(f'id="{name}-command">(.*?)</pre>', page, re.S)[1])
    settings = environment(token=user.token, url=user.url)
    settings["PATH"] = f"{Path(JOINTPLS).parent}{os.pathsep}{settings['PATH']}"
    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_printed_commands_give_the_same_model(user, tmp_path):
    def upload(name, filename, kind, **options):
        (tmp_path / filename).write_bytes(example(name)[1])
        return user.upload(tmp_path / filename, kind, **options)

    def shell(name):
        return run_printed(user, job, name, tmp_path)

    job = user.run(
        name='-it\'s "$(echo no)" `echo no` é',
        x=upload("methylation.csv", "my $betas's.csv", "matrix", samples_in="columns"),
        y=upload("glycans.csv", "-glycans.csv", "matrix"),
        samples=upload("people.csv", "people.csv", "samples"),
        covariates=["age", "sex"],
        x_groups=[
            upload("cpg_to_gene.csv", "map.csv", "groups", group_column="gene"),
            upload("pathways.gmt", "sets.gmt", "gene_sets"),
        ],
        x_prepare=[{"step": "logit"}, {"step": "filter", "top_variance": 0.9}],
        keep_x=[4],
        keep_x_outer=[2],
        scale=False,
        cv={"folds": 3, "keep_y": [3, "all"], "performance": False},
        bootstraps=0,
        permutations=0,
    )
    loadings = user.file(job, "x_loadings.csv")
    assert json.loads(shell("curl"))["spec"] == job["spec"]
    shell("run")
    assert (tmp_path / "results/x_loadings.csv").read_text() == loadings
    summary = json.loads((tmp_path / "results/summary.json").read_text())
    assert summary["settings"]["name"] == job["spec"]["name"]


@pytest.mark.parametrize(
    ("spec", "uploads", "said"),
    [
        ({"y": "b"}, {"b": {"filename": "x.csv", "sheet": "Two"}}, None),
        ({"x_groups": ["b"]}, {"b": {"filename": "m.csv", "group_column": "gene"}}, None),
        ({"y": "b"}, {}, "deleted"),
        ({"y": "b"}, {"b": {"filename": "x.csv"}}, "Several uploads are named x.csv"),
        ({"y": "b"}, {"b": {"filename": "m.bed", "bim": "c"}}, "m.bed needs its .bim and .fam"),
        ({"outcome": "weight, kg"}, {}, '"weight, kg"'),
        (
            {"x_groups": ["b", "c"]},
            {"b": {"filename": "m.csv"}, "c": {"filename": "p.csv", "group_column": "set"}},
            "group column that you chose for p.csv",
        ),
    ],
)
def test_the_page_says_where_the_command_alone_would_not_repeat_the_job(spec, uploads, said):
    found = commands.caveats({"x": "a"} | spec, {"a": {"filename": "x.csv"}} | uploads)
    assert [said in each for each in found] == ([True] if said else [])
