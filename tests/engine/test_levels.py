"""Groups of groups: genes inside pathways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.penalties import OuterLevel, Penalty, shrink

GENES = np.repeat(np.arange(12), [1, 2, 3, 4, 5, 6] * 2)
PATHWAYS = np.array([0, 1, 2, 3, 4, 5] * 2)
THEMES = np.array([0, 0, 1, 1, 2, 2])


def covariances(seed, studies=2):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((studies, GENES.size)) * rng.lognormal(size=GENES.size)


def nested(keeps, alpha=0.3):
    outer = map(OuterLevel, map(Groups.from_labels, (PATHWAYS, THEMES)), keeps[1:])
    return Penalty(keeps[0], Groups.from_labels(GENES), alpha, list(outer))


def dual_ascent(z, terms):
    """Nears the proximal map knowing nothing of nesting. A term is features and a weight."""
    duals, u = [np.zeros_like(z[:, members]) for members, _ in terms], z.copy()
    for _ in range(300):
        for (members, weight), dual in reversed(list(zip(terms, duals, strict=True))):
            target = u[:, members] + dual
            dual[:] = target * min(1, weight / max(np.linalg.norm(target), 1e-300))
            u[:, members] = target - dual
    return u


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("keeps", [(9, 4), (9, 4, 2), (12, 2), (9, 6, 1)])
def test_nested_levels_give_the_proximal_map_of_the_summed_penalty(seed, keeps):
    z, alpha = covariances(seed), 0.3
    result = shrink(z[None, None], nested(keeps, alpha))
    cut = result.cuts.min()
    terms = [(np.arange(GENES.size) == feature, alpha * cut) for feature in range(GENES.size)]
    cuts = [
        (1 - alpha) * cut,
        *map(np.min, np.split(result.outer_cuts[0, 0], [6])[: len(keeps) - 1]),
    ]
    for labels, level in zip((GENES, PATHWAYS[GENES], THEMES[PATHWAYS[GENES]]), cuts, strict=False):
        terms += [(labels == g, level * np.sqrt(np.sum(labels == g))) for g in np.unique(labels)]
    near, weights = dual_ascent(z, terms), result.loadings[0, 0]
    ours = weights * np.vecdot(weights, near)[:, None]  # normalising lost each study's length
    penalty = sum(weight * np.linalg.norm(ours[:, members]) for members, weight in terms)
    # No point's objective is below the dual's, so one that meets it is the minimum.
    objective, dual = np.sum((z - ours) ** 2) / 2 + penalty, np.sum(z**2 - near**2) / 2
    assert objective == pytest.approx(dual, rel=1e-6)

    live = np.unique(GENES[result.loadings[0, 0].any(axis=0)])
    assert_array_equal(np.flatnonzero(result.kept), live)
    assert_array_equal(np.flatnonzero(result.outer_kept[..., :6]), np.unique(PATHWAYS[live]))
    outermost = result.outer_kept[0, 0, :6] if len(keeps) == 2 else result.outer_kept[0, 0, 6:]
    assert outermost.sum() == keeps[-1]


def test_keeping_every_pathway_changes_nothing():
    z = covariances(0)[None, None]
    plain = shrink(z, Penalty(5, Groups.from_labels(GENES), 0.3))
    assert_allclose(shrink(z, nested((5, None, None))).loadings, plain.loadings, atol=1e-14)


def test_a_gene_stays_if_any_of_its_pathways_does():
    pathways = Groups.from_pairs(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 2]))
    penalty = Penalty(None, Groups.from_labels(np.arange(4)), outer=[OuterLevel(pathways, 1)])
    result = shrink(np.array([[[[4.0, 3, 1, 2]]]]), penalty)
    assert_allclose(result.loadings.ravel(), [0.8, 0.6, 0, 0])
    assert result.outer_kept.ravel().tolist() == [True, False, False]


def test_a_batch_of_candidates_gives_what_each_gives_alone():
    z = np.array([covariances(seed) for seed in range(3)])[:, None]
    keeps = np.array([(9, 4, 2), (3, 6, 3), (12, 1, 1)])
    together = shrink(z, nested(list(keeps.T)))
    for member, candidate in np.ndindex(3, 3):
        alone = shrink(z[member, None], nested(keeps[candidate].tolist()))
        assert_allclose(together.loadings[member, candidate], alone.loadings[0, 0], atol=1e-14)
        assert_array_equal(together.outer_kept[member, candidate], alone.outer_kept[0, 0])
