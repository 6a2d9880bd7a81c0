"""From any detector that deployrt loads to an ONNX file and its JSON file."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export.checks import check_graph
from deployrt.export.files import check_output, write_pair
from deployrt.export.network import gives_candidates, input_ranges, network_target, with_nms
from deployrt.export.nms_plan import as_hard_nms
from deployrt.export.targets import NMS_MODES, Limits, check_choice, find_limits, find_plugin
from deployrt.formats.onnx.values import describe_model
from deployrt.graph.adapt import adapt
from deployrt.graph.serialize import to_bytes
from deployrt.log import logger
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import ShapeRange, TensorSpec
from deployrt.vision.loader import load_spec
from deployrt.vision.sidecar import sidecar_bytes, sidecar_path
from deployrt.vision.spec import DetectorSpec

if TYPE_CHECKING:
    from deployrt.vision.detection.base import Detector


@dataclass(frozen=True)
class Export:
    """What ``export_model`` wrote."""

    model_file: Path
    sidecar_file: Path
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    nms: NmsSettings  # After clamping.
    precision: str  # Of the graph.
    notes: tuple[str, ...]  # What was clamped or changed, and how results may differ.
    trtexec: tuple[str, ...]  # A command that builds the engine; empty for ONNX Runtime.


def export_model(
    model: str | os.PathLike[str] | Detector | DetectorSpec,
    output: str | os.PathLike[str],
    target: str = "onnxruntime",
    nms: str = "none",
    *,
    device: str | None = None,
    plugin: str | None = None,
    batch_size: int | None = None,
    fp16: bool = False,
    hard_nms: bool = False,
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    nms_top_k: int | None = None,
    keep_top_k: int | None = None,
) -> Export:
    """Write ``model`` (a path, a name or a loaded detector) to ``output`` for another runtime.

    Args:
        target: tensorrt-8.2, tensorrt-8.5, tensorrt-10, tensorrt-11 or onnxruntime.
        nms: none leaves NMS to the caller; onnx and trt-plugin put it in the graph.
        device: jetson-nano applies that board's smaller limits.
        plugin: batched or efficient, in place of the target's usual NMS plugin.
        batch_size: -1 leaves it open. The default is the model's own if that is fixed, or else 1.
        fp16: Compute in FP16 where that is safe.
        hard_nms: Replace matrix NMS by hard NMS, which changes the results.

    The other arguments replace the model's NMS settings. Each note is also logged as a warning.
    """
    limits = find_limits(target, device)
    check_choice("NMS mode", nms, NMS_MODES)
    if plugin is not None and nms != "trt-plugin":
        raise OptionError(f"A plugin can only be chosen with the NMS mode trt-plugin, not {nms}")
    plugin = find_plugin(limits, plugin) if nms == "trt-plugin" else None

    spec, path = _spec_of(model), Path(output)
    name = spec.model.source.name
    check_output(path, spec.model.source)
    _check_batch(spec, batch_size)
    notes = []
    if conf_threshold is not None:
        spec = _with_settings(spec, score_threshold=conf_threshold, post_threshold=conf_threshold)
    spec = _with_settings(
        spec, iou_threshold=nms_iou_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k
    )
    if hard_nms and spec.nms.method == "matrix":
        settings, note = as_hard_nms(spec.nms)
        spec = replace(spec, nms=settings)
        notes.append(note)
    if fp16 and not limits.typed:
        notes.append(f"The graph stays FP32: {target} takes FP16 as a builder flag (--fp16).")
    half = fp16 and limits.typed
    graph_target = replace(network_target(spec, limits, batch_size), half=half)

    if nms != "none" and gives_candidates(spec):
        graph, plan = with_nms(spec, limits, graph_target, plugin)
        spec, plugin = replace(spec, nms=plan.settings), plan.plugin
        notes += plan.notes
    else:
        notes += _without_nms(spec, nms)
        graph = adapt(spec.model.source.to_onnx(), graph_target)
    notes += check_graph(graph, limits, name)

    info, data = describe_model(graph, name), to_bytes(graph)
    precision = "fp16" if half else "fp32"
    ranges = input_ranges(spec, None if batch_size == -1 else batch_size)
    command = _trtexec(
        path, limits, fp16, {t.name: ranges[t.name] for t in info.inputs if not t.is_static}
    )
    details = {"target": target, "device": device, "precision": precision, "nms_mode": nms}
    write_pair(
        path, data, sidecar_bytes(spec, data, info, {**details, "plugin": plugin, "notes": notes})
    )
    for note in notes:
        logger.warning(note)
    return Export(
        path,
        sidecar_path(path),
        info.inputs,
        info.outputs,
        spec.nms,
        precision,
        tuple(notes),
        command,
    )


def _spec_of(model: object) -> DetectorSpec:
    if isinstance(model, DetectorSpec):
        return model
    if isinstance(model, (str, os.PathLike)):
        return load_spec(model)
    from deployrt.vision.detection.base import Detector

    if isinstance(model, Detector):
        return replace(model.spec, nms=model.nms, preprocessing=model.preprocessing)
    raise OptionError(f"Give a model's path or name, or a detector, not a {type(model).__name__}")


def _with_settings(spec: DetectorSpec, **given: float | None) -> DetectorSpec:
    changes: dict = {name: value for name, value in given.items() if value is not None}
    settings = replace(spec.nms, **changes)
    for name, value in changes.items():
        if name.endswith("threshold") and not 0 <= value <= 1:
            raise OptionError(f"The NMS {name} must be from 0 to 1, not {value}")
    return replace(spec, nms=settings)


def _check_batch(spec: DetectorSpec, batch_size: int | None) -> None:
    if batch_size is None:
        return
    if type(batch_size) is not int or not (batch_size == -1 or 0 < batch_size < 2**31):
        raise OptionError(f"The batch size must be above 0, or -1 for any, not {batch_size!r}")
    for tensor in spec.model.info.inputs:
        if tensor.shape[0] not in (-1, batch_size):
            raise OptionError(
                f"{spec.model.source.name} fixes the batch size of {tensor.name!r} at "
                f"{tensor.shape[0]}. Export it from its framework with an open batch size first."
            )


def _without_nms(spec: DetectorSpec, mode: str) -> list[str]:
    if gives_candidates(spec) or (mode == "none" and spec.head.layout == "levels"):
        return []
    name = spec.model.source.name
    if spec.head.layout == "levels":
        raise UnsupportedModelError(
            f"{name} was exported without box decoding, so NMS cannot follow it. Use the NMS mode "
            "none, or export it from PaddleDetection with its post-processing."
        )
    if mode == "trt-plugin":
        raise UnsupportedModelError(
            f"{name} picks its final boxes itself, so no plugin fits. Use the NMS mode none."
        )
    return ["The model picks its final boxes itself. That part, and its outputs, stay as they are."]


def _trtexec(
    path: Path, limits: Limits, fp16: bool, open_inputs: dict[str, ShapeRange | None]
) -> tuple[str, ...]:
    if not limits.is_tensorrt:
        return ()
    words = ["trtexec", f"--onnx={path}", f"--saveEngine={path.with_suffix('.engine')}"]
    if fp16 and limits.name != "tensorrt-11":
        words.append("--stronglyTyped" if limits.typed else "--fp16")
    bounded = {name: known for name, known in open_inputs.items() if known}
    for end in ("min", "opt", "max") if bounded else ():
        shapes = (f"{name}:{'x'.join(map(str, getattr(r, end)))}" for name, r in bounded.items())
        words.append(f"--{end}Shapes={','.join(shapes)}")
    return tuple(words)
