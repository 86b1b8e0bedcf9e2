"""Data in memory give the numbers that their files give, or are refused with a remedy."""

import copy

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import jointpls
from tests.library.public.notebook import GENES, SETS, SHEET, X, Y, codes, fit

ORDER = np.random.default_rng(0).permutation(30)
WIDE = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 1010)), X.index).add_prefix("cg")
WIDE = WIDE.round(3)
BY_OUTCOME = {"outcome": "grade", "covariates": ["age", "sex"]}
GROUPED = {"method": "gpls", "keep_x": 2, "keep_y": "all"}


def loadings(result):
    return result.table("x_loadings")[["comp1", "comp2"]].to_numpy()


def assert_same_fit(result, expected):
    assert_allclose(loadings(result), loadings(expected), atol=1e-6)


def numbered(frame):
    return frame.reset_index(drop=True)


def in_column(frame, name="sample"):
    return frame.reset_index(names=name)


def polars(frame):
    return pl.from_pandas(in_column(frame))


def two_levels(frame, *, ids_first):
    levels = [frame.index, np.arange(30) % 3]
    names = ["sample", "visit"]
    index = pd.MultiIndex.from_arrays(levels, names=names)
    return frame.set_axis(index if ids_first else index.swaplevel())


def annotated(values=None, frame=X, **parts):
    values = frame.to_numpy(copy=True) if values is None else values
    obs, var = SHEET.astype({"grade": "category"}), pd.DataFrame(index=frame.columns)
    return anndata.AnnData(values, obs=obs, var=var, **parts)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, frame in {"x": X, "wide": WIDE, "y": Y, "sheet": SHEET}.items():
        frame.to_csv(folder / f"{name}.csv")
    GENES.rename_axis("feature").rename("group").to_csv(folder / "genes.csv")
    return folder


@pytest.fixture(scope="module")
def from_files(files):
    return {
        "x": fit(files / "x.csv", files / "y.csv"),
        "wide": fit(files / "wide.csv", files / "y.csv"),
        "outcome": fit(files / "x.csv", samples=files / "sheet.csv", **BY_OUTCOME),
        "grouped": fit(files / "x.csv", files / "y.csv", x_groups=files / "genes.csv", **GROUPED),
    }


BLOCKS = {
    "index": lambda x: (x, Y),
    "shuffled": lambda x: (x.iloc[ORDER], Y),
    "turned": lambda x: (x.T, Y.T),
    "ids in a column": lambda x: (in_column(x), in_column(Y).iloc[ORDER]),
    "turned with ids in a column": lambda x: (in_column(x.T, "probe"), Y),
    "float32": lambda x: (x.astype(np.float32), Y),
    "nullable": lambda x: (x.astype("Float64"), Y.astype("float64[pyarrow]")),
    "polars": lambda x: (polars(x), polars(Y).lazy()),
    "polars without ids": lambda x: (pl.from_pandas(x.iloc[ORDER]), numbered(Y).iloc[ORDER]),
    "arrays": lambda x: (x.to_numpy(), Y.to_numpy()),
    "array beside a frame": lambda x: (x.to_numpy()[ORDER], Y.iloc[ORDER]),
    "two levels": lambda x: (two_levels(x, ids_first=True), two_levels(Y, ids_first=False)),
    "ids after row numbers": lambda x: [
        in_column(frame).set_index("sample", append=True) for frame in (x, Y.iloc[ORDER])
    ],
    "row numbers, shuffled": lambda x: (numbered(x), numbered(Y).iloc[ORDER]),
}
NARROW_BLOCKS = {
    "objects": lambda x: (x.astype(object), Y.astype(str)),
    "categories": lambda x: (x, Y.astype("category")),
    "sparse columns": lambda x: (x.astype(pd.SparseDtype(float)), Y),
    "sparse matrix": lambda x: (sparse.csr_array(x.to_numpy()), Y.to_numpy().tolist()),
    "ids last": lambda x: (numbered(x).assign(sample_id=x.index), Y),
    "whole numbers under any heading": lambda x: [
        in_column(frame.set_axis(ORDER + 101).take(rows), "mrn")
        for frame, rows in ((x, range(30)), (Y, ORDER))
    ],
    "other byte order": lambda x: (x.to_numpy().astype(">f8"), Y.to_numpy()),
    "ids twice": lambda x: (in_column(x).set_index("sample", drop=False), Y),
    "ids from another's column": lambda x: (numbered(x), in_column(Y).iloc[ORDER]),
    "levels of columns": lambda x: (pd.concat({"methylation": x}, axis=1), Y),
    "filtered numbers": lambda x: (x.set_axis(ORDER * 3), Y.set_axis(ORDER * 3).sort_index()),
    "dates as ids": lambda x: [f.set_axis(pd.date_range("2020", periods=30)) for f in (x, Y)],
    "turned, with numbered features": lambda x: (numbered(x.T), Y),
    "AnnData without names": lambda x: (anndata.AnnData(x.to_numpy()), numbered(Y).iloc[ORDER]),
}


