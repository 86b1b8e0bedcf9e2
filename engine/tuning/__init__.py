"""Choosing a model's settings by cross-validation. Start at `engine.tuning.tune.tune`."""
