"""Train and predict on a Dask cluster. It needs `pip install "ringfold[dask]"`.

Dask holds the rows and places the work, and ringfold's own collectives carry the histograms.
"""

from ._fit import fit
from ._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
