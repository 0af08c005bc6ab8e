"""Each process trains on its own rows, and all get the same model.

torchrun --nproc-per-node 2 examples/ranks.py
mpirun -np 2 -x RINGFOLD_ADDR=localhost:29400 python examples/ranks.py
"""

import numpy as np
import ringfold
from sklearn.datasets import make_friedman1

rank = ringfold.join()
X, y = make_friedman1(10_000, random_state=0)
own = np.array_split(np.arange(len(X)), rank.size)[rank.rank]
model = ringfold.RingfoldRegressor(n_estimators=20, subsample=0.5).fit(X[own], y[own], rank=rank)
if rank.rank == 0:
    print(f"R² on all the rows: {model.score(X, y)}")
