"""A frame's stages as separate tasks."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from deployrt.vision.model import Model
from deployrt.vision.pipeline.base import Stages


def stages(model: Model[Any], image: np.ndarray, repeat: int = 1) -> AbstractContextManager[Stages]:
    """Each task waits for its work. On the GPU it first queues it ``repeat`` times."""
    return model.stages(model.accept(image), model.settings_for(), repeat)
