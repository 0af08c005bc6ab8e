"""Train XGBoost models on any GPU, with the same bits everywhere.

`RingfoldRegressor` and `RingfoldClassifier` take the place of XGBoost's scikit-learn estimators.
`ringfold.dask` trains them on a cluster, and `python -m ringfold` checks this machine.
"""

from ._core import VERSION as __version__
from ._core import MeetingPoint, Rank, RingfoldError
from ._devices import Device, devices
from ._estimators import RingfoldClassifier, RingfoldRegressor
from ._job import join

__all__ = [
    "Device",
    "MeetingPoint",
    "Rank",
    "RingfoldClassifier",
    "RingfoldError",
    "RingfoldRegressor",
    "__version__",
    "devices",
    "join",
]
