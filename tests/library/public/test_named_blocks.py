"""Any number of named blocks, through the library."""

import copy
import pickle

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jointpls
from jointpls import InputError
from tests.library.public.notebook import GENES, SHEET, X, Y, assert_same_tables, codes

Z = (X.iloc[:, :8] + np.random.default_rng(2).normal(size=(30, 8))).round(3).add_prefix("p_")
# Each block lacks other samples.
BLOCKS = {"cpg": X[3:], "glycan_2": Y[:-3], "Prot-1": Z.drop(Z.index[10:13])}
QUICK = {"components": 2, "cv": False, "bootstraps": 0, "permutations": 0}
SPARSE = {**QUICK, "method": "block_spls"}
KEEPS = {"cpg_keep": 5, "glycan_2_keep": "all", "Prot-1_keep": [4, 2]}


def fit(blocks=BLOCKS, analyse=jointpls.analyse, **fields):
    return analyse(blocks=blocks, **{"outcome": "grade", **SPARSE, **KEEPS, **fields})


def annotated(frame, obs=SHEET):
    var = pd.DataFrame(index=frame.columns)
    return anndata.AnnData(frame.to_numpy(), obs=obs.loc[frame.index], var=var)


@pytest.fixture
def multimodal():
    """Makes a MuData of frames. `shared` is its own sheet, and `own` each modality's."""

    def multimodal(blocks=BLOCKS, shared=SHEET, own=SHEET[[]]):
        data = mudata.MuData({name: annotated(frame, own) for name, frame in blocks.items()})
        data.obs = data.obs.join(shared)
        return data

    return multimodal


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, frame in {**BLOCKS, "sheet": SHEET}.items():
        frame.to_csv(folder / f"{name}.csv")
    GENES.rename_axis("feature").rename("group").to_csv(folder / "genes.csv")
    return folder


@pytest.fixture(scope="module")
def expected(files):
    return fit({name: files / f"{name}.csv" for name in BLOCKS}, samples=files / "sheet.csv")


def assert_same_fit(result, expected):
    for name in ("scores", *(f"{block}_loadings" for block in expected.blocks)):
        assert_frame_equal(result.table(name), expected.table(name), atol=1e-9)


def test_frames_give_the_numbers_of_their_files(expected):
    result = fit(samples=SHEET)
    assert_same_tables(result, expected, atol=1e-9)
    assert result.blocks == list(BLOCKS)
    assert result.summary["samples"]["used"] == 30
    assert codes(result) == codes(expected)


def test_each_block_may_have_a_form_and_options_of_its_own(expected, files):
    layered = annotated(BLOCKS["Prot-1"] * 0)
    layered.layers["raw"] = BLOCKS["Prot-1"].to_numpy()
    blocks = {
        "cpg": {"data": BLOCKS["cpg"].T, "samples_in": "columns", "genes": None},
        "glycan_2": str(files / "glycan_2.csv"),
        "Prot-1": {"data": layered, "sheet": "raw"},
    }
    before = {name: copy.copy(each) for name, each in blocks.items()}
    assert_same_fit(fit(blocks, samples=SHEET), expected)
    assert all(blocks[name].keys() == before[name].keys() for name in ("cpg", "Prot-1"))


def test_arrays_pair_by_position():
    frames = dict(zip(BLOCKS, (X, Y, Z), strict=True))
    arrays = {name: frame.to_numpy() for name, frame in frames.items()}
    result, named = (fit(each, samples=SHEET) for each in (arrays, frames))
    assert_frame_equal(result.table("scores"), named.table("scores"))
    assert len(result.predict(blocks={"Prot-1": Z.to_numpy()[:2]}).table("predictions")) == 2
    with pytest.raises(InputError, match="Prot-1 has 7 columns without names"):
        result.predict(blocks={"Prot-1": Z.to_numpy()[:, 1:]})


@pytest.mark.parametrize("groups", [GENES, GENES.to_numpy(), [GENES.to_dict()]])
def test_a_map_in_memory_belongs_to_its_block(files, groups):
    result = fit(BLOCKS | {"cpg": {"data": BLOCKS["cpg"], "groups": groups}}, samples=SHEET)
    assert_same_fit(result, fit(samples=SHEET, cpg_groups=files / "genes.csv"))
    assert result.genes() == result.genes("cpg", 1)
    assert set(result.genes()) < set(GENES)


def test_the_sheets_of_several_anndata_cover_all_their_samples(expected):
    sheet = SHEET.astype({"grade": "category"})
    blocks = {name: annotated(frame, sheet) for name, frame in BLOCKS.items()}
    blocks["cpg"].obs["depth"], blocks["glycan_2"].obs["depth"] = 1, 2
    result = fit(blocks)
    assert_same_fit(result, expected)
    assert_frame_equal(result.table("samples").drop(columns="depth"), expected.table("samples"))
    assert_same_fit(result.rerun(blocks=blocks), expected)
    blocks["cpg"].obs["grade"] = "low"
    with pytest.raises(InputError, match='disagree in their obs on "grade"'):
        fit(blocks)


