"""What became of one image or frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.media.items import Item


@dataclass
class Record:
    """It has a ``result`` or an ``error``, never both."""

    item: Item
    size: tuple[int, int] = (0, 0)  # Height and width, once upright.
    result: Any = None  # The model's, such as a DetectionResult.
    error: InputError | None = None
    pixels: np.ndarray | None = None  # BGR. Kept only if something draws on them.
    extras: dict[str, Any] = field(default_factory=dict)  # Further keys of its JSON line.
    prepared: Any = field(default=None, repr=False, compare=False)  # What a job will write.
    overlay: Callable[[np.ndarray], object] | None = None  # Draws over the result's picture.
