"""A whole job on one backend, beside what its network and its decoder manage alone."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deployrt.bench.clock import time_in_turns
from deployrt.bench.memory import host_megabytes
from deployrt.errors import InputError
from deployrt.jobs import predict_all
from deployrt.media.files import Source, find_sources
from deployrt.media.video import open_container
from deployrt.option import RuntimeOption
from deployrt.vision.job_option import ENDLESS, option_for_job
from deployrt.vision.loader import load_spec, start_model
from deployrt.vision.workers import decoding_threads


def files_of(source: str) -> list[Source]:
    found, problems = find_sources([source], None)
    if problems or not found:
        raise InputError("\n".join(map(str, problems)) or f"{source} holds no image or video")
    return found


def measure_jobs(
    path: str,
    option: RuntimeOption,
    image: np.ndarray,
    seconds: float,
    sources: Sequence[str],
    **keywords: Any,
) -> dict[str, Any]:
    """Each source is one job, to JSON lines. ``image`` and ``seconds`` time the network alone."""
    spec, jobs = load_spec(path, option, **keywords), []
    with start_model(spec, option_for_job(spec, option, ENDLESS)) as model:
        picture, settings, batch = model.accept(image), model.settings_for("show"), model.max_batch
        with model.stages(picture, settings, batch=batch) as parts:
            # A composite's stages are its parts, and all of them are its floor.
            floors = {"network": parts["network"]} if "network" in parts else parts
            timings = time_in_turns(floors, seconds).values()
        network = batch / sum(timing.median_ms for timing in timings) * 1e3
        model.warm_up(settings, picture)
        for source in sources:
            decoder = decoding_rate(files_of(source))  # First, so that both find the files cached.
            with open(os.devnull, "w", encoding="utf-8") as nowhere:
                totals = predict_all(model, source, json_lines=nowhere)
            rate = totals.done / totals.seconds
            floor = min(network, decoder)
            jobs.append(
                {
                    "source": source,
                    "pictures": totals.done,
                    "failed": totals.failed,
                    "per_second": rate,
                    "decoder_per_second": decoder,
                    "of_floor": rate / floor if floor else None,
                }
            )
        return {
            "precision": model.report.chosen.precision,
            "batch": batch,
            "network_per_second": network,
            "jobs": jobs,
            "peak_host_mb": host_megabytes(peak=True),
        }


def decoding_rate(files: Sequence[Source]) -> float:
    """Pictures a second from OpenCV and PyAV alone, with no conversion of a video's colours."""

    def count(file: Source) -> int:
        decode: Callable[[Path], int] = _decode_video if file.is_video else _decode_image
        try:
            return decode(file.path)
        except Exception:  # The job itself names the file and its fault.
            return 0

    start = time.perf_counter()
    with ThreadPoolExecutor(decoding_threads()) as pool:
        pictures = sum(pool.map(count, files))
    return pictures / (time.perf_counter() - start)


def _decode_image(path: Path) -> int:
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) is not None


def _decode_video(path: Path) -> int:
    with open_container(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        return sum(1 for _ in container.decode(stream))
