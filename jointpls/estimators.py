"""The bare fits, for scikit-learn. Its "weights" are what the rest of jointpls calls loadings."""

import warnings
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from jointpls.estimator_data import (
    as_frame,
    column_names,
    needs_no_conversion,
    paired,
    require_columns,
)
from jointpls.fixed_fit import (
    Grouping,
    KeepCounts,
    Labels,
    block_penalties,
    checked_count,
    fit_grouped,
    refusal,
)
from jointpls_engine.linalg.algebra import Array, Mask, reciprocal
from jointpls_engine.linalg.passes import chunks
from jointpls_engine.methods.method import Hyperparameters, JointMethod
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.methods.rotations import LinearBlock

_BLOCKS = "x", "y"
_PROJECTED_CELLS = 1 << 20


class _LearntBlock(NamedTuple):
    fit: LinearBlock  # over all the features given
    names: Labels | None
    group_labels: Labels | None

    def scores(self, values: Array) -> Array:
        """With the training mean in the missing cells."""
        rotations = (self.fit.rotations * self.fit.factors).T
        scores = np.empty((len(values), rotations.shape[1]))
        for rows in chunks(len(values), len(rotations), _PROJECTED_CELLS):
            centred = values[rows] - self.fit.means
            centred[np.isnan(centred)] = 0
            scores[rows] = centred @ rotations
        return scores


class _JointEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    n_components: int
    alpha: float
    scale: bool
    x_weights_: Array
    _blocks: list[_LearntBlock]
    _slopes: Array  # (K, q): from X's scores to y's original units
    _overlap: Array  # (K, K): what deflation on X's scores takes from y's

    def transform(self, X: Any, y: Any = None) -> Array | tuple[Array, Array]:
        """The joint scores (n_samples, n_components) of `X`; or with `y`, those of both."""
        X, y = paired(X, y)
        scores = self._x_scores(X)
        if y is None:
            return scores
        y_block, values = self._blocks[1], self._y_values(y)
        if values.shape != (shape := (len(scores), len(y_block.fit.means))):
            raise refusal(f"y has the shape {values.shape}, where {shape} is needed.")
        require_columns("y", y, y_block.names)
        return scores, y_block.scores(values) - scores @ self._overlap

    def selected_features(self, block: str = "x", component: int | None = None) -> Labels:
        """The features that have a weight: their names, or for an array their column numbers.

        Parameters
        ----------
        block : "x" or "y"
        component : int, optional
            Its number, from 1. Left out, any of them.
        """
        own = self._block(block)
        selected = np.flatnonzero(_in_component(own.fit.loadings != 0, component))
        return selected if own.names is None else own.names[selected]

    def selected_groups(self, block: str = "x", component: int | None = None) -> Labels:
        """The labels of the groups that are kept. The parameters are `selected_features`'s."""
        if (own := self._block(block)).group_labels is None:
            raise refusal(f"The model was fitted without {block}_groups.")
        return own.group_labels[_in_component(own.fit.kept, component)]

    # Made when asked for: between two wide blocks it takes gigabytes.
    @property
    def coef_(self) -> Array:
        """(n_targets, n_features), in the original units."""
        x = self._block("x").fit
        return self._slopes.T @ (x.rotations * x.factors)

    @property
    def intercept_(self) -> Array:
        """(n_targets,): the prediction is `X @ coef_.T + intercept_`."""
        x, y = (self._block(name).fit for name in _BLOCKS)
        return y.means - x.rotations @ (x.factors * x.means) @ self._slopes

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_blocks", None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(
        self, X: Any, y: Any, method: JointMethod, orthogonal: tuple[int, int] = (0, 0)
    ) -> Self:
        self._blocks = []  # so that a refused fit does not leave parts of two models
        components = checked_count("n_components", self.n_components, 1)
        if not isinstance(self.scale, bool | np.bool_):
            raise refusal(f"scale must be True or False, and not {self.scale!r}.")
        if not (isinstance(self.alpha, Real) and 0 <= self.alpha < 1):
            raise refusal(f"alpha must be at least 0 and below 1, and not {self.alpha!r}.")
        X, y = paired(X, y)
        blocks, names = self._training_values(X, y), [column_names(X), column_names(y)]
        widths, groupings, penalties = [each.shape[1] for each in blocks], [], []
        for block, own, width in zip(_BLOCKS, names, widths, strict=True):
            given, keep = (
                getattr(self, each, None) for each in (f"{block}_groups", f"keep_{block}")
            )
            grouping = None if given is None else Grouping.of(f"{block}_groups", given, own, width)
            groupings.append(grouping)
            penalties.append(
                block_penalties(f"keep_{block}", keep, components, width, grouping, self.alpha)
            )

        by_component = list(zip(*penalties, strict=True))
        params = Hyperparameters(method, by_component, orthogonal, scale=self.scale)
        model = fit_grouped(blocks, groupings, params)
        for index in np.flatnonzero(~model.converged):
            message = f"Component {index + 1} did not converge."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        x_fit, y_fit = model.blocks
        self.x_weights_, self.y_weights_ = x_fit.loadings.T, y_fit.loadings.T
        self.x_loadings_, self.y_loadings_ = x_fit.patterns.T, y_fit.patterns.T
        self.x_rotations_, self.y_rotations_ = x_fit.rotations.T, y_fit.rotations.T
        self.n_iter_, self._n_features_out = model.iterations.tolist(), components
        self._slopes = model.slopes * reciprocal(y_fit.factors)
        self._overlap = model.overlap
        labels = [each.labels if each else None for each in groupings]
        self._blocks = list(map(_LearntBlock, model.blocks, names, labels))
        return self

    def _training_values(self, X: Any, y: Any) -> list[Array]:
        if y is None:
            name = type(self).__name__
            raise refusal(f"{name} requires y to be passed, but the target y is None.")
        if needs_no_conversion(x := X) and x.ndim == 2:
            self.n_features_in_ = x.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        elif hasattr(X, "iloc") and X.ndim == 2 and X.size and set(X.dtypes) == {np.dtype(float)}:
            # Checking a wide frame's columns one by one would take longer than the fit.
            x = validate_data(self, X, skip_check_array=True).to_numpy()
        else:  # The engine's first pass finds infinite values, which saves one here.
            x = validate_data(self, X, dtype=np.float64, ensure_all_finite=False)
        if len(x) < 2:
            raise refusal("X has 1 sample, and a fit needs at least 2.")
        if len(x) != len(values := self._y_values(y, learn=True)):
            raise refusal(f"X has {len(x):,} samples, but y has {len(values):,}.")
        return [x, values]

    def _y_values(self, y: Any, *, learn: bool = False) -> Array:
        if not (needs_no_conversion(y) and np.isfinite(y).all()):
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if learn:
            self._is_y_flat = y.ndim == 1
        return y.reshape(len(y), -1)

    def _x_scores(self, X: Any) -> Array:
        block, X = self._block("x"), as_frame(X)
        x = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        if not hasattr(self, "feature_names_in_"):  # scikit-learn compares only names of text.
            require_columns("X", X, block.names)
        return block.scores(x)

    def _predicted(self, X: Any) -> Array:
        return self._x_scores(X) @ self._slopes + self._blocks[1].fit.means

    def _block(self, name: str) -> _LearntBlock:
        check_is_fitted(self)
        if name not in _BLOCKS:
            raise refusal(f'block must be "x" or "y", and not {name!r}.')
        return self._blocks[_BLOCKS.index(name)]


