"""Ranks that fit one model together."""

import json
from typing import Any

from ._core import MeetingPoint, Rank


def join(
    address: str | MeetingPoint | None = None,
    *,
    rank: int = 0,
    size: int = 1,
    token: str = "",
    bind: str | None = None,
) -> Rank:
    """Join a job, and wait for its other ranks. Pass the result to `fit`, as `rank`.

    With no arguments, it is the job of the launcher that started this process: torchrun, mpirun,
    Slurm or Kubernetes. With no launcher, the job has one rank.

    Otherwise this is rank `rank` of `size`. All meet at `address`: rank 0's `host:port`, or on
    rank 0 its `MeetingPoint`. `token` is a long random secret that all ranks share. It admits them
    and encrypts their traffic, and any address but loopback needs one. `bind` is where this rank
    listens, as in `RINGFOLD_BIND`.
    """
    if address is None:
        if (rank, size, token, bind) != (0, 1, "", None):
            raise ValueError("rank, size, token and bind need the address at which the ranks meet")
        return Rank._from_launcher()
    if not 0 <= rank < size:
        raise ValueError(f"a job of {size} ranks has no rank {rank}")
    if isinstance(address, MeetingPoint):
        return Rank._over_tcp(address.address, rank, size, token, bind, address)
    return Rank._over_tcp(address, rank, size, token, bind, None)


def all_gather(rank: Rank | None, own: Any) -> list[Any]:
    """Each rank's value, by way of JSON, in rank order."""
    text = json.dumps(own).encode()
    return [json.loads(each) for each in (rank._all_gather(text) if rank else [text])]
