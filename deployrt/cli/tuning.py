"""Settings of the whole process that suit a long job. Only a command may choose them."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_SECONDS = 0.001  # The longest that the model's thread waits for one that writes.
_YOUNG_OBJECTS = 20_000  # A group's rows come and go without a collection.


@contextmanager
def tuned_for_jobs() -> Iterator[None]:
    import cv2

    interval, thresholds, threads = sys.getswitchinterval(), gc.get_threshold(), cv2.getNumThreads()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_YOUNG_OBJECTS)
    cv2.setNumThreads(1)  # A job has its own pools, and OpenCV's would spin beside them.
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        cv2.setNumThreads(threads)
