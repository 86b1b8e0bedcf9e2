"""Numbers that callers quote too. This module imports nothing, so it needs no NumPy."""

# A test counts as a finding up to this p-value, and an interval leaves out this share.
SIGNIFICANCE = 0.05
# In a meta-analysis. The p-values of all sets of studies take time in 4^K.
MAX_STUDIES = 14
# Past this many samples, N x N Gram matrices cost more than a Krylov method's passes.
MAX_GRAM_SAMPLES = 1500
# The bootstrap gives intervals for this many features at most: those with the largest loadings.
MOST_INTERVALS = 20_000
# A blend of blocks is learnt from at least this many held-out predictions, by splitting anew.
BLEND_FOLDS, FEWEST_PREDICTIONS, MOST_REPEATS = 5, 150, 4
