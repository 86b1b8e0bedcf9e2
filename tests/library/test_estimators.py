import pickle
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cross_decomposition import PLSCanonical, PLSRegression
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import jointpls
from jointpls import O2PLS, PLS, PLSClassifier


def draw(samples=50, p=24, q=8, seed=0):
    """Two shared factors, one for each block alone, and features in different units."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(samples, 2)) * [3, 1.5]

    def block(width):
        factors = np.hstack([shared, rng.normal(size=(samples, 1))])
        values = factors @ rng.normal(size=(3, width)) + rng.normal(size=(samples, width))
        return values * rng.uniform(0.5, 2, width) + rng.normal(size=width)

    return block(p), block(q)


def frames(**shape):
    return [
        pd.DataFrame(values).rename(index="s{}".format, columns=f"{name}{{}}".format)
        for name, values in zip("xy", draw(**shape), strict=True)
    ]


def classes_of(y, names=("high", "low", "middle")):
    return np.array(names)[np.argsort(np.argsort(np.asarray(y)[:, 0])) * len(names) // len(y)]


# x22 and x23 are in no group, x0 is in two, and x99 is not measured.
X_GENES = {f"x{n}": f"g{n // 3}" for n in [*range(22), 99]} | {"x0": ["g0", "g4"]}
X_MAP = pd.Series(X_GENES).explode()
Y_MAP = pd.Series({f"y{n}": f"h{n // 2}" for n in range(8)})


def exceptions(estimator):
    why = "One component leaves no covariance in its data, and a second is refused, not made up."
    if isinstance(estimator, PLSClassifier):
        return {"check_classifier_data_not_an_array": why}
    return {"check_regressors_no_decision_function": why} if estimator.keep_x else {}


@estimator_checks.parametrize_with_checks(
    [PLS(), PLS(keep_x=1), O2PLS(), PLSClassifier()],
    expected_failed_checks=exceptions,
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_the_excepted_checks_pass_with_one_component():
    estimator_checks.check_classifier_data_not_an_array("PLSClassifier", PLSClassifier(1))
    estimator_checks.check_regressors_no_decision_function("PLS", PLS(1, keep_x=1))


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("shape", [(20, 90, 1), (20, 90, 4), (90, 12, 1), (90, 12, 4), (20, 9, 40)])
def test_pls_predicts_as_pls_regression_does(shape, constant, scale):
    (x, y), new = draw(*shape), draw(*shape, seed=1)[0]
    if constant:
        x[:, 2], y[:, 1:2] = 7, -3
    y = y[:, 0] if shape[2] == 1 else y
    ours = PLS(3, scale=scale).fit(x, y)
    theirs = PLSRegression(3, scale=scale, tol=1e-24, max_iter=10_000).fit(x, y)

    assert ours.predict(new).shape == theirs.predict(new).shape
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-7)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-7)
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y))
    for name in ("coef_", "x_weights_", "x_loadings_", "y_loadings_", "x_rotations_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)


def test_canonical_mode_gives_the_scores_of_pls_canonical():
    x, y = draw()
    ours = PLS(3, mode="canonical").fit(x, y)
    theirs = PLSCanonical(3, algorithm="svd").fit(x, y)
    assert_allclose(ours.transform(*draw(seed=1)), theirs.transform(*draw(seed=1)), atol=1e-8)


@pytest.mark.parametrize("gaps", [False, True])
def test_large_data_give_the_same_fit_in_any_memory_layout(gaps):
    x, y = draw(70, 20_000, 5)
    x[:, 3] += 1e8
    x[5, ::7] = np.nan if gaps else 0
    first, *others = (
        PLS(3).fit(values, y) for values in (np.asfortranarray(x), x, np.repeat(x, 2, 1)[:, ::2])
    )
    for other in others:
        assert_allclose(other.coef_, first.coef_, atol=1e-11)
        assert_allclose(other.x_loadings_, first.x_loadings_, atol=1e-10)


def job(x, y=None, **fields):
    fixed = {"cv": False, "bootstraps": 0, "permutations": 0, "progress": False, "workers": 1}
    return jointpls.analyse(x, y, components=2, **fixed, **fields)


def by_component(result, table):
    return result.table(table).filter(regex=r"^comp\d$").to_numpy()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pls", {"scale": False}),
        ("spls", {"keep_x": [8, 5], "keep_y": 4}),
        ("spls", {"keep_x": 8, "keep_y": 4, "mode": "canonical"}),
        ("sgpls", {"keep_x": 3, "keep_y": 2, "x_groups": X_MAP, "y_groups": Y_MAP, "alpha": 0.4}),
        ("o2pls", {"x_orthogonal": 1, "y_orthogonal": 2}),
        ("so2pls", {"x_orthogonal": 2, "y_orthogonal": 1, "keep_x": 9, "keep_y": 5}),
        (
            "go2pls",
            {"x_orthogonal": 1, "y_orthogonal": 0, "keep_x": 3, "keep_y": 5, "x_groups": X_MAP},
        ),
    ],
)
def test_a_job_with_the_same_settings_agrees(method, settings):
    (x, y), new = frames(), frames(seed=1)[0]
    x.iloc[3, 4] = x.iloc[8, 1] = new.iloc[2, 4] = np.nan
    model = (O2PLS if "o2pls" in method else PLS)(2, **settings).fit(x, y)
    result = job(x, y, method=method, **settings)

    for block, values, scores in zip("xy", (x, y), model.transform(x, y), strict=True):
        assert_allclose(scores, by_component(result, f"{block}_scores"), atol=1e-8)
        places = values.columns.get_indexer(result.table(f"{block}_loadings")["feature"])
        for ours, theirs in (("weights", "loadings"), ("orthogonal_loadings",) * 2):
            if f"{block}_{theirs}" in result.tables:
                own = getattr(model, f"{block}_{ours}_")[places]
                assert_allclose(own, by_component(result, f"{block}_{theirs}"), atol=1e-8)
    predictions = result.predict(new, progress=False).table("predictions")
    assert_allclose(model.predict(new), predictions[y.columns], atol=1e-8)


@pytest.mark.parametrize("names", [("case", "control"), ("high", "low", "middle")])
def test_the_classifier_agrees_with_a_job(names):
    (x, y), new = frames(), frames(seed=1)[0]
    sheet = pd.DataFrame({"kind": classes_of(y, names)}, x.index)
    model = PLSClassifier(keep_x=6).fit(x, sheet["kind"])
    result = job(x, samples=sheet, outcome="kind", method="spls", keep_x=6)
    predictions = result.predict(new, progress=False).table("predictions")

    assert_array_equal(model.predict(new), predictions["kind"])
    scores = predictions[[f"kind={name}" for name in model.classes_]].to_numpy()
    assert_allclose(model.decision_function(new), scores if names[2:] else scores @ [-1, 1])


@pytest.mark.parametrize("shape", [(50, 24, 8), (50, 8, 24), (20, 500, 400)])
def test_o2pls_treats_both_blocks_alike(shape):
    (x, y), (new_x, new_y) = draw(*shape), draw(*shape, seed=1)
    forwards = O2PLS(2, x_orthogonal=1, y_orthogonal=2).fit(x, y).transform(new_x, new_y)
    backwards = O2PLS(2, x_orthogonal=2, y_orthogonal=1).fit(y, x).transform(new_y, new_x)
    assert_allclose(np.abs(forwards), np.abs(backwards[::-1]), atol=1e-7)


@pytest.mark.parametrize("model", [PLS(keep_x=5), O2PLS(x_orthogonal=1, scale=False)])
def test_the_coefficients_give_the_predictions(model):
    x, y = draw()
    assert_allclose(model.fit(x, y).predict(x), x @ model.coef_.T + model.intercept_)


def test_a_missing_cell_stands_for_the_training_mean():
    x, y = draw()
    x[::4, 3] = x[1] = x[:, 9] = np.nan
    filled = pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).fillna(0).to_numpy()
    assert_allclose(PLS().fit(x, y).predict(x), PLS().fit(filled, y).predict(filled))


def test_groups_may_be_given_by_position_or_by_name():
    x, y = frames()
    listed = [X_GENES.get(name) for name in x.columns]
    nullable = pd.concat([X_MAP, pd.Series({"x23": None})]).astype("string")
    cases = [(x, X_GENES), (x, nullable[::-1]), (x, listed), (pl.from_pandas(x), X_GENES)]
    first = PLS(keep_x=2, x_groups=X_MAP).fit(x, y)
    for values, groups in cases:
        model = PLS(keep_x=2, x_groups=groups).fit(values, y)
        assert_allclose(model.x_weights_, first.x_weights_, atol=1e-12)
        assert set(model.selected_groups()) == set(first.selected_groups())


@pytest.mark.parametrize(
    ("labels", "groups"),
    [
        (["A;B", "B; B", "C /// A", " C", "---", "NA"], "ABC"),
        (["k__A;p__B", "k__A;p__C"] * 3, ["k__A;p__B", "k__A;p__C"]),
    ],
)
def test_labels_are_split_as_a_job_splits_them(labels, groups):
    x, y = frames()
    given = pd.Series(labels * 4, x.columns)
    result = job(x, y, method="gpls", x_groups=given, keep_x=1, keep_y=8)
    for form in (given, given.to_dict(), given.to_numpy()):
        assert set(PLS(x_groups=form).fit(x, y).selected_groups()) == set(groups)
        scores = PLS(keep_x=1, x_groups=form).fit(x, y).transform(x)
        assert_allclose(scores, by_component(result, "x_scores"), atol=1e-8)


def test_a_guess_about_a_separator_is_a_warning():
    with pytest.warns(UserWarning, match='x_groups: cells such as "A,B" were read as lists'):
        model = PLS(x_groups=["A,B", "C"] * 12).fit(*draw())
    assert list(model.selected_groups()) == ["A", "B", "C"]


def test_the_selection_is_given_by_name_or_else_by_number():
    x, y = frames()
    model = PLS(keep_x=[2, None], keep_y=3, x_groups=X_MAP).fit(x, y)
    assert len(genes := model.selected_groups("x", 1)) == 2
    assert set(model.selected_features("x", 1)) == set(X_MAP.index[X_MAP.isin(genes)])
    assert list(model.selected_features()) == list(x.columns[:22])
    assert list(model.selected_features("y", 2)) == list(y.columns[model.y_weights_[:, 1] != 0])

    bare = PLS(1, keep_x=1, x_groups=np.arange(24) // 4).fit(*draw())
    assert_array_equal(bare.selected_features(), 4 * bare.selected_groups()[0] + np.arange(4))


def test_a_target_in_no_group_is_predicted_by_its_mean():
    x, y = draw()
    predicted = PLS(y_groups=[0, 0, 1, 1, 2, 2, 3, None]).fit(x, y).predict(x)
    assert_allclose(predicted[:, :7], PLS().fit(x, y[:, :7]).predict(x))
    assert_allclose(predicted[:, 7], y[:, 7].mean())


def test_keeping_more_than_there_is_warns():
    with pytest.warns(UserWarning, match="keep_x is 30, but there are 24 features"):
        assert PLS(keep_x=30).fit(*draw()).x_weights_.all()


@pytest.mark.parametrize("model", [PLS(keep_x=5), O2PLS(x_orthogonal=1, y_orthogonal=1)])
def test_a_model_pickles_without_its_samples_and_leaves_them_unchanged(model):
    sizes = set()
    for samples in (30, 300):
        x, y = draw(samples)
        x[0, 0], x[:, 1] = np.nan, x[:, 1] + 1e9
        x.flags.writeable = y.flags.writeable = False
        sizes.add(len(stored := pickle.dumps(model.fit(x, y))))
        assert_array_equal(pickle.loads(stored).transform(x, y), model.transform(x, y))
    assert len(sizes) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PLS(0), "n_components must be a whole number"),
        (PLS(30), "n_components of at most 24"),
        (PLS(keep_x=0.5), "keep_x must be a whole number"),
        (PLS(keep_y=[1, 2, 3]), "keep_y lists 3, but n_components is 2"),
        (PLS(alpha=1), "below 1"),
        (PLS(mode="both"), "mode must be"),
        (PLS(scale="no"), "scale must be"),
        (PLS(x_groups=[1, 2]), "2 labels for 24 features"),
        (PLS(x_groups="map.csv"), "a label for each feature"),
        (PLS(x_groups=X_GENES), "these data have none"),
        (PLS(x_groups=[None] * 24), "puts no feature in a group"),
        (O2PLS(x_orthogonal=-1), "x_orthogonal must be"),
        (O2PLS(y_orthogonal=20), "y_orthogonal of at most"),
    ],
)
def test_bad_settings_are_refused_by_an_error_that_pickles(model, message):
    with pytest.raises(jointpls.InputError, match=message) as caught:
        model.fit(*draw())
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.code) == (str(caught.value), caught.value.code)


def test_bad_data_are_refused_and_leave_no_model():
    x, y = draw()
    model = PLS().fit(x, y)
    for bad, message in [
        ((np.where(x > 5, np.inf, x), y), "infinity"),
        ((x, np.where(y > 5, np.nan, y)), "y contains NaN"),
        ((x * 0, y), "Nothing varies in X"),
        ((x, y[1:]), "50 samples, but y has 49"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*bad)
    with pytest.raises(NotFittedError):
        model.predict(x)


@pytest.mark.parametrize("rename", [str, lambda name: 100 + int(name[1:])])
def test_columns_in_another_order_are_refused(rename):
    x, y = (frame.rename(columns=rename) for frame in frames())
    model = PLS().fit(x, y)
    for blocks in [(x.iloc[:, ::-1], y), (x, y.iloc[:, ::-1])]:
        for call in (model.transform, model.score):
            with pytest.raises(ValueError, match="same order"):
                call(*blocks)


def with_target(model):
    x, y = frames()
    return x, pd.Series(classes_of(y), x.index) if isinstance(model, PLSClassifier) else y


@pytest.mark.parametrize("model", [PLS(), O2PLS(), PLSClassifier()])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"s{n}" for n in range(50)]),
        pd.Index(np.arange(50) * 3),
        pd.RangeIndex(50, name="patient"),
        pd.MultiIndex.from_product([range(25), ["before", "after"]]),
    ],
)
def test_samples_in_another_order_are_refused(model, index):
    x, y = (each.set_axis(index) for each in with_target(model))
    turned = y.iloc[::-1]
    model.fit(x, turned.loc[x.index])
    for call in (model.transform, model.score, model.fit):
        with pytest.raises(jointpls.InputError, match=r"different orders.*y\.loc\[X\.index\]"):
            call(x, turned)


def test_samples_that_are_only_partly_shared_are_refused():
    x, y = frames()
    x, y = x.iloc[1:], y.iloc[:-1]
    with pytest.raises(jointpls.InputError, match="48 ids in common"):
        PLS().fit(x, y)
    PLS().fit(*x.align(y, join="inner", axis=0))


def test_indexes_that_say_nothing_leave_the_pairing_to_position():
    (x, y), shuffled = frames(), np.random.default_rng(0).permutation(50)
    expected = cross_val_score(PLS(), *draw())
    for blocks in [
        (x.reset_index(drop=True), y.set_axis(shuffled)),
        (x.set_axis(shuffled), y.reset_index(drop=True)),
        (x, y.rename(index="other_{}".format)),
    ]:
        assert_allclose(PLS().fit(*blocks).coef_, PLS().fit(x, y).coef_)
        assert_allclose(cross_val_score(PLS(), *blocks, error_score="raise"), expected)


def annotated(frame, form=np.array):
    return anndata.AnnData(form(frame.to_numpy()), frame[[]], frame.T[[]])


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("model", [PLS(keep_x=2, x_groups=X_MAP), PLSClassifier(keep_x=5)])
def test_anndata_gives_what_its_frame_does(model, form, tmp_path):
    x, y = with_target(model)
    expected = model.fit(x, y).transform(x, y), model.selected_features(), model.score(x, y)
    data, target = annotated(x, form), annotated(y, form) if y.ndim == 2 else y
    data.write_h5ad(tmp_path / "x.h5ad")
    for given in (data, anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")):
        assert_allclose(model.fit(given, target).transform(given, target), expected[0])
        assert_array_equal(model.selected_features(), expected[1])
        assert model.score(given, target) == pytest.approx(expected[2])
    assert_allclose(cross_val_score(model, data, y), cross_val_score(model, x, y))
    with pytest.raises(jointpls.InputError, match="different orders"):
        model.fit(data[::-1], target)


def test_a_pipeline_passes_named_scores_on():
    x, y = frames()
    steps = StandardScaler(), PLSClassifier(keep_x=3, x_groups=X_MAP), LogisticRegression()
    pipeline = make_pipeline(*steps).set_output(transform="pandas").fit(x, classes_of(y))
    assert list(pipeline[1].feature_names_in_) == list(x.columns)
    assert list(pipeline[2].feature_names_in_) == ["plsclassifier0", "plsclassifier1"]
    assert pipeline.score(x, classes_of(y)) > 0.6


def test_a_parallel_grid_search_gives_what_a_serial_one_does():
    pipeline = make_pipeline(O2PLS(2, x_groups=X_MAP))
    grid = {"o2pls__keep_x": [1, [4, 2], None], "o2pls__x_orthogonal": np.arange(2)}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=3, n_jobs=jobs, error_score="raise").fit(*frames())
        for jobs in (1, 2)
    )
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (serial, parallel)))


def test_libraries_are_loaded_only_when_they_are_needed():
    script = (
        "import sys, jointpls; assert not {'numpy', 'sklearn', 'pydantic'} & set(sys.modules);"
        "jointpls.PLS(1).fit([[1], [2], [4]], [1, 2, 3]); assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
