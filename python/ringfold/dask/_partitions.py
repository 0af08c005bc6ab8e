"""Finding a set's partitions, and the workers that hold them."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of, wait

from .._core import RingfoldError

NAMES = ("X", "y", "sample_weight", "base_margin")

# A partition's index in its set, and its X, y, weights and base margins.
Partition = tuple[int, list[Future | None]]


def whole_rows(collection: Any, name: str) -> Any:
    """The collection, with no row in two blocks."""
    if not dask.is_dask_collection(collection) or not hasattr(collection, "npartitions"):
        raise TypeError(f"{name} is {type(collection).__name__}, and must be a Dask array or frame")
    if isinstance(collection, da.Array) and collection.ndim not in (1, 2):
        raise ValueError(f"{name} has the shape {collection.shape}, and must have 1 or 2 axes")
    is_split = isinstance(collection, da.Array) and collection.numblocks[1:] not in ((), (1,))
    return (
        collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)) if is_split else collection
    )


def beside(X: Any, collection: Any, name: str) -> Any:
    """The collection, with a partition for each of `X`."""
    own = whole_rows(collection, name)
    are_arrays = isinstance(X, da.Array) and isinstance(own, da.Array)
    if are_arrays and not np.isnan(X.shape[0] + own.shape[0]):
        if len(own) != len(X):
            raise ValueError(f"X has {len(X)} rows, and {name} has {len(own)}")
        own = own.rechunk({0: X.chunks[0]})
    if own.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions, and {name} has {own.npartitions}; divide both at "
            "the same rows, as the columns of one data frame are"
        )
    return own


def _aligned(collections: Sequence[Any], whose: str) -> list[Any]:
    """X, y, weights and base margins, in partitions that go together."""
    X = whole_rows(collections[0], f"{whose}X")
    return [X] + [
        None if own is None and name != "y" else beside(X, own, whose + name)
        for name, own in zip(NAMES[1:], collections[1:], strict=True)
    ]


def place(client: Client, sets: Sequence[Sequence[Any]]) -> dict[str, list[list[Partition]]]:
    """Compute the sets. By worker, this gives the partitions of each whose X it holds."""
    aligned = [_aligned(own, "eval_set's " if index else "") for index, own in enumerate(sets)]
    persisted = iter(client.persist([each for own in aligned for each in own if each is not None]))

    def futures(collection: Any) -> list[Future]:
        # A key is a name, and then the partition's index.
        by_key: dict[Any, Future] = {future.key: future for future in futures_of(collection)}
        return [by_key[key] for key in sorted(by_key, key=itemgetter(1))]

    columns = [
        [None if each is None else futures(next(persisted)) for each in own] for own in aligned
    ]
    everything = [future for own in columns for each in own for future in each or []]
    wait(everything)
    for future in everything:
        if future.status == "error":
            future.result()
    holders = client.who_has([future for own in columns for future in own[0] or []])
    placed: dict[str, list[list[Partition]]] = {}
    for number, own in enumerate(columns):
        for index, future in enumerate(own[0] or []):
            if not holders.get(future.key):
                raise RingfoldError(f"partition {index} was lost with its worker; call fit again")
            # Of those with a copy, the one that has fewest so far.
            loads = {
                worker: sum(map(len, placed.get(worker, []))) for worker in holders[future.key]
            }
            worker = min(sorted(loads), key=loads.__getitem__)
            partition = index, [each[index] if each else None for each in own]
            placed.setdefault(worker, [[] for _ in sets])[number].append(partition)
    return dict(sorted(placed.items()))
