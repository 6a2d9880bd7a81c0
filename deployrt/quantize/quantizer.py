"""From a model and some images to an INT8 file whose accuracy has been measured."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from deployrt.bench.clock import time_in_turns
from deployrt.cache.files import write_problem
from deployrt.errors import AccuracyError, ModelError, OptionError, UnsupportedModelError
from deployrt.export.files import check_output, write_together
from deployrt.extras import require
from deployrt.formats.onnx.values import describe_model
from deployrt.graph.serialize import to_bytes
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.log import logger
from deployrt.media.images import to_bgr
from deployrt.option import Device, RuntimeOption
from deployrt.quantize.calibration import calibrate
from deployrt.quantize.graph import quantised_graph
from deployrt.quantize.guard import Guard, quietly
from deployrt.quantize.network import FloatNetwork
from deployrt.quantize.rounding import RoundedLayer, round_layer
from deployrt.quantize.sensitivity import rounds_in_float, sensitivities
from deployrt.quantize.tasks import TASKS, Task
from deployrt.runtime.core import own_copy
from deployrt.vision.loader import PathOrName, load_spec, start_model
from deployrt.vision.model import Model
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import DECODERS, sidecar_bytes, sidecar_path, sidecar_spec

_WORTHWHILE = 1.15  # Times the speed of FP32.
_RANKING_IMAGES = 3
_TIMING_SECONDS = 1.0  # For each model.


@dataclass(frozen=True)
class Quantization:
    """What ``quantize_model`` wrote, and what it measured on this machine."""

    model_file: Path
    sidecar_file: Path
    calibration_images: int
    held_out_images: int
    metric: str
    fp32_score: float
    int8_score: float
    uncertainty: float | None  # The standard error of the loss. None for too few images.
    max_drop: float
    quantized_layers: int
    float_layers: tuple[str, ...]  # Those that the guard returned to float, the worst first.
    backend: str
    fp32_ms: float  # For one image, from its pixels to its result.
    int8_ms: float

    @property
    def loss(self) -> float:
        return self.fp32_score - self.int8_score

    @property
    def speedup(self) -> float:
        return self.fp32_ms / self.int8_ms

    @property
    def pays(self) -> bool:
        """Whether INT8 is enough faster on this machine."""
        return self.speedup >= _WORTHWHILE


def quantize_model(
    model: PathOrName | Model[Any],
    images: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    annotations: str | os.PathLike[str] | None = None,
    max_drop: float | None = None,
    option: RuntimeOption | None = None,
    progress: OnProgress | None = None,
    **keywords: Any,
) -> Quantization:
    """Write ``model`` (a path, a name or a loaded model) to ``output`` in INT8.

    Args:
        images: A folder of images like those that it will run on. Every second one calibrates,
            and the others check the result.
        annotations: The truth about them, as ``eval`` takes it. Without, FP32's results are.
        max_drop: The largest loss to accept. While it is larger, the most sensitive layers return
            to float. If that does not help, ``AccuracyError`` is raised and nothing is written.
        option: The CPU backend and the threads that check and time it.
        keywords: Those of ``load``, such as ``size`` and ``labels``.
    """
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= max_drop <= 1):
        raise OptionError(f"max_drop must be a number from 0 to 1, not {max_drop!r:.60}")
    option, path = _on_the_cpu(option), Path(output)
    require("onnxruntime.quantization", "quantize")
    spec, task = _subject(model, option, keywords)
    _check_output(path, spec)
    guard = Guard(spec, task, images, annotations, progress)
    limit = guard.usual_limit if max_drop is None else max_drop
    network = FloatNetwork(spec, option)

    with start_model(spec, option) as original, ExitStack() as stack:
        guard.learn(original)
        rounded = _rounded(network, original, guard, progress)
        trial = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
        loaded, tried = stack.enter_context(ExitStack()), []
        option.use_cache = False  # Most trials are never seen again.
        for kept in _attempts(network, rounded, original, guard, task, progress):
            graph = quantised_graph(network, {n: r for n, r in rounded.items() if n not in kept})
            data = to_bytes(graph)
            sidecar = partial(sidecar_bytes, spec, data, describe_model(graph, str(path)))
            loaded.close()
            trial.write_bytes(data)
            sidecar_path(trial).write_bytes(sidecar({}))
            candidate = loaded.enter_context(_start_quietly(trial, option))
            results = guard.run(candidate, "INT8")
            score = guard.score(results)
            tried.append((guard.original_score - score, len(kept), results))
            logger.info("With %d layers returned to float, it loses %.3f", len(kept), tried[-1][0])
            if tried[-1][0] <= limit:
                break
        else:
            raise _too_inaccurate(spec, guard, limit, *min(tried, key=lambda one: one[0]))
        done = Quantization(
            path,
            sidecar_path(path),
            len(guard.calibration),
            len(guard.held_out),
            guard.metric,
            guard.original_score,
            score,
            guard.uncertainty(results),
            limit,
            len(rounded) - len(kept),
            tuple(kept),
            candidate.report.chosen.backend,
            *_milliseconds(original, candidate, guard.held_out[0]),
        )
    # What depends on the machine stays out, so that the same inputs give the same files.
    local = ("model_file", "sidecar_file", "fp32_ms", "int8_ms")
    proof = {name: value for name, value in asdict(done).items() if name not in local}
    details = {"precision": "int8", "quantization": proof}
    write_together(path, {path: data, sidecar_path(path): sidecar(details)})
    return done


def _on_the_cpu(option: RuntimeOption | None) -> RuntimeOption:
    option = own_copy(option)
    if option.device != Device.CPU or option.precision is not None:
        raise OptionError("Quantising runs on the CPU, so its option names no GPU or precision")
    return option


def _subject(
    model: PathOrName | Model[Any], option: RuntimeOption, keywords: Mapping[str, Any]
) -> tuple[ModelSpec, Task]:
    if isinstance(model, Model) and keywords:
        raise OptionError(f"{min(keywords)}= does not apply to a model that is loaded")
    spec = model.spec if isinstance(model, Model) else load_spec(model, option, **keywords)
    name = spec.parts[0].store.source.name
    tasks = {DECODERS[decoder][0]: task for decoder, task in TASKS.items()}
    if not isinstance(spec, ModelSpec) or type(spec.decoder) not in tasks:
        raise UnsupportedModelError(
            f"{name} is a {spec.family} model. Only one network of boxes, classes or label maps "
            "can be quantised, and without tiles."
        )
    if spec.store.is_quantised:
        raise ModelError(f"{name} is already quantised. Run it as it is, or give the FP32 model.")
    return spec, tasks[type(spec.decoder)]


def _check_output(path: Path, spec: ModelSpec) -> None:
    """Before minutes of work."""
    check_output(path, spec.store.source)
    folder = next(one for one in path.absolute().parents if os.path.lexists(one))
    if problem := write_problem(folder):
        raise OptionError(f"Cannot write {path}: {problem}. Choose another output.")


def _rounded(
    network: FloatNetwork, original: Model[Any], guard: Guard, progress: OnProgress | None
) -> dict[str, RoundedLayer]:
    count = len(guard.calibration)
    paths = reported(guard.calibration, Progress("Calibrating", "image", 0, count), progress)
    patches, layers = calibrate(network, map(original.accept, paths), count), network.copy()[1]
    names = reported(layers, Progress("Rounding weights", "layer", 0, len(layers)), progress)
    return {name: round_layer(layers[name], patches.pop(name)) for name in names}


def _attempts(
    network: FloatNetwork,
    rounded: Mapping[str, RoundedLayer],
    original: Model[Any],
    guard: Guard,
    task: Task,
    progress: OnProgress | None,
) -> Iterator[list[str]]:
    """The layers to keep in float. They are ranked only if some have to be."""
    yield []
    riskiest = sorted(guard.calibration, key=lambda path: -task.risk(original.predict(path)))
    pictures = [original.accept(path) for path in riskiest[:_RANKING_IMAGES]]
    yield from rounds_in_float(sensitivities(network, rounded, pictures, task.distance, progress))


def _start_quietly(file: Path, option: RuntimeOption) -> Model[Any]:
    with quietly(logging.WARNING):  # The trial's name means nothing to the user.
        return start_model(sidecar_spec(file, option), option)


def _milliseconds(original: Model[Any], candidate: Model[Any], path: Path) -> list[float]:
    pixels = to_bgr(path)
    tasks = {"fp32": partial(original.predict, pixels), "int8": partial(candidate.predict, pixels)}
    return [timing.median_ms for timing in time_in_turns(tasks, _TIMING_SECONDS).values()]


def _too_inaccurate(
    spec: ModelSpec, guard: Guard, limit: float, loss: float, kept: int, results: list[Any]
) -> AccuracyError:
    error = guard.uncertainty(results)
    return AccuracyError(
        f"{spec.store.source.name} cannot be quantised within the limit of {limit:g}. At best, "
        f"with {kept} layers in float, it loses {loss:.3f}{f' +- {error:.3f}' if error else ''} of "
        f"{guard.metric} on {len(results)} images. Nothing was written. Give more images, or "
        "accept that loss with max_drop=."
    )
