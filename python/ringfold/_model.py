"""All that the two estimators share."""

import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _core, _params, _training
from ._labels import per_row
from ._parameters import Parameters
from ._planning import Part, Request
from ._progress import Progress
from ._schema import Schema
from ._tables import Source, as_table

Self = TypeVar("Self", bound="Estimator")
Class = TypeVar("Class", bound=type["Estimator"])

# The layout of a pickle's state. Every later release must read this one.
PICKLE_FORMAT = 1

# What a pickle holds by way of the model's file.
DERIVED = ("_model", "_schema", "_classes")


def published(cls: Class) -> Class:
    """Give an estimator its public name, which pickles keep, and the whole list of parameters."""
    own = inspect.signature(cls.__init__).parameters["objective"]
    whole = inspect.signature(Parameters.__init__)
    named = [each for each in whole.parameters.values() if each.kind != each.VAR_KEYWORD]
    parameters = [own if each.name == "objective" else each for each in named]
    setattr(cls.__init__, "__signature__", whole.replace(parameters=parameters))  # noqa: B010
    cls.__doc__ = f"{inspect.getdoc(cls)}\n\n{inspect.getdoc(Parameters)}"
    cls.__module__ = "ringfold"
    return cls


def read_model(source: Any) -> _core.Model:
    """From a path, a file's bytes, or a model of ringfold's or of XGBoost's."""
    if isinstance(source, Estimator):
        return source._fitted()
    source = source.get_booster() if hasattr(source, "get_booster") else source
    source = source.save_raw("ubj") if hasattr(source, "save_raw") else source
    if isinstance(source, bytes | bytearray):
        return _core.Model(bytes(source))
    if isinstance(source, str | os.PathLike):
        return _core.Model.load(os.path.expanduser(source))
    raise TypeError(
        f"a model is a path, bytes, an estimator or a booster, not {type(source).__name__}"
    )


def sets_of(
    training: tuple[Any, ...], eval_set: Any, weights: Any, base_margins: Any
) -> tuple[list[tuple[Any, ...]], list[int]]:
    """The different sets, as X, y, weights and base margins, and each validation set's index."""
    pairs = list(eval_set or [])
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of pairs, such as [(X_valid, y_valid)]")
    extras = []
    for name, given in ("sample_weight_eval_set", weights), ("base_margin_eval_set", base_margins):
        extras.append([None] * len(pairs) if given is None else list(given))
        if len(extras[-1]) != len(pairs):
            raise ValueError(f"{name} has {len(extras[-1])} items, and eval_set has {len(pairs)}")
    sets = [training]
    validation = []
    for pair, *others in zip(pairs, *extras, strict=True):
        own = (*pair, *others)
        is_training = all(one is other for one, other in zip(own, training, strict=True))
        validation.append(0 if is_training else len(sets))
        sets += [] if is_training else [own]
    return sets, validation