class _JointRegressor(MultiOutputMixin, RegressorMixin, _JointEstimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        """(n_samples, n_targets); or (n_samples,) if `y` had one dimension."""
        predicted = self._predicted(X)
        return predicted[:, 0] if self._is_y_flat else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the targets."""
        X, y = paired(X, y)
        require_columns("y", y, self._block("y").names)
        return super().score(X, y, sample_weight)


class PLS(_JointRegressor):
    """Partial least squares: dense, sparse, group or sparse-group.

    It fits the settings given, where `jointpls.analyse` also tunes and tests. X and y are arrays,
    frames or AnnData. Samples pair by position, and indexes that contradict it are refused. NaN
    in X stands for the feature's training mean.

    Parameters
    ----------
    n_components : int
    keep_x, keep_y : int, list with an entry per component, or None
        How many features each component keeps, or groups if the block has any. None keeps all.
    x_groups, y_groups : array-like of shape (n_features,), Series or dict, optional
        Each feature's group, list of groups, or None. A Series or dict goes by a frame's column
        names, and a Series may repeat them. "A;B" is two groups. Features in none are left out.
    alpha : float
        Sparsity inside the groups that are kept, at least 0 and below 1. Idle without groups.
    scale : bool
        Whether to divide each feature by its standard deviation. All are centred.
    mode : "regression" or "canonical"
        Whether y is deflated on X's scores, as in `PLSRegression`, or on its own.

    Attributes
    ----------
    x_weights_, y_weights_ : ndarray of shape (n_features or n_targets, n_components)
        Of length 1, and zero where not selected. A job's tables call these the loadings.
    x_loadings_, y_loadings_ : ndarray of shape (n_features or n_targets, n_components)
        Each standardised block's regression on the scores that it is deflated on.
    x_rotations_, y_rotations_ : ndarray of shape (n_features or n_targets, n_components)
        From standardised values to scores. In regression mode, y must be deflated first.
    coef_, intercept_ : ndarray of shape (n_targets, n_features) and (n_targets,)
        The prediction is `X @ coef_.T + intercept_`.
    n_iter_ : list of int
        For each component.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X was a frame whose columns are named by strings.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        keep_x: KeepCounts = None,
        keep_y: KeepCounts = None,
        x_groups: Any = None,
        y_groups: Any = None,
        alpha: float = 0.0,
        scale: bool = True,
        mode: Literal["regression", "canonical"] = "regression",
    ) -> None:
        self.n_components, self.keep_x, self.keep_y = n_components, keep_x, keep_y
        self.x_groups, self.y_groups, self.alpha = x_groups, y_groups, alpha
        self.scale, self.mode = scale, mode

    def fit(self, X: Any, y: Any) -> Self:
        """Fit `X` (n_samples, n_features) and `y` (n_samples, n_targets) or (n_samples,)."""
        if self.mode not in ("regression", "canonical"):
            raise refusal(f'mode must be "regression" or "canonical", and not {self.mode!r}.')
        return self._fit(X, y, PlsMethod(self.mode))


