import numpy as np

from jointpls_engine.transforms.intervals import Intervals, overlaps


def test_overlaps_are_the_pairs_that_share_a_base_once_each():
    rng = np.random.default_rng(0)

    def drawn(count, lowest):
        starts = rng.integers(lowest, 200, count)
        ends = np.maximum(starts + rng.choice([0, 1, 10, 500], count), 1)
        return Intervals(rng.integers(0, 3, count), starts, ends)

    a, b = drawn(300, 1), drawn(80, -20)
    shared = (a.starts[:, None] <= b.ends) & (a.ends[:, None] >= b.starts)
    expected = np.argwhere(shared & (a.chromosomes[:, None] == b.chromosomes))
    assert sorted(np.transpose(overlaps(a, b)).tolist()) == expected.tolist()
