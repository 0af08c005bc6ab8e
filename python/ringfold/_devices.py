"""The machine's devices. They stay open from fit to fit, with their compiled kernels."""

import os
import socket
import sys
import threading
import warnings
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from . import _core
from ._job import all_gather


@dataclass(frozen=True)
class Device:
    """A card, or a software driver, that ringfold can train on."""

    index: int
    name: str
    backend: str
    driver: str
    pci_address: str
    is_software: bool


_lock = threading.RLock()
_found: list[Device] = []
_opened: dict[int, _core.Device] = {}
_has_warned = False
# The process that has loaded the drivers, if one has.
_owner: int | None = None


def _claim_drivers() -> None:
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise _core.RingfoldError(
            "this process was forked from one that had used a device, and drivers do not survive "
            "a fork; start it with multiprocessing's 'spawn' or with joblib. It can still predict"
        )


def devices() -> list[Device]:
    """The devices that `devices=` chooses among. By default a fit uses the first.

    They are the machine's best cards, or those that `RINGFOLD_DEVICES` or a variable such as
    `CUDA_VISIBLE_DEVICES` lists. With none at all, this raises `RingfoldError`.
    """
    _claim_drivers()
    with _lock:
        if not _found:
            _found.extend(Device(index, *own) for index, own in enumerate(_core.adapters()))
        return list(_found)


def indices(wanted: Any) -> list[int]:
    """The indices that a value of `devices=` stands for."""
    known = devices()
    if isinstance(wanted, str) and wanted.strip().lower() == "all":
        return [device.index for device in known]
    listed = (
        list(wanted) if hasattr(wanted, "__iter__") and not isinstance(wanted, str) else [wanted]
    )
    listed = [own.index if isinstance(own, Device) else own for own in listed]
    if not listed or not all(
        isinstance(own, Integral) and own in range(len(known)) for own in listed
    ):
        names = "; ".join(f"{device.index}: {device.name}" for device in known)
        raise ValueError(f"devices is {wanted!r}, and must be 'all' or indices among {names}")
    return [int(own) for own in listed]


def index_in_job(rank: _core.Rank, wanted: Any) -> int:
    """This rank's device. In rank order, each takes the least used of those that it may have.

    Ranks of one machine may list the same cards in different orders, so indices would not do.
    """
    cards: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for device in devices():
        # DX12 gives all cards of one model the same address.
        card = f"{socket.gethostname()} {device.name} {device.pci_address}"
        seen[card] += 1
        cards[device.index] = f"{card} {seen[card]}"
    allowed = [(index, cards[index]) for index in indices("all" if wanted is None else wanted)]
    users: Counter[str] = Counter()
    for theirs in all_gather(rank, allowed)[: rank.rank + 1]:
        index, card = min(theirs, key=lambda choice: users[choice[1]])
        users[card] += 1
    return index


def open_device(index: int) -> _core.Device:
    """The device with this index."""
    global _has_warned
    device = devices()[index]
    with _lock:
        if device.is_software and not _has_warned:
            _has_warned = True
            warnings.warn(software_advice(device), stacklevel=2)
        if index not in _opened:
            _opened[index] = _core.Device(index)
        return _opened[index]


def software_advice(device: Device) -> str:
    """What to tell someone whose device is a software driver."""
    install = "install its driver"
    if sys.platform == "linux":
        install = (
            "install its Vulkan driver: mesa-vulkan-drivers for AMD and Intel, or NVIDIA's own. "
            "A container also needs /dev/dri, or for NVIDIA, NVIDIA_DRIVER_CAPABILITIES=all"
        )
    return (
        f"ringfold's device is {device.name}, a software driver that runs on the CPU, where "
        f"XGBoost is faster. If this machine has a GPU, {install}."
    )


def forget_broken() -> None:
    """Let the next fit open a device again if it has been lost."""
    if _owner == os.getpid():
        with _lock:
            for index in [index for index, device in _opened.items() if not device.works()]:
                del _opened[index]