@pytest.mark.parametrize(
    ("size", "form"),
    [*(("x", form) for form in BLOCKS | NARROW_BLOCKS), *(("wide", form) for form in BLOCKS)],
)
def test_blocks_give_the_numbers_of_their_files(from_files, size, form):
    result = fit(*(BLOCKS | NARROW_BLOCKS)[form]({"x": X, "wide": WIDE}[size]))
    assert_same_fit(result, from_files[size])
    assert codes(result) == codes(from_files[size])


def test_arrays_may_have_their_samples_in_the_columns(from_files):
    assert_same_fit(fit(X.to_numpy().T, Y.to_numpy(), x_samples_in="columns"), from_files["x"])


def test_frames_with_row_numbers_pair_by_them_when_one_is_filtered():
    result = fit(numbered(X), numbered(Y).drop([0, 7]))
    assert_same_fit(result, fit(X, Y.drop(["S00", "S07"])))


@pytest.mark.parametrize("frame", [X, WIDE], ids=["narrow", "wide"])
def test_booleans_are_measurements_and_missing_cells_are_missing(frame):
    given = (frame > 0).astype({frame.columns[1]: "boolean"})
    expected = given.astype(float)
    given.iloc[3, 1], expected.iloc[3, 1] = pd.NA, np.nan
    assert_same_fit(fit(given, Y), fit(expected, Y))


def test_annotation_is_left_out_of_a_wide_frame_as_of_its_file(from_files):
    result = fit(WIDE.assign(batch=np.arange(30) % 3), Y)
    assert_same_fit(result, from_files["wide"])
    assert "annotation_columns" in codes(result)


SHEETS = {
    "index": SHEET.iloc[ORDER],
    "ids in a column": in_column(SHEET).iloc[ORDER, ::-1],
    "polars": polars(SHEET),
    "dict": in_column(SHEET).to_dict("list"),
    "types": SHEET.astype({"grade": "category", "age": "Int64", "site": "string"}).assign(
        sex=SHEET["sex"] == "M",
        seen=pd.date_range("2020", periods=30, tz="UTC"),
        wait=pd.to_timedelta(np.arange(30), "D"),
        band=pd.cut(SHEET["age"], 3),
        notes=[[1], {"a": 2}, None] * 10,
    ),
    "roles in the index": SHEET.set_index("grade", append=True).swaplevel(),
}


@pytest.mark.parametrize("form", SHEETS)
def test_sheets_give_the_numbers_of_their_files(from_files, form):
    assert_same_fit(fit(samples=SHEETS[form], **BY_OUTCOME), from_files["outcome"])


def test_a_dict_of_columns_pairs_with_an_array_by_position(from_files):
    sheet = {name: cells.to_numpy() for name, cells in SHEET.items()}
    assert_same_fit(fit(X.to_numpy(), samples=sheet, **BY_OUTCOME), from_files["outcome"])


def test_categories_that_are_numbers_are_still_classes(from_files):
    sheet = SHEET.assign(grade=pd.Categorical(SHEET["grade"].map({"high": 0, "low": 1, "mid": 2})))
    result = fit(samples=sheet, **BY_OUTCOME)
    assert_same_fit(result, from_files["outcome"])
    assert set(result.table("samples")["grade"]) == {"grade_0", "grade_1", "grade_2"}


def test_dates_and_booleans_read_as_pandas_writes_them():
    sheet = SHEET.assign(seen=pd.date_range("2020", periods=30), ill=SHEET["status"] == "case")
    table = fit(samples=sheet, outcome="ill").table("samples")
    assert (table["seen"][0], set(table["ill"])) == ("2020-01-01", {"True", "False"})


@pytest.mark.parametrize("form", ["dense", "csr", "csc", "view", "layer", "backed", "odd obs"])
def test_anndata_brings_its_sheet(from_files, tmp_path, form):
    packed = {"csr": sparse.csr_matrix, "csc": sparse.csc_array, "backed": sparse.csc_matrix}
    data, fields = annotated(packed.get(form, np.array)(X.to_numpy())), {}
    if form == "view":
        data = annotated(frame=X.assign(extra=1.0))[ORDER, :60]
    elif form == "layer":
        data, fields = annotated(X.to_numpy() ** 2, layers={"raw": data.X}), {"x_sheet": "raw"}
    elif form == "backed":
        with anndata.settings.override(allow_write_nullable_strings=True):
            data.write_h5ad(tmp_path / "x.h5ad")
        data = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    elif form == "odd obs":
        data.obs = data.obs.assign(ratio=np.inf, sample="one", id=1, nothing=None)
    result = fit(data, **BY_OUTCOME | fields)
    assert_same_fit(result, from_files["outcome"])
    assert_same_fit(result.rerun(x=data), result)


