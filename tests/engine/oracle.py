"""The methods as written on paper: explicit copies, loops and SVDs. The engine must equal this."""

from dataclasses import dataclass, field

import numpy as np

from jointpls_engine.methods.o2pls import O2plsMethod


def standardise(block, studies, covariates, scale):
    result = np.zeros(block.shape)
    for study in np.unique(studies):
        rows = studies == study
        part = block[rows].copy()
        for column in part.T:
            missing = np.isnan(column)
            column[missing] = 0 if missing.all() else column[~missing].mean()
        constant = np.ptp(part, axis=0) <= 1e-13 * np.abs(part).max(axis=0)
        part -= part.mean(axis=0)
        design = covariates[rows] - covariates[rows].mean(axis=0)
        part -= design @ np.linalg.pinv(design, rcond=1e-10) @ part
        spread = part.std(axis=0, ddof=1) if scale else np.ones(part.shape[1])
        result[np.ix_(rows, ~constant)] = part[:, ~constant] / spread[~constant]
    return result


def exit_level(sizes, alpha):
    if alpha == 0:
        return np.linalg.norm(sizes) / np.sqrt(len(sizes))
    low, high = 0.0, sizes.max() / alpha
    for _ in range(60):
        level = (low + high) / 2
        left = np.sum(np.maximum(sizes - alpha * level, 0) ** 2)
        low, high = (
            (level, high) if left > len(sizes) * ((1 - alpha) * level) ** 2 else (low, level)
        )
    return low


def shrink(z, penalty):
    """z is features x studies."""
    sizes, alpha = np.linalg.norm(z, axis=1), penalty.alpha
    factors = np.ones(len(z))
    if penalty.shrinks(len(z)) and penalty.groups is None:
        factors = np.maximum(sizes - np.sort(sizes)[-penalty.keep - 1], 0) / np.maximum(
            sizes, 1e-300
        )
    elif penalty.shrinks(len(z)):
        groups = np.split(penalty.groups.members, penalty.groups.starts[1:])
        levels = np.array([exit_level(sizes[group], alpha) for group in groups])
        cut = np.sort(levels)[-penalty.keep - 1]
        factors = np.zeros(len(z))
        for group in (group for group, level in zip(groups, levels, strict=True) if level > cut):
            thinned = np.maximum(sizes[group] - alpha * cut, 0)
            thinned *= 1 - (1 - alpha) * cut * np.sqrt(len(group)) / np.linalg.norm(thinned)
            factors[group] = np.maximum(factors[group], thinned / np.maximum(sizes[group], 1e-300))
    shrunk = z * factors[:, None]
    return shrunk / np.linalg.norm(shrunk, axis=0)


@dataclass
class Fit:
    w: list = field(default_factory=list)  # per component, features x studies
    c: list = field(default_factory=list)
    t: list = field(default_factory=list)
    u: list = field(default_factory=list)
    x_orthogonal: np.ndarray | None = None
    y_orthogonal: np.ndarray | None = None

    def add(self, w, c, t, u):
        for values, value in zip((self.w, self.c, self.t, self.u), (w, c, t, u), strict=True):
            values.append(value)


def residual(block, scores):
    scores = scores.reshape(len(block), -1)
    return block - scores @ np.linalg.pinv(scores) @ block


def leading(x, y, count):
    left, _, right = np.linalg.svd(x.T @ y, full_matrices=False)
    return left[:, :count], right[:count].T


def iterate(crosses, second, first_penalty, second_penalty):
    for _ in range(1000):
        first = shrink(
            np.column_stack([z @ v for z, v in zip(crosses, second.T, strict=True)]), first_penalty
        )
        before, second = (
            second,
            shrink(
                np.column_stack([z.T @ v for z, v in zip(crosses, first.T, strict=True)]),
                second_penalty,
            ),
        )
        if np.linalg.norm(second - before) < 1e-10:
            break
    return first, second


def pls(xs, ys, settings):
    fit = Fit()
    for x_penalty, y_penalty in settings.penalties:
        blocks = list(zip(xs, ys, strict=True))
        start = np.hstack([leading(x, y, 1)[1] for x, y in blocks])
        w, c = iterate([x.T @ y for x, y in blocks], start, x_penalty, y_penalty)
        ts = [x @ v for x, v in zip(xs, w.T, strict=True)]
        us = [y @ v for y, v in zip(ys, c.T, strict=True)]
        fit.add(w, c, np.concatenate(ts), np.concatenate(us))
        xs = list(map(residual, xs, ts))
        ys = list(map(residual, ys, us if settings.method.mode == "canonical" else ts))
    return fit


def specific_scores(block, joint, count):
    scores = block @ joint
    left = np.linalg.svd((block - scores @ joint.T).T @ scores, full_matrices=False)[0]
    return block @ left[:, :count]


def orthogonalise(vector, earlier):
    if earlier:
        support = vector[:, 0] != 0
        vector[support] = residual(vector[support], np.hstack(earlier)[support])
    return vector / np.linalg.norm(vector)


def o2pls(x, y, settings):
    fit, joint = Fit(), len(settings.penalties)
    w, c = leading(x, y, joint + max(settings.orthogonal))
    fit.x_orthogonal = specific_scores(x, w, settings.orthogonal[0])
    fit.y_orthogonal = specific_scores(y, c, settings.orthogonal[1])
    x, y = residual(x, fit.x_orthogonal), residual(y, fit.y_orthogonal)
    dense_w, dense_c = leading(x, y, joint)
    sparse = any(a.shrinks(x.shape[1]) or b.shrinks(y.shape[1]) for a, b in settings.penalties)
    for index, (x_penalty, y_penalty) in enumerate(settings.penalties):
        w, c = dense_w[:, [index]], dense_c[:, [index]]
        if sparse:
            c, w = iterate([y.T @ x], w, y_penalty, x_penalty)
            w, c = orthogonalise(w, fit.w), orthogonalise(c, fit.c)
        fit.add(w, c, x @ w[:, 0], y @ c[:, 0])
        if sparse:
            x, y = residual(x, fit.t[-1]), residual(y, fit.u[-1])
    return fit


def fit(x, y, settings, study_sizes=None, covariates=None):
    sizes = study_sizes or [len(x)]
    studies = np.repeat(np.arange(len(sizes)), sizes)
    covariates = np.empty((len(x), 0)) if covariates is None else covariates
    x, y = (standardise(block, studies, covariates, settings.scale) for block in (x, y))
    if isinstance(settings.method, O2plsMethod):
        return o2pls(x, y, settings)
    cuts = np.cumsum(sizes)[:-1] if settings.per_study else []
    return pls(np.split(x, cuts), np.split(y, cuts), settings)