class Estimator(Parameters):
    """Boosted trees."""

    _is_classifier = False

    def fit(
        self: Self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        rank: _core.Rank | None = None,
    ) -> Self:
        """Train a new model. If it fails or is interrupted, the estimator is as it was.

        Parameters
        ----------
        X : array, sparse array, or data frame of pandas, polars or Arrow
            NaN, nulls and absent sparse entries are missing. Categorical and string columns are
            categories.
        y, sample_weight, base_margin : array-like
            Each row's label, its weight, and the margins that it starts from.
        eval_set : list of (X, y)
            Sets to measure after each round. Early stopping goes by the last metric of the last.
        verbose : bool or int
            Print their scores every this many rounds. Without any, a long fit counts its rounds.
        xgb_model : estimator, `xgboost.Booster`, path or bytes
            A model to add the rounds to.
        sample_weight_eval_set, base_margin_eval_set : list of array-like
            One for each of `eval_set`.
        rank : `ringfold.Rank`
            Train on the rows of all ranks of a job. Each calls `fit` with its own, and all get the
            same model. A fit that fails on one rank ends the job.
        """
        if not isinstance(rank, _core.Rank | None):
            raise TypeError(f"rank is {rank!r}, and must come from `ringfold.join`")
        try:
            training = X, y, sample_weight, base_margin
            sets, validation = sets_of(
                training, eval_set, sample_weight_eval_set, base_margin_eval_set
            )
            start = None if xgb_model is None else read_model(xgb_model)
            request = self._request([[Part(*own)] for own in sets], validation, start)
            progress = self._progress(verbose if rank is None or rank.rank == 0 else False)
            try:
                return self._adopt(*_training.fit(request, rank, progress))
            finally:
                progress.close()
        except BaseException as error:
            if rank:
                rank.abort(f"{type(error).__name__}: {error}")
            raise

    def _request(
        self, sets: Sequence[Sequence[Part]], validation: list[int], start: _core.Model | None
    ) -> Request:
        return Request(
            type(self).__name__,
            self._booster_params(),
            self._is_classifier,
            sets,
            validation,
            start,
        )

    def _booster_params(self) -> dict[str, Any]:
        """All that were given, or have defaults, without those that a subclass adds for itself."""
        added = set(self._get_param_names()) - _params.KNOWN
        inherited = {name: getattr(self, name) for name in Parameters._get_param_names()}
        given = self.get_params().items()
        return inherited | {name: own for name, own in given if name not in added}

    def _progress(self, verbose: bool | int | None) -> Progress:
        return Progress(verbose, self.get_num_boosting_rounds(), is_silent=self.verbosity == 0)

    def _adopt(self: Self, model: _core.Model, history: _training.History) -> Self:
        self._schema = Schema.of(model)
        self._model = model
        self.evals_result_ = history
        return self

    def _fitted(self) -> _core.Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call fit or load_model"
            )
        return self._model

    def _rows(self, X: Any) -> tuple[Source, int]:
        self._fitted()
        table = as_table(X)
        source = Source.of([table], self._schema, self.missing, type(self).__name__)
        if self._schema.has_own_names() and not table.names:
            message = (
                f"X does not have valid feature names, but {type(self).__name__} was fitted with"
            )
            warnings.warn(f"{message} feature names", stacklevel=4)
        return source, table.rows

    def _rounds(self, iteration_range: tuple[int, int] | None) -> tuple[int, int]:
        model = self._fitted()
        first, end = (0, 0) if iteration_range is None else iteration_range
        if first < 0 or end < 0:
            raise ValueError(f"iteration_range is {iteration_range}, and cannot be negative")
        best = model.attribute("best_iteration")
        return first, end or (model.rounds if best is None else min(int(best) + 1, model.rounds))

    def _predict(
        self, X: Any, wants_margins: bool, base_margin: Any, iteration_range: tuple[int, int] | None
    ) -> np.ndarray:
        """A vector, or with several values for a row, a matrix."""
        source, rows = self._rows(X)
        start = per_row(base_margin, rows, "base_margin", is_vector=False)
        if start is not None and start.size != rows * self._model.outputs:
            shape = rows, self._model.outputs
            raise ValueError(f"base_margin has the shape {start.shape}, and needs {shape}")
        start = None if start is None else start.ravel()
        values = self._model.predict(
            source, self._rounds(iteration_range), start, bool(wants_margins)
        )
        is_class = self._model.objective == "multi:softmax" and not wants_margins
        outputs = 1 if is_class else self._model.outputs
        return values if outputs == 1 else values.reshape(rows, outputs)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> np.ndarray:
        """Each row's leaf in each tree, as an index of the tree's nodes."""
        source, rows = self._rows(X)
        leaves = self._model.leaves(source, self._rounds(iteration_range))
        return leaves.reshape(rows, len(leaves) // max(rows, 1))

    def evals_result(self) -> _training.History:
        """By validation set and by metric, each round's score."""
        self._fitted()
        return self.evals_result_

    def get_num_boosting_rounds(self) -> int:
        """The most rounds that `fit` adds."""
        params = self._booster_params()
        given = (params.get(name) for name in _params.ROUNDS)
        return next((rounds for rounds in given if rounds is not None), 100)

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that `xgboost.train` and `xgboost.cv` take."""
        estimators = {"n_estimators", "early_stopping_rounds", "gradient_bits"} | _params.OWN
        given = self._booster_params().items()
        return {name: own for name, own in given if name not in estimators and own is not None}

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write a file that XGBoost loads: JSON if its name ends in `.json`, or else UBJSON."""
        self._fitted().save(os.path.expanduser(fname))

    def load_model(self: Self, fname: str | os.PathLike[str] | bytes | bytearray) -> Self:
        """Read a model of ringfold's or of XGBoost's, from a file or from its bytes."""
        self._adopt(read_model(fname), {})
        self.objective = self._model.objective
        return self

    def to_xgboost(self) -> Any:
        """A copy as an `xgboost.Booster`, for SHAP, plots and ONNX. It needs XGBoost."""
        contents = bytearray(self._fitted().to_bytes())
        import xgboost

        return xgboost.Booster(model_file=contents)

    get_booster: Callable[..., Any] = to_xgboost

    def _best(self, name: str) -> str:
        value = self._fitted().attribute(name)
        if value is None:
            raise AttributeError(f"`{name}` is only defined when early stopping is used")
        return value

    @property
    def best_iteration(self) -> int:
        """Under early stopping, the best round, from 0. The model ends with it."""
        return int(self._best("best_iteration"))

    @property
    def best_score(self) -> float:
        """Under early stopping, that round's score."""
        return float(self._best("best_score"))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share, by `importance_type`. The default is its splits' mean gain."""
        values = np.array(self._fitted().importances(self.importance_type or "gain"))
        return np.asarray(values / (values.sum() or 1), np.float32)

    @property
    def intercept_(self) -> np.ndarray:
        """Each output's `base_score`."""
        return np.array(self._fitted().base_score, np.float32)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._fitted().features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The features' names, if the model was fitted on a data frame that had some."""
        self._fitted()
        if not self._schema.has_own_names():
            raise AttributeError("`feature_names_in_` is only defined when X had names")
        return np.array(self._schema.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types, the caller's own objects, and the model's ordinary file."""
        params = self.get_params()
        known = {*params, *DERIVED, "_keywords", "evals_result_"}
        return {
            "format": PICKLE_FORMAT,
            "params": params,
            "model": self._model.to_bytes() if self.__sklearn_is_fitted__() else None,
            "history": vars(self).get("evals_result_"),
            "others": {name: own for name, own in vars(self).items() if name not in known},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > PICKLE_FORMAT:
            raise ValueError(
                f"this pickle has format {state['format']}, and ringfold {_core.VERSION} reads "
                f"up to {PICKLE_FORMAT}; upgrade ringfold"
            )
        Parameters.__init__(self)
        self._set(state["params"])
        self.__dict__.update(state["others"])
        if state["model"] is not None:
            self._adopt(_core.Model(state["model"]), state["history"])