MEMBERS = {gene: list(own.index) for gene, own in GENES.groupby(GENES)}
MAPS = {
    "Series": GENES[::-1],
    "categories": GENES.astype("category").rename("gene"),
    "dict": GENES.to_dict(),
    "members": MEMBERS,
    "sets of members": {gene: set(own) for gene, own in MEMBERS.items()},
    "lists of groups": {feature: [gene] for feature, gene in GENES.items()},
    "frame": GENES.rename_axis("cpg").reset_index(name="gene"),
    "indexed frame": GENES.to_frame("gene"),
    "polars": pl.DataFrame({"cpg": list(GENES.index), "gene": list(GENES)}),
    "array": GENES.to_numpy(),
    "polars series": pl.Series(list(GENES)),
}


@pytest.mark.parametrize("form", MAPS)
def test_maps_give_the_numbers_of_their_files(from_files, form):
    result = fit(X, Y, x_groups=MAPS[form], **GROUPED)
    assert_same_fit(result, from_files["grouped"])
    assert result.genes() == from_files["grouped"].genes()
    assert codes(result) == codes(from_files["grouped"])


def test_maps_find_the_features_of_a_file_or_a_turned_frame(from_files, files):
    for x, groups in [(files / "x.csv", MEMBERS), (X.T, MEMBERS), (X.T, GENES.to_numpy())]:
        assert_same_fit(fit(x, Y, x_groups=groups, **GROUPED), from_files["grouped"])


def test_levels_of_maps_may_be_given_either_way_round():
    pathways = {"P1": sorted(MEMBERS)[:6], "P2": sorted(MEMBERS)[6:]}
    by_gene = {gene: name for name, genes in pathways.items() for gene in genes}
    first, *others = (
        fit(X, Y, x_groups=(GENES, outer), keep_x_outer=[1], **GROUPED)
        for outer in (pathways, by_gene, {gene: [name] for gene, name in by_gene.items()})
    )
    for other in others:
        assert_same_fit(other, first)


def test_a_gene_may_list_more_pathways_than_there_are_genes():
    outer = {gene: [f"{gene} alone", f"P{number % 3}"] for number, gene in enumerate(MEMBERS)}
    result = fit(X, Y, x_groups=[GENES, outer], keep_x_outer=["all"], **GROUPED)
    assert result.summary["features"]["x"]["used"] == 60


def test_gene_sets_keep_their_names():
    result = fit(X, Y, x_groups=GENES, gene_sets=SETS, **GROUPED)
    tables = [result.table(name) for name in result.tables if "enrichment" in name]
    assert set(tables[0]["set"]) == set(SETS)


def test_regions_and_positions_may_be_frames(from_files):
    genes = sorted(MEMBERS)
    starts = pd.Series(np.arange(1, 13) * 1000, genes)
    regions = pd.DataFrame({"chromosome": "chr1", "start": starts, "end": starts + 100})
    at = starts[GENES].to_numpy() + 50
    positions = pd.DataFrame({"name": X.columns, "chromosome": 1, "start": at, "end": at})
    window = {"bases": np.int64(10), "positions": positions}
    result = fit(X, Y, x_groups=regions, x_window=window, **GROUPED)
    assert_same_fit(result, from_files["grouped"])
    assert window["positions"] is positions


def test_lengths_may_be_a_series():
    counts, lengths = (np.exp(X) * 100).round(), pd.Series(np.arange(60) + 500, X.columns)
    steps = [{"step": "counts", "unit": "rpkm", "lengths": lengths}]
    assert fit(counts, Y, x_prepare=steps).inputs.keys() == {"x", "y", "x_prepare.0.lengths"}


def test_inputs_are_never_changed():
    given = {"x": in_column(X).mask(in_column(X) == X.iloc[2, 2]), "y": numbered(Y)}
    given["samples"] = SHEET.astype({"family": "category"})
    before, levels = copy.deepcopy(given), [GENES]
    fit(**given, x_groups=levels, covariates="age", **GROUPED)
    for name, frame in given.items():
        assert_frame_equal(frame, before[name], check_exact=True)
    assert levels[0] is GENES


