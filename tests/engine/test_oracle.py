"""The fast path equals the plain transcription."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import orthonormal_basis, project_out
from jointpls_engine.methods.components import EXACT
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.methods.signs import oriented
from jointpls_engine.simulation import BlockDesign, simulate
from tests.engine import oracle
from tests.engine.cases import Case, make_case


def assert_equals_oracle(case, atol=2e-6):
    model = case.fit()
    expected = oracle.fit(case.x, case.y, case.settings, case.study_sizes, case.covariates)
    sizes = case.study_sizes if case.settings.per_study else [len(case.x)]
    assert model.converged.all()
    for side, weights, scores, orthogonal in (
        (model.blocks[0], expected.w, expected.t, expected.x_orthogonal),
        (model.blocks[1], expected.c, expected.u, expected.y_orthogonal),
    ):
        weights, scores = np.array(weights).mT, np.array(scores)
        signs = np.sign(np.vecdot(side.loadings, weights))
        assert_allclose(side.loadings, weights * signs[..., None], atol=atol)
        assert np.array_equal(side.loadings != 0, np.abs(weights) > 1e-13)
        signed = scores * np.repeat(signs, sizes, axis=1)
        assert_allclose(side.scores, signed, atol=atol * np.abs(scores).max())
        if orthogonal is not None and orthogonal.size:
            signed = orthogonal * np.sign(np.vecdot(side.orthogonal_scores, orthogonal.T))
            assert_allclose(side.orthogonal_scores.T, signed, atol=atol * np.abs(signed).max())


def untidy(case):
    """With gaps, constant columns, three studies and covariates, one of them redundant."""
    rng = np.random.default_rng(1)
    x, y, samples = case.x.copy(), case.y.copy(), len(case.x)
    sizes = case.study_sizes or [samples // 3, samples // 3, samples - 2 * (samples // 3)]
    x[rng.random(x.shape) < 0.05] = np.nan
    y[rng.random(y.shape) < 0.02] = np.nan
    x[:, 1], x[: sizes[0], 2], x[: sizes[0], 3] = 0.1, 7, np.nan
    age = rng.normal(50, 10, samples)
    return replace(case, x=x, y=y, study_sizes=sizes, covariates=np.column_stack([age, 12 * age]))


@pytest.mark.usefixtures("form")
def test_every_method_on_every_shape(case):
    assert_equals_oracle(case)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("scale", [True, False])
def test_gaps_constants_studies_and_covariates(method, scale):
    assert_equals_oracle(untidy(make_case(method, "narrow y")).with_settings(scale=scale))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("method", ["pls", "spls", "joint_sgpls"])
def test_canonical_mode(method, shape):
    assert_equals_oracle(make_case(method, shape).with_settings(method=PlsMethod("canonical")))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize(("x_count", "y_count"), [(0, 0), (0, 3), (2, 0), (3, 2)])
def test_any_number_of_orthogonal_components(x_count, y_count):
    case = make_case("so2pls", "wide")
    assert_equals_oracle(case.with_settings(orthogonal=(x_count, y_count)))


@pytest.mark.parametrize("method", ["gpls", "sgpls", "joint_sgpls", "go2pls"])
def test_overlapping_groups(method):
    def overlapping(penalty, block):
        width = penalty.groups.members.size
        inside = np.random.default_rng(2).random((width, 12)) < 0.1
        inside[np.arange(width), np.arange(width) % 12] = True
        return replace(penalty, keep=3, groups=Groups.from_pairs(*np.nonzero(inside)))

    assert_equals_oracle(make_case(method, "wide").with_penalties(overlapping))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("offset", [1e2, 1e7])
def test_means_that_dwarf_the_spread(offset):
    case = make_case("so2pls", "wide")
    assert_equals_oracle(replace(case, x=case.x + offset, y=case.y - offset))


@pytest.mark.usefixtures("form")
def test_unscaled_features_in_very_different_units():
    case = make_case("o2pls", "wide").with_settings(scale=False)
    rng = np.random.default_rng(3)
    x, y = (block * 10 ** rng.uniform(-2, 4, block.shape[1]) for block in (case.x, case.y))
    assert_equals_oracle(replace(case, x=x, y=y))


@pytest.mark.usefixtures("form")
def test_a_batch_of_sample_weights_equals_fits_on_the_repeated_rows(method):
    case = untidy(make_case(method, "narrow y"))
    rng = np.random.default_rng(4)
    counts = np.vstack([np.ones(60, int), rng.random((2, 60)) < 0.8, rng.poisson(1.5, (3, 60))])
    pairs = case.data().pairs(counts.astype(float), case.settings)
    fits = case.settings.method.fit(pairs, case.settings)
    components = [oriented(component, pairs) for component in fits.components]

    for member, repeats in enumerate(counts):
        rows = np.repeat(np.arange(60), repeats)
        sizes = [part.sum() for part in np.split(repeats, np.cumsum(case.study_sizes)[:-1])]
        alone = replace(
            case,
            x=case.x[rows],
            y=case.y[rows],
            study_sizes=sizes,
            covariates=case.covariates[rows],
        ).fit()
        for index, component in enumerate(components):
            assert_allclose(
                component.directions[0].loadings[member, 0],
                alone.blocks[0].loadings[index],
                atol=1e-6,
            )
            scores = np.concatenate(component.scores[1], axis=2)[member, 0]
            assert_allclose(scores[rows], alone.blocks[1].scores[index], atol=1e-5)


@pytest.mark.usefixtures("form")
def test_a_held_out_copy_of_a_sample_gets_its_scores_and_teaches_nothing(method):
    case = untidy(make_case(method, "narrow y"))
    rows = [*range(60), 59, 58]
    x = case.x[rows]
    x[-1] += 100
    longer = replace(
        case,
        x=x,
        y=case.y[rows],
        study_sizes=[*case.study_sizes[:-1], case.study_sizes[-1] + 2],
        covariates=case.covariates[rows],
    )
    weights = np.array([[1.0] * 60 + [0, 0]])
    pairs = longer.data().pairs(weights, case.settings)
    components = [
        oriented(each, pairs) for each in case.settings.method.fit(pairs, case.settings).components
    ]
    scores = np.array([np.concatenate(each.scores[0], axis=2)[0, 0] for each in components])
    assert_allclose(scores[:, :61], case.fit().blocks[0].scores[:, rows[:61]], atol=1e-5)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("method", ["spls", "sgpls", "joint_sgpls", "so2pls", "go2pls"])
def test_candidates_side_by_side_equal_each_on_its_own(method):
    case = make_case(method, "wide")
    weights = 1.0 * (np.arange(24) % 4 != np.arange(4)[:, None])
    path = case.settings.method.start(case.data().pairs(weights, case.settings), case.settings)
    path = path.after(path.component(case.settings.penalties[0], EXACT))
    x, y = case.settings.penalties[1]
    keeps = np.array([[1, 2], [5, 2], [5, 9], [20, 30], [900, 900]])
    together = path.component([replace(x, keep=keeps[:, 0]), replace(y, keep=keeps[:, 1])], EXACT)
    for index, (keep_x, keep_y) in enumerate(keeps.tolist()):
        alone = path.component([replace(x, keep=keep_x), replace(y, keep=keep_y)], EXACT)
        done = alone.converged[:, 0]
        assert done.any()
        assert_allclose(
            together.directions[0].loadings[done, index],
            alone.directions[0].loadings[done, 0],
            atol=1e-6,
        )
        assert np.array_equal(
            together.directions[1].kept[done, index], alone.directions[1].kept[done, 0]
        )


@pytest.mark.parametrize("noise", [0.5, 0.999])
@pytest.mark.parametrize(("q", "grouped"), [(12, True), (40, False)])
def test_blocks_large_enough_for_threads_and_working_sets(q, grouped, noise):
    rng = np.random.default_rng(6)
    x, y = simulate(
        rng, 40, 2, BlockDesign(30_000, 200, 5, 1), BlockDesign(q, q, 6, 1), noise=noise
    )
    x.values[rng.integers(40, size=50), rng.integers(30_000, size=50)] = np.nan
    penalty = Penalty(5, Groups.from_labels(x.labels)) if grouped else Penalty(200)
    case = Case(x.values, y.values, Hyperparameters(O2plsMethod(), [(penalty, Penalty(6))], (1, 1)))
    assert_equals_oracle(case, atol=1e-5)


@pytest.mark.parametrize("shape", ["narrow y", "wide"])
def test_members_too_many_to_hold_at_once_get_the_same_fits(method, shape, monkeypatch):
    case = make_case(method, shape)
    weights = np.random.default_rng(4).poisson(1.5, (7, len(case.x))).astype(float)

    def weights_of_x():
        pairs = case.data().pairs(weights, case.settings)
        found = case.settings.method.fit(pairs, case.settings).components
        return [oriented(component, pairs).directions[0].loadings for component in found]

    together = weights_of_x()
    for name in ("BATCH_CROSS", "BATCH_CROSS_SHARE", "COPIED_CELLS"):
        monkeypatch.setattr(f"jointpls_engine.data.pairs.{name}", 0)
    assert_allclose(weights_of_x(), together, atol=1e-6)


def test_a_basis_of_many_vectors_is_orthonormal_and_skips_dependent_ones():
    rng = np.random.default_rng(0)
    vectors, weights = rng.standard_normal((2, 130, 300)), rng.poisson(2, (2, 300)) * 1.0
    vectors[:, 100] = vectors[:, 3] + vectors[:, 99]
    vectors[:, 120] = vectors[:, 5] + 1e-7 * vectors[:, 120]
    basis = orthonormal_basis(vectors, weights)
    expected = np.diag(1.0 * (np.arange(130) != 100))
    assert_allclose((basis * weights[:, None]) @ basis.mT, [expected] * 2, atol=1e-10)
    assert_allclose(project_out(vectors, basis, weights) * weights[:, None], 0, atol=1e-10)