def test_a_sheet_that_nobody_asked_for_costs_no_sample():
    blocks = BLOCKS | {"cpg": annotated(BLOCKS["cpg"])}
    assert fit(blocks, outcome=None).summary["samples"]["used"] == 30


def test_a_mudata_gives_the_blocks_and_the_sheet(expected, multimodal):
    data = multimodal()
    result = fit(data)
    assert_same_fit(result, expected)
    assert_same_fit(jointpls.analyse(data, outcome="grade", **SPARSE, **KEEPS), expected)
    assert_same_fit(fit(dict(data.mod), samples=data), expected)
    assert_same_fit(result.rerun(blocks=data), expected)
    assert_frame_equal(
        result.predict(data).table("predictions"),
        expected.predict(blocks=BLOCKS).table("predictions"),
    )


def test_a_mudata_may_keep_its_sheet_in_its_modalities_or_have_none(expected, multimodal):
    assert_same_fit(fit(multimodal(shared=SHEET[[]], own=SHEET)), expected)
    assert_same_fit(fit(multimodal(shared=SHEET[[]]), outcome=None), fit(outcome=None))


@pytest.mark.parametrize("outcome", ["grade", "cpg:grade"])
def test_the_copies_that_mudata_makes_of_a_column_are_one_column(outcome):
    data = mudata.MuData(
        {name: annotated(frame, SHEET[["grade"]]) for name, frame in BLOCKS.items()}
    )
    for depth, (name, each) in enumerate(data.mod.items()):
        each.obs["depth"] = depth
        data.obs = data.obs.join(each.obs.add_prefix(f"{name}:"))
    columns = fit(data, outcome=outcome).table("samples").columns
    assert set(columns) == {"sample", outcome, *(f"{name}:depth" for name in BLOCKS)}


def test_new_samples_may_all_lack_a_modality(expected):
    data = mudata.MuData({"cpg": annotated(X[:0]), "glycan_2": annotated(Y[:3])})
    assert_same_tables(expected.predict(data), expected.predict(blocks={"glycan_2": Y[:3]}))


def test_a_modality_with_an_unsafe_name_can_be_renamed(multimodal):
    with pytest.raises(InputError, match="To rename a modality"):
        jointpls.analyse(multimodal({"gene expression": X, "b": Y}))


def test_x_and_y_with_an_outcome_are_blocks_of_those_names():
    common = {"samples": SHEET, "outcome": "grade", **SPARSE}
    flat = jointpls.analyse(X[2:], Y, keep_x=5, keep_y="all", **common)
    named = jointpls.analyse(blocks={"x": X[2:], "y": Y}, x_keep=5, y_keep="all", **common)
    assert_same_tables(flat, named)
    assert_same_tables(flat.predict(y=Y), named.predict(blocks={"y": Y}))
    assert_same_tables(flat.predict(X, y=Y), named.predict(X, y=Y))


def test_two_named_blocks_give_the_numbers_of_x_and_y():
    flat = jointpls.analyse(X, Y, method="pls", **QUICK)
    named = jointpls.analyse(blocks={"y": X, "seed": Y}, method="pls", **QUICK)
    assert_frame_equal(named.table("seed_loadings"), flat.table("y_loadings"))
    for new in (named.predict(X), named.predict(blocks={"y": X})):
        assert_frame_equal(new.table("predictions"), flat.predict(X).table("predictions"))
    with pytest.raises(InputError, match="without names"):
        named.predict(X.to_numpy()[:, 1:])


def test_a_saved_model_predicts_from_whichever_blocks_there_are(expected, files, tmp_path):
    expected.save(tmp_path / "fit")
    loaded = jointpls.load(tmp_path / "fit")
    assert_same_tables(loaded, expected)
    assert_same_tables(loaded.rerun(files), expected)
    assert_same_tables(pickle.loads(pickle.dumps(expected)), expected)
    new = {"Prot-1": Z[:4], "glycan_2": Y[2:6]}
    predicted = loaded.predict(blocks=new)
    assert list(predicted.table("predictions")["sample"]) == list(X.index[:6])
    assert_same_tables(jointpls.analyse(blocks=new, model=tmp_path / "fit"), predicted)
    predicted.save(tmp_path / "new.zip")
    assert_same_tables(jointpls.load(tmp_path / "new.zip"), predicted)
    with pytest.raises(InputError, match=r'any of "?cpg'):
        loaded.predict(blocks={"rna": X})


