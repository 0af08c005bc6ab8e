"""The file in which the client keeps a fit's checkpoint."""

import os
from pathlib import Path

from .. import _core


class CheckpointFile:
    """It replaces only what this fit has read or written."""

    def __init__(self, path: str | os.PathLike[str], resume: bool) -> None:
        self._path = Path(os.fsdecode(path)).expanduser().absolute()
        if self._path.is_dir() or not os.access(self._path.parent, os.W_OK):
            raise OSError(
                f"the checkpoint is {self._path}, and must be a file in a folder that can be "
                "written"
            )
        self._known = self._contents()
        if self._known is not None and not resume:
            raise FileExistsError(
                f"the checkpoint {self._path} exists; pass resume=True to go on from it, or "
                "delete it"
            )

    def _contents(self) -> bytes | None:
        return self._path.read_bytes() if self._path.exists() else None

    def load(self) -> _core.Model | None:
        """What an earlier run has left."""
        return None if self._known is None else _core.Model.load(self._path)

    def save(self, model: _core.Model) -> None:
        """A failure leaves the last checkpoint whole."""
        if self._contents() not in (None, self._known):
            raise FileExistsError(
                f"something else has written {self._path} during this fit; give each fit its own "
                "checkpoint"
            )
        model.save(self._path)
        self._known = self._contents()
