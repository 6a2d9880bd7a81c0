"""What every task's result can do, given its ``plot`` and ``to_dict``."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from deployrt.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

B = TypeVar("B", bound="ResultBase")

_ORIGIN = ("source", "frame", "seconds", "dropped", "image")
_NOTEBOOK_SIDE = 1280  # A notebook stores its pictures, so a larger one is shrunk.


class ResultBase:
    """Where a result came from, and the ways to show it that are alike for all tasks."""

    source: str | None = None  # The file or camera, where the model was given one.
    frame: int | None = None  # Its number in a video or camera, from 0.
    seconds: float | None = None  # Since the start of that.
    dropped: int = 0  # The frames of a camera that were passed over so far.
    image: np.ndarray | None = None  # The BGR pixels, where they were kept. Pickles drop them.

    if TYPE_CHECKING:

        def plot(self, image: Any = None) -> np.ndarray: ...

        def to_dict(self, tidy: bool = False) -> dict[str, Any]: ...

    def save(self, path: str | os.PathLike[str], image: Any = None, **style: Any) -> Path:
        """Write what ``plot`` draws, in the format that the name ends in."""
        from deployrt.results.picture_files import write_picture

        return write_picture(Path(path), self.plot(image, **style))

    def to_pil(self, image: Any = None, **style: Any) -> Image:
        """What ``plot`` draws, as a Pillow image, which a notebook shows."""
        from PIL.Image import fromarray

        return fromarray(self.plot(image, **style)[..., ::-1])

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each finding."""
        from deployrt.results.adapters import data_frame

        return data_frame(self._table())

    def keys(self) -> list[str]:
        """Those of ``to_dict``. They make ``dict(result)`` work, and so a FastAPI route too."""
        return list(self.to_dict())

    def __getitem__(self, key: Any) -> Any:
        return self.to_dict()[key]

    def _table(self) -> dict[str, Any] | list[dict[str, Any]]:
        """Columns by name, or rows. Unless a task says otherwise, the rows of ``to_dict``."""
        return next(rows for rows in self.to_dict().values() if isinstance(rows, list))

    def _pixels(self, image: Any) -> Any:
        """The image given, or else the one that this result came from."""
        own = self._own_image() if image is None else image
        if own is None:
            raise InputError("This result does not hold its image. Pass the image as well.")
        return own

    def _own_image(self) -> np.ndarray | str | None:
        if self.image is None and self.frame is None and os.path.isfile(self.source or ""):
            return self.source
        return self.image

    def _from_same_image(self, part: B) -> B:
        """For ``filter`` and the like: gives a new result this one's origin."""
        vars(part).update({name: vars(self)[name] for name in _ORIGIN if name in vars(self)})
        return part

    def _repr_png_(self) -> bytes | None:
        """Jupyter shows the picture, or with None the text."""
        if self._own_image() is None:
            return None
        picture, data = self.to_pil(), io.BytesIO()
        picture.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        picture.save(data, "PNG", compress_level=1)
        return data.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "image"}
