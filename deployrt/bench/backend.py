"""Measuring a model on one backend, in a process of its own so that the memory is its own."""

from __future__ import annotations

import itertools
import time
from contextlib import suppress
from typing import Any

import numpy as np

from deployrt.bench.clock import time_in_turns
from deployrt.bench.memory import device_megabytes, host_megabytes
from deployrt.bench.stages import stages
from deployrt.cuda.devices import open_driver
from deployrt.errors import BackendError
from deployrt.option import Device, RuntimeOption
from deployrt.vision.loader import load


def measure(
    path: str, option: RuntimeOption, image: np.ndarray, seconds: float, **keywords: Any
) -> dict[str, Any]:
    driver = None
    if option.device == Device.GPU:
        with suppress(BackendError):
            driver = open_driver(option.device_id, option.cuda_driver)
    device_before = device_megabytes(driver) if driver else 0
    start = time.perf_counter()
    with load(path, option, **keywords) as model:
        detections = len(model.predict(image))
        first_result = time.perf_counter() - start
        with stages(model, image) as parts:
            timings = time_in_turns({"frame": lambda: model.predict(image), **parts}, seconds)
        frame = timings.pop("frame")
        start = time.perf_counter()
        count = sum(1 for _ in model.stream(itertools.repeat(image, frame.runs)))
        stream_seconds = time.perf_counter() - start
        chosen = model.report.chosen
        return {
            "precision": chosen.precision,
            "version": chosen.version,
            "detail": chosen.detail,
            "pipeline": model.pipeline,
            "detections": detections,
            "first_result_s": first_result,
            **frame._asdict(),
            "stream_fps": count / stream_seconds,
            "stages_ms": {name: timing.median_ms for name, timing in timings.items()},
            "peak_host_mb": host_megabytes(peak=True),
            "device_mb": device_megabytes(driver) - device_before if driver else None,
        }