class O2PLS(_JointRegressor):
    """O2PLS, which first removes what varies in one block alone (Gu et al. 2021).

    Parameters
    ----------
    n_components : int
        The joint ones. With either block's orthogonal ones, at most the narrower block's width.
    x_orthogonal, y_orthogonal : int
        How many components each block has to itself. Their filter uses all of its features.
    keep_x, keep_y, x_groups, y_groups, alpha, scale
        As for `PLS`.

    Attributes
    ----------
    x_orthogonal_loadings_ : ndarray of shape (n_features, x_orthogonal)
    y_orthogonal_loadings_ : ndarray of shape (n_targets, y_orthogonal)
    x_weights_, y_weights_, x_loadings_, y_loadings_, x_rotations_, y_rotations_
        As for `PLS`, of the joint components. The rotations include the filter.
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As for `PLS`.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        x_orthogonal: int = 0,
        y_orthogonal: int = 0,
        keep_x: KeepCounts = None,
        keep_y: KeepCounts = None,
        x_groups: Any = None,
        y_groups: Any = None,
        alpha: float = 0.0,
        scale: bool = True,
    ) -> None:
        self.n_components, self.keep_x, self.keep_y = n_components, keep_x, keep_y
        self.x_orthogonal, self.y_orthogonal = x_orthogonal, y_orthogonal
        self.x_groups, self.y_groups, self.alpha, self.scale = x_groups, y_groups, alpha, scale

    def fit(self, X: Any, y: Any) -> Self:
        """Fit `X` (n_samples, n_features) and `y` (n_samples, n_targets) or (n_samples,)."""
        x_count = checked_count("x_orthogonal", self.x_orthogonal, 0)
        y_count = checked_count("y_orthogonal", self.y_orthogonal, 0)
        self._fit(X, y, O2plsMethod(), (x_count, y_count))
        loadings = (block.fit.orthogonal_loadings.T for block in self._blocks)
        self.x_orthogonal_loadings_, self.y_orthogonal_loadings_ = loadings
        return self


class PLSClassifier(ClassifierMixin, _JointEstimator):  # type: ignore[misc]
    """PLS discriminant analysis: `PLS` on a column for each class, of which the highest wins.

    Parameters
    ----------
    n_components, keep_x, x_groups, alpha, scale
        As for `PLS`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    x_weights_, y_weights_, x_loadings_, y_loadings_, x_rotations_, y_rotations_
        As for `PLS`, with a target for each class, even of two.
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        Likewise.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        keep_x: KeepCounts = None,
        x_groups: Any = None,
        alpha: float = 0.0,
        scale: bool = True,
    ) -> None:
        self.n_components, self.keep_x, self.x_groups = n_components, keep_x, x_groups
        self.alpha, self.scale = alpha, scale

    def fit(self, X: Any, y: Any) -> Self:
        """Fit `X` (n_samples, n_features) and the classes `y` (n_samples,)."""
        return self._fit(X, y, PlsMethod())

    def decision_function(self, X: Any) -> Array:
        """Scores (n_samples, n_classes) that sum to 1; for two, the second less the first."""
        scores = self._predicted(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Labels:
        """Each sample's class, (n_samples,)."""
        highest = self._predicted(X).argmax(axis=1)
        return self.classes_[highest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of samples whose class is predicted."""
        return super().score(*paired(X, y), sample_weight)

    def _y_values(self, y: Any, *, learn: bool = False) -> Array:
        assert_all_finite(y := column_or_1d(y, warn=learn), input_name="y")
        if learn:
            check_classification_targets(y)
            self.classes_: Labels = np.unique(y)
            if len(self.classes_) < 2:
                raise refusal("y has one class, and a classifier needs two.", "no_variation")
        if not (indicators := y[:, None] == self.classes_).any(axis=1).all():
            raise refusal("y has a class that the model was not fitted on.")
        return indicators.astype(np.float64)


def _in_component(flags: Mask, component: int | None) -> Mask:
    if component is not None and checked_count("component", component, 1) > len(flags):
        raise refusal(f"component is {component}, but the model has {len(flags)}.")
    return np.asarray(flags.any(axis=0)) if component is None else flags[component - 1]