def test_settings_may_be_numpy_numbers_and_tuples():
    sparse_fit = {"method": "spls", "keep_y": "all", "samples": SHEET}
    result = fit(
        *(X, Y),
        **{"components": np.int64(2), "keep_x": (np.int32(5), 7), "scale": np.True_},
        **{"covariates": SHEET.columns[[5]], "seed": np.uint8(1), "workers": np.int64(1)},
        **sparse_fit,
    )
    assert_same_fit(result, fit(X, Y, keep_x=[5, 7], covariates=["age"], **sparse_fit))


MISTAKES = {
    'Did you mean "covariates"': {"y": Y, "covariate": ["age"]},
    'Did you mean "samples"': {"y": Y, "sample": SHEET},
    'outcome="status"; samples': {"outcome": SHEET["status"]},
    "outcome takes the names": {"outcome": list(SHEET["status"])},
    "covariates takes the names": {"y": Y, "covariates": SHEET[["age"]]},
    "y holds labels": {"y": SHEET["status"].to_numpy()},
    r"numpy.array\(x_groups\)": {"y": Y, "x_groups": list(GENES)},
    "59 labels for 60": {"y": Y, "x_groups": GENES.to_numpy()[1:]},
    "Index it by feature": {"y": Y, "x_groups": numbered(GENES)},
    "set_index": {"y": numbered(Y)},
    "rename_axis": {"x": numbered(X), "y": Y.set_axis(pd.RangeIndex(1, 31, name="id"))},
    "only numbers its rows": {
        "x": numbered(X)[1:],
        "y": in_column(Y.set_axis(range(1, 31))),
    },
    "has 28 rows and x has 30": {"x": pl.from_pandas(X), "y": pl.from_pandas(Y[2:])},
    "y has no sample ids to pair": {"x": polars(X.iloc[ORDER]), "y": numbered(Y).iloc[ORDER]},
    "29 rows and x has 30": {"y": Y.to_numpy()[1:]},
    "samples' order": {"y": Y.to_numpy(), "samples": SHEET[::-1]},
    'duplicate .* id "S01"': {"x": X.rename({"S02": "S01"}), "y": Y},
    'duplicate .* id "cg1"': {"x": WIDE.rename(columns={"cg2": "cg1"}), "y": Y},
    '"<LOD" is not a number': {"y": Y.astype(object).mask(Y.iloc[3, 3] == Y, "<LOD")},
    'duplicate .* id "0"': {"x": in_column(X.set_axis(np.arange(30) // 2)), "y": numbered(Y)},
    "different lengths": {"x": [[1, 2], [3]], "y": Y},
    "is empty": {"x": X[:0], "y": Y},
    'no layer "counts"': {"x": annotated(), "y": Y, "x_sheet": "counts"},
    "x_samples_in=": {"x": X.iloc[:8, :8], "y": X.iloc[:8, :8] ** 2},
    "a sheet as samples": {"x": SHEET[["status", "grade"]], "y": Y},
    "workers must be": {"y": Y, "workers": -1},
    "model must be a Result": {"model": object()},
}


@pytest.mark.parametrize("remedy", MISTAKES)
def test_a_mistake_is_refused_with_its_remedy(remedy):
    with pytest.raises(jointpls.InputError, match=remedy):
        fit(**MISTAKES[remedy])


def test_a_lack_of_memory_is_laid_to_this_machine(monkeypatch):
    monkeypatch.setattr("jointpls.local.available_memory", lambda: 1000)
    with pytest.raises(jointpls.InputError, match="this machine allows") as raised:
        fit(X, Y)
    assert raised.value.code == "not_enough_memory"


def test_an_array_cannot_pair_with_a_file(files):
    with pytest.raises(jointpls.InputError, match=r"DataFrame\(x, index=ids\)"):
        fit(X.to_numpy(), files / "y.csv")


def test_an_array_is_predicted_only_at_the_width_that_was_fitted():
    values = X.assign(cg00=1.0).to_numpy()
    groups = {number: gene for number, gene in enumerate(GENES) if number != 5}
    groups[1] = "GENE01;GENE02"
    result = fit(values, Y.to_numpy(), x_groups=groups, **GROUPED)
    assert len(result.predict(values[:1]).table("predictions")) == 1
    for other in (values[:, 1:], pd.DataFrame(values[:, 1:]), values[0], values[:, 1:].tolist()):
        with pytest.raises(jointpls.InputError, match="without names"):
            result.predict(other)


def test_a_series_is_a_block_whatever_its_name():
    assert fit(X, SHEET["level"].rename("label"), components=1).table("y_loadings").shape[0] == 1
