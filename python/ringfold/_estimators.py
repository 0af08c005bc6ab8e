"""The two estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin

from . import _core
from ._labels import Classes
from ._model import Estimator, published
from ._planning import BINARY, MULTICLASS
from ._training import History


@published
class RingfoldRegressor(RegressorMixin, Estimator):
    """Boosted trees for regression, in place of `xgboost.XGBRegressor`."""

    def __init__(
        self, *, objective: str | Callable[..., Any] | None = "reg:squarederror", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Each row's prediction, or its margin. With several quantiles, there is a column for each.

        It runs on the CPU, and needs no device. A data frame's columns and categories are always
        matched by name. `iteration_range` has the first round to use, and the end.
        """
        return self._predict(X, output_margin, base_margin, iteration_range)


@published
class RingfoldClassifier(ClassifierMixin, Estimator):
    """Boosted trees for classes, in place of `xgboost.XGBClassifier`.

    Labels may be strings, booleans or numbers.
    """

    _is_classifier = True

    def __init__(
        self, *, objective: str | Callable[..., Any] | None = "binary:logistic", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def _adopt(self, model: _core.Model, history: History) -> "RingfoldClassifier":
        if model.objective not in (BINARY if model.outputs == 1 else MULTICLASS):
            raise ValueError(
                f"the model has {model.outputs} outputs of {model.objective}, which are not the "
                "probabilities of classes; load it with RingfoldRegressor"
            )
        self._classes = Classes.of(model).values
        return super()._adopt(model, history)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        self._fitted()
        return self._classes

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Each row's likeliest class, or its margins. See `predict_proba` for the arguments."""
        if output_margin:
            return self._predict(X, True, base_margin, iteration_range)
        chances = self.predict_proba(X, base_margin=base_margin, iteration_range=iteration_range)
        return self._classes[chances.argmax(axis=1)]

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Each row's probability of each of `classes_`.

        It runs on the CPU, and needs no device. A data frame's columns and categories are always
        matched by name. `iteration_range` has the first round to use, and the end.
        """
        if self._fitted().objective == "multi:softmax":
            return scipy.special.softmax(
                self._predict(X, True, base_margin, iteration_range), axis=1
            )
        chances = self._predict(X, False, base_margin, iteration_range)
        return chances if chances.ndim == 2 else np.stack([1 - chances, chances], axis=1)