def test_names_that_look_like_values_stay_text(tmp_path):
    blocks = {name: {"data": each, "keep": 3} for name, each in {"1": X, "02": Y, "NA": Z}.items()}
    result = jointpls.analyse(blocks=blocks, **SPARSE)
    result.save(tmp_path)
    assert_same_tables(loaded := jointpls.load(tmp_path), result)
    assert set(loaded.table("components")["block"]) == {"1", "02", "NA"}
    assert len(loaded.genes("02")) == 3


def test_every_accessor_knows_the_blocks(expected):
    for result in (expected, expected.predict(blocks={"Prot-1": Z})):
        assert "Prot-1" in repr(result)
        assert result.verdict
        assert result._repr_html_()
        assert all(result.figure(name) for name in result.figures)
    assert expected.methods
    assert expected.inputs.keys() == {*BLOCKS, "samples"}
    assert len(expected.genes("Prot-1", 2)) == 2


def test_a_rerun_changes_only_what_it_names(expected, files):
    assert_same_tables(expected.rerun(files), expected)
    for change in ({"blocks": {"cpg": {"keep": 7}}}, {"cpg_keep": 7}):
        assert len(expected.rerun(files, **change).genes("cpg")) == 7
    assert_same_fit(expected.rerun(files, blocks={"cpg": BLOCKS["cpg"]}), expected)
    assert expected.rerun(files, blocks={"glycan_2": None}).blocks == ["cpg", "Prot-1"]
    with pytest.raises(InputError, match="Give the block cpg again"):
        fit(samples=SHEET).rerun(files)


def test_a_service_gives_the_same_numbers(service, expected):
    with jointpls.Client(service.url, service.token) as client:
        served = fit(analyse=client.analyse, samples=SHEET, cpg_groups=GENES)
        assert_same_tables(served, fit(samples=SHEET, cpg_groups=GENES), atol=1e-9)
        new = {"glycan_2": Y[:5], "cpg": {"data": X[3:8].T, "samples_in": "columns"}}
        for model in (served, served.id):
            there = client.analyse(blocks=new, model=model)
            assert_same_tables(there, served.predict(blocks=new), atol=1e-9)
        assert_same_tables(client.analyse(blocks=new, model=expected), expected.predict(blocks=new))


PAIR = {"a": X, "b": Y}
MISTAKES = {
    "x cannot be given beside": {"x": X, "blocks": PAIR},
    "must give each block a name": {"blocks": [X, Y]},
    "or be a MuData": {"blocks": X},
    "Give it as blocks": {"x": PAIR},
    "holds several matrices": {"x": [X, Y]},
    "x is required": {},
    "a second block": {"blocks": {"a": X}},
    '"../a" cannot name a block': {"blocks": {"../a": X, "b": Y}},
    "must be text": {"blocks": {1: X, 2: Y}},
    '"samples" would share': {"blocks": {"samples": X, "b": Y}},
    "but for letter case": {"blocks": {"a": X, "A": Y}},
    "at most 16": {"blocks": {f"b{number}": Y for number in range(17)}},
    'no option "group". Did you mean "groups"': {"blocks": {"a": {"data": X, "group": GENES}}},
    'Did you mean "a_groups"': {"blocks": PAIR, "a_group": "genes.csv"},
    "c has no matrix": {"blocks": PAIR | {"c": {"keep": 3}}},
    "a_keep repeats": {"blocks": PAIR | {"a": {"data": X, "keep": 3}}, "a_keep": 4},
    "Move x_groups into": {"blocks": PAIR, "x_groups": GENES},
    "groups_sheet needs blocks.a.groups": {"blocks": PAIR, "a_groups_sheet": "genes"},
    "blocks.a.samples_in should be": {"blocks": PAIR, "a_samples_in": "cols"},
    "blocks.a.keep must be": {"blocks": PAIR, "a_keep": 0},
    "blocks.b.data: there is no file": {"blocks": PAIR | {"b": "absent.csv"}},
    r"numpy.array\(a_groups\)": {"blocks": PAIR, "a_groups": list(GENES)},
    "cv.keep.c: no block": {"blocks": PAIR, "cv": {"keep": {"c": [1, 2]}}},
    "c holds labels": {"blocks": PAIR | {"c": SHEET["status"]}},
    "29 rows and a has 30": {"blocks": PAIR | {"b": Y.to_numpy()[1:]}},
    "a_samples_in=": {"blocks": {"a": X.iloc[:8, :8], "b": X.iloc[:8, :8] ** 2}},
}


@pytest.mark.parametrize("remedy", MISTAKES)
def test_a_mistake_is_refused_with_its_remedy(remedy):
    with pytest.raises(InputError, match=remedy):
        jointpls.analyse(**MISTAKES[remedy])
