"""FastDeploy's ``utils``."""

from __future__ import annotations

import os
import shutil

from deployrt.hub import sample_photo

__all__ = ["get_detection_test_image"]


def get_detection_test_image(path: str | os.PathLike[str] | None = None) -> str:
    """The path of the bundled photo, or of a copy in the folder ``path``. Nothing is fetched."""
    if path is None:
        return sample_photo()
    copy = os.path.join(path, "detection_test_image.jpg")
    if not os.path.exists(copy):
        os.makedirs(path, exist_ok=True)
        shutil.copyfile(sample_photo(), copy)
    return copy
