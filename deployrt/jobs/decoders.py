"""Where a job's files are decoded: on the CPU, or on the model's GPU."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from deployrt.cuda.driver import Driver
from deployrt.errors import OptionError
from deployrt.media.gpu_jpeg import GpuJpegs
from deployrt.media.items import Item, image_item
from deployrt.media.read_ahead import read_ahead
from deployrt.option import Device, RuntimeOption
from deployrt.vision.model import Model
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.device import DevicePipeline
from deployrt.vision.workers import decoding_threads


def check_gpu_decode(needs_pixels: bool, option: RuntimeOption | None = None) -> None:
    """What can be refused before a backend spends minutes starting."""
    if option and option.device != Device.GPU:
        raise OptionError("--gpu-decode needs the model on that GPU. Add --device gpu.")
    if needs_pixels:
        raise OptionError(
            "--gpu-decode leaves the pixels on the GPU, where no copy or crop can be made of them. "
            "Add --no-save, and leave out --save-crops."
        )


def decoding_gpu(model: Model[Any]) -> Driver:
    """The GPU on which the model takes pixels as they lie."""
    pipeline = model._pipeline if isinstance(model, NetworkModel) else None
    if not isinstance(pipeline, DevicePipeline) or pipeline.resizes_on_host:
        raise OptionError(
            "--gpu-decode needs a model that resizes whole pictures on the GPU, and this one "
            f"does not: {model.pipeline}."
        )
    return pipeline.driver


def image_items(
    paths: Sequence[Path], gpu: Driver | None, is_batched: bool = False
) -> Generator[Item, None, None]:
    """Only a batched engine is so fast that reading the files counts."""
    if gpu:
        return GpuJpegs(gpu).items(paths)
    if is_batched:
        return read_ahead(paths, decoding_threads())
    return (image_item(path) for path in paths)
