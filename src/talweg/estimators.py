"""talweg's models as scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils import check_random_state
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_is_fitted,
        check_X_y,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError("talweg.estimators needs scikit-learn: pip install scikit-learn") from error

from talweg.data.missing import unmasked
from talweg.data.validation import in_memory, is_lazy
from talweg.driver.validation import Patience
from talweg.models import frames
from talweg.models.encoding import Encoding
from talweg.models.holdout import hold_out
from talweg.models.learner import Learner
from talweg.models.losses import LOGARITHMIC, choose_loss
from talweg.models.predictors import PROBABILISTIC, log_probabilities, predictions
from talweg.numerics.arguments import whole

__all__ = ["Classifier", "Regressor"]

_OPTIMISER = "method learning_rate batch_size max_iter max_time tol dtype threads"
_DOMAINS = {"poisson": "Poisson loss needs y >= 0", "gamma": "gamma loss needs y > 0"}
_SEPARABLE = 1e-4  # a classifier's least l2 by default, which keeps its weights finite


class _Estimator(BaseEstimator):
    _learner: Learner
    _encoding: Encoding | None = None  # of a data frame that holds more than numbers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = self.loss in LOGARITHMIC
        tags.target_tags.multi_output = self._numeric_target
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's weights, in the units of the columns."""
        return self._linear_layer()[0]

    @property
    def intercept_(self) -> Any:
        return self._linear_layer()[1]

    @property
    def coef_names_(self) -> np.ndarray:
        """Of the columns that the first layer takes. A category has one for each level but one."""
        check_is_fitted(self)
        plain = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        return np.array(self._encoding.names if self._encoding else plain, object)

    def _linear_layer(self) -> tuple[np.ndarray, Any]:
        check_is_fitted(self)
        if len(self.coefs_) > 1:
            raise AttributeError("A network has coefs_ and intercepts_, one for each layer.")
        weights, bias = self.coefs_[0], self.intercepts_[0]
        if isinstance(self, ClassifierMixin):
            return np.atleast_2d(weights.T), np.atleast_1d(bias)
        return weights.T, bias if bias.ndim else float(bias)

    def _lazy_rows(self, X: Any, reset: bool) -> Any:
        is_frame = hasattr(X, "to_dask_array")
        validate_data(self, X._meta if is_frame else X, skip_check_array=True, reset=reset)
        if is_frame:
            return X.to_dask_array(lengths=True).rechunk({1: -1})
        return X.rechunk({1: -1}).map_blocks(unmasked, "A partition of X", meta=X._meta)

    def _has_targets(self, y: Any) -> bool:
        """Whether y is a table of several, as only a regression's may be."""
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        return self._numeric_target and len(shape) == 2 and shape[1] > 1 and not hasattr(y, "tocsr")

    def _checked(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        """The rows in memory as numbers, and y if that is given."""
        if not self._encoding and _are_plain(X, *y):
            return validate_data(self, X, *y, reset=reset, skip_check_array=True)
        if not self._encoding:
            return validate_data(self, X, *y, accept_sparse="csr", reset=reset, **options)
        validate_data(self, X, *y, reset=reset, skip_check_array=True)
        check = check_X_y if y else check_array
        return check(frames.encoded(X, self._encoding), *y, accept_sparse="csr", **options)

    def _validate(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, Any, Any]:
        if is_lazy(X):  # Dask's rows go to the engine as they are, and stay on the workers.
            from talweg.data.dask.loading import persisted

            X, y, sample_weight = persisted(X, y, sample_weight)
            X = self._lazy_rows(X, reset)
            # One number a row fits in memory where the rows do not.
            y = in_memory(y, "y")
            y = y if self._has_targets(y) else column_or_1d(y, warn=True)
            dtype = "numeric" if self._numeric_target else None
            y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        else:
            X, y = unmasked(X, "X"), in_memory(y, "y")
            self._encoding = frames.encoding_of(X) if reset else self._encoding
            X, y = self._checked(
                X, y, reset=reset, y_numeric=self._numeric_target, multi_output=self._has_targets(y)
            )
        if sample_weight is None:
            return X, y, None
        given = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        given = np.asarray(in_memory(given, "sample_weight"))
        weight = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
        if weight.shape != y.shape[:1]:
            raise ValueError(f"sample_weight has the shape {weight.shape}, and y has {y.shape}.")
        if weight.min() < 0 or not weight.any():
            raise ValueError("sample_weight must not be negative, nor all zero.")
        return X, y, weight

    def _learn(
        self, X: Any, y: np.ndarray, weight: Any, classes: int, once: bool, offset: Any = None
    ) -> Self:
        shape = {name: getattr(self, name) for name in ("delta", "quantile") if hasattr(self, name)}
        single = isinstance(self.hidden, Integral | str)
        hidden = (self.hidden,) if single else tuple(self.hidden or ())
        loss = choose_loss(self.loss, classes, **shape)
        l2 = None if isinstance(self.l2, str) and self.l2 == "auto" else self.l2
        least = _SEPARABLE if classes else 0.0
        learner = Learner(loss, classes, hidden, self.activation, self.l1, l2, least, True)
        if (once or self.warm_start) and hasattr(self, "_learner"):
            learner.continue_from(self._learner)
        options = {name: getattr(self, name) for name in _OPTIMISER.split()}
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        options |= {"seed": seed, "offset": offset}
        if once:
            if self.early_stopping:
                raise ValueError("partial_fit makes one pass, so early_stopping must be False.")
            self.result_ = learner.fit_once(X, y, weight, **options)
        elif self.early_stopping:
            patience = Patience(whole("n_iter_no_change", self.n_iter_no_change, 1), first=1)
            tables = (X, y) if offset is None else (X, y, offset)
            weight, held = hold_out(tables, weight, self.validation_fraction, bool(classes), seed)
            self.result_ = learner.fit(X, y, weight, validation=held, patience=patience, **options)
            self.validation_losses_ = np.array(self.result_._validation)[1:]
        else:
            self.result_ = learner.fit(X, y, weight, **options)
        self._learner, self._predictor = learner, learner.predictor()
        self.coefs_, self.intercepts_ = map(list, zip(*self._predictor.layers, strict=True))
        self.n_iter_ = max(self.result_.iterations, 1)
        return self

    def _apply(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> Any:
        """`finish` applied to the scores of the rows."""
        check_is_fitted(self)
        scores = self._predictor.scores
        if not is_lazy(X):
            X = self._checked(unmasked(X, "X"), reset=False)
            return finish(scores(X))
        X = self._lazy_rows(X, reset=False)
        sample = finish(scores(np.zeros((0, X.shape[1]))))
        layout = (
            {"drop_axis": 1} if sample.ndim == 1 else {"chunks": (X.chunks[0], sample.shape[1])}
        )
        return X.map_blocks(lambda rows: finish(scores(rows)), meta=sample, **layout)


class Regressor(RegressorMixin, _Estimator):
    """A linear model, or a network with `hidden` layers, that predicts a number.

    It minimises the weighted mean of `loss`, plus l1·Σ|w| + ½·l2·Σw² over the weights but not the
    biases. `loss` is "squared", "absolute", "huber" (linear beyond `delta`), "quantile" (at
    `quantile`), "poisson", "gamma", or a NumPy function `loss(prediction, y)` of one row. With
    several columns in y it adds up their losses, which a network first brings to one size. By
    default `l2` is 0 for a linear model, and a network takes one that suits the noise and the
    number of its rows.

    With `early_stopping`, a `validation_fraction` of the rows is held out, and the fit ends with
    the best parameters after `n_iter_no_change` iterations without a better loss on those rows.
    With `warm_start`, `fit` begins at the last fit's parameters, whatever its loss and penalties.
    `random_state` fixes a network's starting weights. The settings from `method` to `threads` are
    those of `talweg.minimize`.

    `partial_fit` takes SGD steps for a linear model and Adam's for a network, unless `method` names
    another update rule. The rule keeps its state between calls, and a network its first scaling.

    >>> model = tw.estimators.Regressor().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6), model.predict([[10]]).round(6)
    (array([2.]), array([21.]))

    Attributes:
        coef_ (ndarray): A linear model's coefficients, with a row for each of several targets.
        intercept_ (float or ndarray): Its intercept.
        coef_names_ (ndarray): The name of each coefficient, such as `species=Gentoo`.
        coefs_ (list): The weights of each layer.
        intercepts_ (list): The biases of each layer.
        result_ (Result): The fit's result. With early stopping, that of the best iterate.
        validation_losses_ (ndarray): With early stopping, the held-out loss of each iteration.
        n_iter_ (int): As in scikit-learn, like `n_features_in_` and `feature_names_in_`.
    """

    _numeric_target = True

    def __init__(
        self,
        loss: str | Callable[[Any, Any], Any] = "squared",
        *,
        hidden: tuple[int, ...] | int = (),
        activation: str = "relu",
        l1: float = 0.0,
        l2: float | str = "auto",
        delta: float = 1.0,
        quantile: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        method: Any = "auto",
        learning_rate: Any = "auto",
        batch_size: int | None = None,
        max_iter: int | None = None,
        max_time: float | None = None,
        tol: float | None = None,
        dtype: Any = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        _keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """`offset` is added to each row's score: for counts, the logarithm of the exposure."""
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        return self._regress(*self._validate(X, y, sample_weight, fresh), offset, fresh, once=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Make one pass over these rows, from the parameters so far."""
        fresh = not self.__sklearn_is_fitted__()
        return self._regress(*self._validate(X, y, sample_weight, fresh), offset, fresh, once=True)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Without an `offset`, a model of counts predicts them for an exposure of 1."""
        if offset is None:
            return self._apply(
                X, lambda scores: predictions(scores, self._learner.loss.name, False)
            )
        scores = self._apply(X, np.asarray)
        return predictions(scores + _offset(offset, scores.shape), self._learner.loss.name, False)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions."""
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def _curve(self, params: dict[str, Any], x: np.ndarray) -> np.ndarray:
        """The predictions of a linear model of one column, as a function of its parameters."""
        scores = self._predictor.at(params).scores(x[:, None])
        return predictions(scores, self._learner.loss.name, False)

    def _regress(
        self, X: Any, y: np.ndarray, weight: Any, offset: Any, fresh: bool, once: bool
    ) -> Self:
        if self.loss in LOGARITHMIC and (y.min() < 0 or (self.loss == "gamma" and not y.all())):
            row, need = np.argwhere(y == y.min())[0, 0], _DOMAINS[str(self.loss)]
            raise ValueError(f"y is {y.min()} in row {row}; the {need}.")
        if not fresh and y.shape[1:] != (before := self.intercepts_[-1].shape):
            raise ValueError(f"A row of y has the shape {y.shape[1:]}, and had {before} before.")
        offset = None if offset is None else _offset(offset, y.shape)
        return self._learn(X, np.asarray(y, float), weight, 0, once, offset)


class Classifier(ClassifierMixin, _Estimator):
    """A linear model, or a network with `hidden` layers, that predicts a class.

    `loss` is "logistic" or "softmax" (the same: either adapts to the number of classes), "hinge",
    or a NumPy function `loss(score, y)` of one row, where y is the class's position in `classes_`.
    Two classes have one score, and more have one each. By default `l2` is at least 1e-4, which
    keeps the weights finite when the classes can be separated. `class_weight` is a dict or
    "balanced", and multiplies `sample_weight`. The rest is as in `Regressor`.

    >>> model = tw.estimators.Classifier().fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> print(model.predict([[0.5], [9]]))
    ['low' 'high']
    """

    classes_: np.ndarray
    _numeric_target = False

    def __init__(
        self,
        loss: str | Callable[[Any, Any], Any] = "logistic",
        *,
        hidden: tuple[int, ...] | int = (),
        activation: str = "relu",
        l1: float = 0.0,
        l2: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        method: Any = "auto",
        learning_rate: Any = "auto",
        batch_size: int | None = None,
        max_iter: int | None = None,
        max_time: float | None = None,
        tol: float | None = None,
        dtype: Any = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        _keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        X, y, weight = self._validate(X, y, sample_weight, fresh)
        return self._classify(X, y, weight, np.unique(y), fresh, once=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call must list all the `classes`."""
        fresh = not self.__sklearn_is_fitted__()
        if fresh and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError("partial_fit sees only some rows: give class_weight as a dict.")
        known = self.classes_ if classes is None else np.unique(classes)
        return self._classify(*self._validate(X, y, sample_weight, fresh), known, fresh, once=True)

    def decision_function(self, X: Any) -> np.ndarray:
        return self._apply(X, np.asarray)

    def predict(self, X: Any) -> np.ndarray:
        return self._apply(X, lambda scores: self.classes_[predictions(scores, "", True)])

    @available_if(lambda self: self.loss in PROBABILISTIC)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._apply(X, log_probabilities)

    @available_if(lambda self: self.loss in PROBABILISTIC)
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def _classify(
        self, X: Any, y: np.ndarray, weight: Any, classes: np.ndarray, fresh: bool, once: bool
    ) -> Self:
        if y.dtype.kind in "fO":  # Other types are labels, and the check sorts them once more.
            check_classification_targets(y if y.dtype.kind == "f" else y[:1])
        if len(classes) < 2:
            raise ValueError(f"y has one class only, {classes[0]!r}; a classifier needs two.")
        if not fresh and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"The classes {classes} are not those of the last fit, {self.classes_}."
            )
        codes = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
        if once and (unknown := classes[codes] != y).any():
            raise ValueError(
                f"y holds {y[unknown][0]!r}, which is not among the classes {classes}."
            )
        if self.class_weight is not None:
            seen, counts = (classes, None) if once else (y, weight)
            shares = compute_class_weight(
                self.class_weight, classes=classes, y=seen, sample_weight=counts
            )
            weight = shares[codes] if weight is None else shares[codes] * weight
        self._learn(X, codes, weight, len(classes), once)
        self.classes_ = classes
        return self


def _are_plain(X: Any, *y: Any) -> bool:
    """Whether scikit-learn's checks, which can outlast a fit, would leave these as they are."""
    if not all(type(each) is np.ndarray and each.size for each in (X, *y)) or X.ndim != 2:
        return False
    for each in y:
        if each.shape != X.shape[:1] or each.dtype.kind not in "biuf" or not each.flags.forc:
            return False
    if X.dtype != np.float64 or not X.flags.forc:
        return False
    with np.errstate(all="ignore"):
        return all(np.isfinite(each.sum()) for each in (X, *y))


def _offset(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """With the `shape` of the scores, whose targets may share it."""
    given = np.asarray(in_memory(given, "offset"))
    if given.shape not in ((), shape, shape[:1]):
        raise ValueError(f"offset has the shape {given.shape}, and the targets have {shape}.")
    spread = np.broadcast_to(given.T, shape[::-1]).T
    return check_array(spread, ensure_2d=False, dtype=float, order="C", input_name="offset")


def _keep(arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments unchanged, as scikit-learn requires."""
    vars(arguments.pop("self")).update(arguments)
