"""Three sides or more, assembled from files whose samples need not agree."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointpls.analyses.check import run_check
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import build_experiment, pair_blocks
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError
from jointpls.request.analyses import read_request
from jointpls.request.spec import JobSpec
from jointpls.runner import Runner
from tests.library.analyses.lab import columns_csv
from tests.library.blocks.assays import (
    COLUMNS,
    EARLY,
    IDS,
    LATE,
    MIRNA,
    PROTEIN,
    RNA,
    SHEET,
    Assembled,
    assay,
    counts,
    with_feature,
)


def test_complete_blocks_are_used_as_they_are_stored(asking):
    request, runner = asking(), Runner()
    paired = pair_blocks(request, ledger := Ledger(), runner)
    assert all(isinstance(load(), np.memmap) for load in paired.values.values())
    experiment = build_experiment(check_for_accidents(paired, request, ledger, runner), runner)
    assert experiment.is_multiblock
    assert_array_equal(experiment.data.present, np.ones((3, 60)))
    assert not experiment.data.has_outcome
    assert not ledger.warnings


def test_a_complete_block_needs_no_copy_after_an_incomplete_one(asking):
    paired = pair_blocks(asking(rna=RNA.take(LATE)), Ledger(), Runner())
    assert isinstance(paired.values["mirna"](), np.memmap)


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        ({"protein": None}, ["rna", "mirna"]),
        ({"protein": None, "mirna": None, "outcome": "status"}, ["rna", "outcome"]),
        ({"flat": True, "mirna": None, "outcome": "status"}, ["x", "y"]),
    ],
)
def test_two_sides_leave_out_the_samples_that_lack_a_block(assemble, request_, names):
    found = assemble(rna=RNA.take(LATE), **request_)
    assert (found.names, found.ids, found.data.present) == (names, IDS[LATE], None)
    assert found.data.has_outcome == ("outcome" in request_)
    assert not found.experiment.is_multiblock
    assert found.experiment.design.sampling.patterns is None
    assert "incomplete_samples" not in found.codes


def test_x_and_y_with_an_outcome_are_three_sides(assemble):
    found = assemble(flat=True, rna=RNA.take(LATE), outcome="status")
    assert found.names == ["x", "y", "outcome"]
    assert (found.lacking("x"), found.lacking("outcome")) == (IDS[:12], [])
    assert found.data.has_outcome


@pytest.mark.parametrize("sheet", [None, SHEET], ids=["alone", "with a sheet"])
def test_the_samples_are_those_that_any_block_has(assemble, sheet):
    found = assemble(rna=RNA.take(LATE), protein=PROTEIN.take(EARLY).transposed(), sheet=sheet)
    assert [found.ids[row] for row in found.samples.order] == IDS[LATE] + IDS[:12]
    assert [found.lacking(name) for name in found.names] == [IDS[:12], [], IDS[48:]]
    assert_allclose(found.values("rna", IDS[LATE]), RNA.values[LATE])
    assert_allclose(found.values("protein", IDS[EARLY]), PROTEIN.values[EARLY])
    assert found.codes == ["incomplete_samples"]
    assert 'rna (rna.csv) lacks 12: "S-00"' in found.warnings["incomplete_samples"]
    assert np.bincount(found.experiment.design.sampling.patterns).tolist() == [12, 12, 36]


def test_absent_rows_are_not_missing_cells_and_move_no_mean(assemble):
    found = assemble(rna=RNA.take(LATE), protein=PROTEIN.take(EARLY).with_cells((3, 5), np.nan))
    assert found.raw("rna")[0].missing is None
    assert found.raw("protein")[0].missing.sum() == 1
    assert_allclose(found.values("rna", IDS).mean(axis=0), RNA.values[LATE].mean(axis=0))
    others = np.delete(PROTEIN.values[EARLY, 5], 3).mean()
    assert_allclose(found.values("protein", ["S-03", "S-59"])[:, 5], others)


@pytest.mark.parametrize("fields", [{}, {"outcome": "status", "study": "site"}])
def test_the_order_of_rows_changes_nothing(assemble, fields):
    blocks = {"rna": RNA.take(LATE), "mirna": MIRNA.take(slice(5, 55)), "protein": PROTEIN}
    random = np.random.default_rng(1)
    shuffled = {name: own.take(random.permutation(len(own.rows))) for name, own in blocks.items()}
    if fields:
        shuffled["sheet"] = columns_csv(**{name: own[::-1] for name, own in COLUMNS.items()})
    first, second = assemble(**blocks, **fields), assemble(**shuffled, **fields)
    assert first.warnings == second.warnings
    for name in first.names:
        assert first.lacking(name) == second.lacking(name)
        assert_allclose(first.values(name, IDS), second.values(name, IDS))
    ranks = [
        dict(zip(each.ids, each.experiment.design.sampling.ranks, strict=True))
        for each in (first, second)
    ]
    assert ranks[0] == ranks[1]


@pytest.mark.parametrize("sheet", [None, SHEET], ids=["alone", "with a sheet"])
def test_a_sample_is_spelled_as_the_first_block_that_has_it(assemble, sheet):
    dotted = replace(MIRNA, rows=[each.replace("-", ".") for each in IDS])
    found = assemble(rna=RNA.take(LATE), mirna=dotted, sheet=sheet)
    assert sorted(found.ids) == IDS[LATE] + dotted.rows[:12]
    assert found.lacking("protein") == []
    assert "ids_rewritten" in found.codes


def test_one_spelling_cannot_stand_for_two_samples(refusal):
    lower = replace(MIRNA, rows=["s-00", *IDS[1:]])
    refusal("ambiguous_ids", mirna=lower, protein=replace(PROTEIN, rows=[*IDS[:59], "s-00"]))


def test_plink_names_are_matched_without_a_sheet(assemble):
    joined = [f"{each}_{each}" for each in IDS]
    rna, mirna = (replace(own, rows=joined, corner="SNP").transposed() for own in (RNA, MIRNA))
    found = assemble(rna=rna, mirna=mirna)
    assert (found.ids, found.codes) == (IDS, [])


def test_blocks_that_share_no_sample_are_linked_through_a_third(assemble):
    found = assemble(rna=RNA.take(slice(30)).transposed(), mirna=MIRNA.take(slice(30, None)))
    assert (found.lacking("rna"), found.lacking("mirna")) == (IDS[30:], IDS[:30])


@pytest.mark.parametrize("rows", [slice(None), slice(30, None)])
def test_a_third_block_tells_shared_samples_from_shared_genes(assemble, rows):
    same_genes = replace(PROTEIN, columns=RNA.columns[:70]).take(rows).transposed()
    found = assemble(rna=RNA.take(slice(30)), protein=same_genes)
    assert sorted(found.ids) == IDS
    assert found.features("protein") == RNA.columns[:70]


def test_three_tables_of_the_same_genes_need_a_heading(assemble, refusal):
    same = {"mirna": replace(MIRNA, columns=RNA.columns[:80])}
    same["protein"] = replace(PROTEIN, columns=RNA.columns[:70])
    refusal("orientation_unclear", **same)
    assert assemble(rna=replace(RNA.transposed(), corner="gene"), **same).ids == IDS


def test_an_empty_row_lacks_that_block(assemble):
    blocks = {"rna": RNA.with_cells([3, 7], np.nan), "mirna": MIRNA.with_cells(7, np.nan)}
    found = assemble(**blocks, protein=PROTEIN.with_cells(7, np.nan))
    assert (found.lacking("rna"), found.lacking("mirna")) == (["S-03"], [])
    assert 'with no value in any block: "S-07"' in found.warnings["samples_left_out"]
    assert found.raw("rna")[0].missing is None


def test_the_sheet_must_describe_a_sample(assemble):
    columns = {name: own[1:] for name, own in COLUMNS.items()}
    columns["status"][0] = ""
    blocks = {"rna": RNA, "mirna": MIRNA, "protein": PROTEIN}
    blocks = {name: own.take(slice(59)) for name, own in blocks.items()}
    found = assemble(**blocks, sheet=columns_csv(**columns), outcome="status")
    assert found.ids == IDS[2:59]
    assert found.codes == ["samples_left_out"] * 3


@pytest.mark.parametrize("fields", [{}, {"outcome": "status"}])
@pytest.mark.parametrize("right", [0, 1, 9])
def test_misspelt_ids_isolate_a_block(refusal, fields, right):
    rows = IDS[:right] + [f"{each}_plasma" for each in IDS[right:]]
    message = refusal("block_too_isolated", protein=replace(PROTEIN, rows=rows), **fields)
    for part in ("protein.csv", f'"{rows[right]}"', f'"{IDS[right]}"', "spell them alike"):
        assert part in message


def test_ten_samples_link_a_block_and_half_do_in_a_small_study(assemble):
    assert len(assemble(protein=PROTEIN.take(slice(10))).lacking("protein")) == 50
    small = {"rna": RNA.take(slice(8)), "mirna": MIRNA.take(slice(8))}
    assert assemble(**small, protein=PROTEIN.take(slice(4))).lacking("protein") == IDS[4:8]


def test_a_sheet_that_matches_no_block_is_at_fault(refusal):
    refusal("no_common_samples", sheet=columns_csv(**COLUMNS | {"sample": [f"{n}b" for n in IDS]}))


def test_a_block_of_empty_rows_is_isolated(refusal):
    empty = PROTEIN.with_cells(slice(1, None), np.nan)
    assert "At most 1 sample of protein" in refusal("block_too_isolated", protein=empty)


@pytest.mark.parametrize("overlap", [0, 4])
def test_islands_of_blocks_are_refused(asking, overlap):
    late = slice(30 - overlap, None)
    request = asking(
        rna=RNA.take(slice(30)), mirna=MIRNA.take(slice(30)), protein=PROTEIN.take(late)
    )
    spec = request.spec.model_dump(exclude_unset=True)
    spec["blocks"]["more"] = {"data": "more"}
    fourth = asking(rna=assay("lipid", 65).take(late)).datasets["rna"]
    request = read_request(JobSpec.model_validate(spec), {**request.datasets, "more": fourth})
    with pytest.raises(InputError, match=r"rna.* or mirna") as caught:
        Assembled(request)
    assert caught.value.code == "block_too_isolated"


@pytest.mark.parametrize("kept", [30, 31, 32])
def test_a_study_may_lack_a_block_or_nearly(assemble, kept):
    found = assemble(protein=PROTEIN.take(slice(kept)), study="site", covariates=["age"])
    assert found.data.study_sizes == [30, 30]
    assert found.codes == ["incomplete_samples"]
    assert ('all of study "south"' in found.warnings["incomplete_samples"]) == (kept == 30)
    assert np.isfinite(found.values("protein", IDS)).all()
    assert all(study.missing is None for study in found.raw("protein"))


def test_a_block_may_lack_a_class_but_needs_two(assemble, refusal):
    found = assemble(protein=PROTEIN.take(np.arange(60) % 3 > 0), outcome="grade")
    assert 'all of class "low"' in found.warnings["incomplete_samples"]
    cases = PROTEIN.take(slice(0, None, 2))
    assert "same outcome" in refusal("block_too_isolated", protein=cases, outcome="status")


def test_steps_and_maps_see_only_the_samples_of_their_block(assemble):
    genes = columns_csv(feature=RNA.columns[:100], group=[f"G{n % 10}" for n in range(100)])
    own = {"data": counts("gene", 120).take(LATE), "prepare": [{"step": "counts"}], "groups": genes}
    found, alone = assemble(rna=own), assemble(rna=own, protein=None)
    assert found.features("rna") == alone.features("rna")
    assert_allclose(found.values("rna", IDS[LATE]), alone.values("rna", IDS[LATE]))
    assert found.raw("rna")[0].missing is None
    assert found.data.nuisance is None


def test_two_blocks_of_counts_have_their_depths_as_nuisance(assemble):
    rna, mirna, steps = counts("gene", 120), counts("mir", 80), {"prepare": [{"step": "counts"}]}
    found = assemble(rna={"data": rna.take(LATE), **steps}, mirna={"data": mirna, **steps})
    expected = np.log1p([rna.values.sum(axis=1), mirna.values.sum(axis=1)]).T
    expected[:12, 0] = expected[LATE, 0].mean()
    assert_allclose(found.data.nuisance[np.argsort(found.ids)], expected)


def test_raw_counts_are_noticed_among_empty_rows_and_named_as_the_request_does(assemble):
    found = assemble(mirna=counts("mir", 80).with_cells(slice(0, None, 2), np.nan))
    assert "to blocks.mirna.prepare" in found.warnings["raw_counts"]


def test_the_outcome_leaves_every_block(assemble):
    rna = with_feature(RNA.take(LATE), "months", 12 * np.array(COLUMNS["age"]))
    found = assemble(rna=rna, protein=with_feature(PROTEIN, "Age", COLUMNS["age"]), outcome="age")
    assert (found.features("rna"), found.features("protein")) == (RNA.columns, PROTEIN.columns)


def test_a_column_in_several_blocks_stays_in_the_last(assemble):
    blocks = {"rna": RNA.take(LATE), "mirna": MIRNA, "protein": PROTEIN.take(EARLY)}
    blocks = {name: with_feature(own, "bmi", COLUMNS["age"]) for name, own in blocks.items()}
    found = assemble(**blocks, outcome="status")
    assert ["bmi" in found.features(name) for name in blocks] == [False, False, True]
    assert found.codes.count("outcome_in_x") == 2


def test_a_wild_cell_of_an_incomplete_block_becomes_missing(assemble):
    found = assemble(protein=PROTEIN.with_cells((20, 4), -9999).take(LATE))
    assert '"prot4" in sample "S-20"' in found.warnings["wild_cells"]
    assert found.raw("protein")[0].missing.sum() == 1
    assert 9 < found.values("protein", ["S-00"])[0, 4] < 11


def failed(matrix, row):
    return matrix.with_cells(row, matrix.values[row] - 5)


@pytest.mark.parametrize("rows", [slice(None), LATE])
def test_a_failed_specimen_loses_only_that_block(assemble, rows):
    found = assemble(protein=failed(PROTEIN, 20).take(rows), outcome="status")
    assert found.lacking("protein") == [*IDS[: rows.start or 0], "S-20"]
    assert (len(found.ids), found.lacking("rna")) == (60, [])
    assert "left out of protein.csv only" in found.warnings["failed_specimens"]
    assert (found.experiment.design.sampling.patterns == 0).sum() == len(found.lacking("protein"))
    assert found.codes.count("incomplete_samples") == 1
    assert f"lacks {len(found.lacking('protein'))}" in found.warnings["incomplete_samples"]
    assert found.raw("protein")[0].missing is None
    assert found.values("protein", ["S-20"]).mean() > 9


def test_a_failed_specimen_stays_if_it_is_not_to_be_mended(assemble):
    found = assemble(protein=failed(PROTEIN, 20), repair="copies")
    assert (found.codes, found.lacking("protein")) == (["failed_specimens"], [])


def test_a_specimen_that_failed_in_its_only_block_is_left_out(assemble):
    blocks = {"rna": failed(RNA, [0, 30]), "mirna": MIRNA.take(LATE), "protein": PROTEIN.take(LATE)}
    found = assemble(**blocks)
    assert (sorted(found.ids), found.lacking("rna")) == (IDS[1:], ["S-30"])
    assert_allclose(found.values("mirna", IDS[LATE]), MIRNA.values[LATE])


def test_a_sample_far_out_in_two_blocks_keeps_the_third(assemble):
    rna, protein = (own.with_cells(20, 10 + 5 * (own.values[20] - 10)) for own in (RNA, PROTEIN))
    found = assemble(rna=rna, protein=protein)
    assert [found.lacking(name) for name in found.names] == [["S-20"], [], ["S-20"]]


def test_copies_in_two_blocks_are_one_subject(assemble):
    mirna, protein = (own.with_cells(21, own.values[40]) for own in (MIRNA, PROTEIN))
    found = assemble(rna=RNA.take(slice(30)), mirna=mirna, protein=protein.take(LATE))
    assert '"S-21", "S-40"' in found.warnings["duplicate_samples"]
    assert found.experiment.design.sampling.subject_count == 59
    assert "duplicate_samples" not in assemble(mirna=mirna, protein=PROTEIN.take(LATE)).codes


def test_numbered_batches_are_found_in_an_incomplete_block(assemble):
    effects = np.array([0, 2, -2, 2, -2, 0])[COLUMNS["shift"]]
    shifted = replace(PROTEIN, values=PROTEIN.values + np.outer(effects, np.arange(70) % 3 - 1))
    fields = {"sheet": SHEET, "covariates": ["shift"]}
    found = assemble(protein=shifted.take(LATE), **fields)
    assert "numbered_classes" in found.codes
    assert found.data.covariates.shape == (60, 4)
    assert "numbered_classes" not in assemble(protein=PROTEIN.take(LATE), **fields).codes


def test_a_check_shows_each_block_on_its_own_samples(asking):
    protein = PROTEIN.take(slice(50)).with_cells((3, 5), np.nan)
    request = asking(rna=RNA.take(LATE), protein=protein, outcome="status", check_only=True)
    result = run_check(request, Runner())
    prepared = result.table("rna_prepared").set_index("sample")
    assert prepared.index.tolist() == IDS[LATE]
    assert_allclose(prepared, RNA.values[LATE])
    assert len(result.table("outcome_prepared")) == 60
    assert result.table("sample_blocks").iloc[:, -3:].sum().tolist() == [48, 60, 50]
    assert result.summary["samples"]["blocks"] == {"rna": 48, "mirna": 60, "protein": 50}
    assert result.summary["samples"]["patterns"] == [
        {"blocks": ["rna", "mirna", "protein"], "count": 38},
        {"blocks": ["mirna", "protein"], "count": 12},
        {"blocks": ["rna", "mirna"], "count": 10},
    ]
    missing = {name: own["missing_cells"] for name, own in result.summary["features"].items()}
    assert missing == {"rna": 0, "mirna": 0, "protein": 1, "outcome": 0}


def test_a_check_of_two_sides_says_nothing_of_patterns(asking):
    result = run_check(asking(protein=None, check_only=True), Runner())
    assert list(result.summary["features"]) == ["rna", "mirna"]
    assert "patterns" not in json.dumps(result.summary)


def test_absence_that_follows_the_outcome_within_a_study_is_named(assemble):
    older = PROTEIN.take(np.array(COLUMNS["age"]) > 35)
    message = assemble(protein=older, outcome="age").warnings["absence_follows_outcome"]
    assert 'protein (protein.csv) differ from those that lack it in "age"' in message
    for protein, study in (PROTEIN.take(LATE), None), (PROTEIN.take(slice(30)), "site"):
        assert assemble(protein=protein, outcome="age", study=study).codes == ["incomplete_samples"]
