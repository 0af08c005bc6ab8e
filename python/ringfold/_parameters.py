"""The estimators' parameters, under scikit-learn's conventions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from . import _params

Self = TypeVar("Self", bound="Parameters")


class Parameters(BaseEstimator):
    """Parameters have the names, meanings and defaults that XGBoost's estimators give them.

    `None` stands for the default: 100 rounds of depth 6, at a learning rate of 0.3. XGBoost's other
    names, such as `eta` or `quantile_alpha`, are keywords too. `fit` checks them all, and refuses
    one that is misspelt, or that would change the model and is not supported.

    Two are ringfold's own:

    devices : list of int, or "all"
        The indices, among `ringfold.devices()`, to train on. Each entry is a rank with a share of
        the rows, and the model has the same bits as on one. The default is the first device.
    gradient_bits : 64 or 16
        With 16, histograms are faster, and splits that are nearly tied may go another way.
    """

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        objective: str | Callable[..., Any] | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Mapping[Any, int] | Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[Any]] | str | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        eval_metric: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None = None,
        early_stopping_rounds: int | None = None,
        importance_type: str | None = None,
        devices: Sequence[int] | int | str | None = None,
        gradient_bits: int | None = None,
        device: str | None = None,
        verbosity: int | None = None,
        n_jobs: int | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        sampling_method: str | None = None,
        multi_strategy: str | None = None,
        validate_parameters: bool | None = None,
        feature_weights: None = None,
        callbacks: None = None,
        **kwargs: Any,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.learning_rate = learning_rate
        self.objective = objective
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.random_state = random_state
        self.missing = missing
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.importance_type = importance_type
        self.devices = devices
        self.gradient_bits = gradient_bits
        self.device = device
        self.verbosity = verbosity
        self.n_jobs = n_jobs
        self.booster = booster
        self.tree_method = tree_method
        self.sampling_method = sampling_method
        self.multi_strategy = multi_strategy
        self.validate_parameters = validate_parameters
        self.feature_weights = feature_weights
        self.callbacks = callbacks
        self._keywords = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with any other keywords that were given."""
        # A subclass may pass the parameters on as keywords, and so name none of them.
        takes_keywords = inspect.getfullargspec(type(self).__init__).varkw is not None
        inherited = Parameters._get_param_names() if takes_keywords else []
        named = {name: getattr(self, name) for name in [*inherited, *self._get_param_names()]}
        return named | self._keywords

    def set_params(self: Self, **params: Any) -> Self:
        """Set parameters, or other keywords of XGBoost's."""
        _params.check_names(params.keys() - self._get_param_names())
        return self._set(params)

    def _set(self: Self, params: dict[str, Any]) -> Self:
        named = {*self._get_param_names(), *Parameters._get_param_names()}
        self._keywords = self._keywords | {
            key: own for key, own in params.items() if key not in named
        }
        for name in named & params.keys():
            setattr(self, name, params[name])
        return self
