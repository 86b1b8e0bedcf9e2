"""Tuning and resampling: folds, bootstraps and held-out performance. Start at `tune.tune`."""
