"""From any detector that deployrt loads to an ONNX file and its JSON file."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export.checks import check_graph
from deployrt.export.files import check_output, write_together
from deployrt.export.network import network_target, with_nms
from deployrt.export.subject import Exportable, detector_spec, wants_fp16, with_settings
from deployrt.export.targets import NMS_MODES, check_choice, find_limits, find_plugin
from deployrt.export.trtexec import build_command
from deployrt.formats.onnx.values import describe_model
from deployrt.graph.adapt import adapt
from deployrt.graph.precision import FLOAT32_NODES_KEY, precision_of
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import INT8_HAZARD_KEY, PRECISION_KEY
from deployrt.log import logger
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import TensorSpec
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import sidecar_bytes, sidecar_path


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
    model: Exportable,
    output: str | os.PathLike[str],
    target: str = "onnxruntime",
    nms: str = "none",
    *,
    device: str | None = None,
    plugin: str | None = None,
    batch_size: int | None = None,
    fp16: bool = False,
    precision: str | None = None,
    hard_nms: bool = False,
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    nms_top_k: int | None = None,
    keep_top_k: int | None = None,
    **keywords: Any,
) -> Export:
    """Write ``model`` (a path, a name or a loaded detector) to ``output`` for another runtime.

    Args:
        target: tensorrt-8.2, tensorrt-8.5, tensorrt-10, tensorrt-11 or onnxruntime.
        nms: none leaves NMS to the caller; onnx and trt-plugin put it in the graph.
        device: jetson-nano applies that board's smaller limits.
        plugin: batched or efficient, in place of the target's usual NMS plugin.
        batch_size: -1 leaves it open. The default is the model's own if that is fixed, or else 1.
        fp16: Compute in FP16 where that is safe.
        precision: fp16 is the same. fp32 and int8 refuse a model that is in another precision.
        hard_nms: Replace matrix NMS by hard NMS, which changes the results.
        keywords: Those of ``load``, such as ``size`` and ``labels``.

    The other arguments replace the model's NMS settings. Each note is also logged as a warning.
    """
    limits = find_limits(target, device)
    check_choice("NMS mode", nms, NMS_MODES)
    if plugin is not None and nms != "trt-plugin":
        raise OptionError(f"A plugin can only be chosen with the NMS mode trt-plugin, not {nms}")
    plugin = find_plugin(limits, plugin) if nms == "trt-plugin" else None

    spec, path = detector_spec(model, keywords), Path(output)
    check_output(path, spec.store.source)
    fp16 = wants_fp16(spec, precision, fp16)
    graph_target = network_target(spec, limits, batch_size, half=fp16 and limits.typed)
    spec, notes = with_settings(
        spec, hard_nms, conf_threshold, nms_iou_threshold, nms_top_k, keep_top_k
    )

    if nms != "none" and spec.decoder.candidates:
        graph, plan = with_nms(spec, limits, graph_target, plugin)
        spec, plugin = replace(spec, settings=plan.settings), plan.plugin
        notes += plan.notes
    else:
        notes += _without_nms(spec, nms)
        graph = adapt(spec.store.source.to_onnx(), graph_target)
    notes += check_graph(graph, limits, spec.store.source.name)
    quantised = spec.store.is_quantised
    precision = graph.metadata_props[PRECISION_KEY] = "int8" if quantised else precision_of(graph)
    if graph.metadata_props.get(INT8_HAZARD_KEY) == "coarser":
        notes.append("Ranges that do not lie around 0 were widened, which costs up to one bit.")
    if fp16 and precision != "fp16":
        by_flag = (
            f"{target} takes FP16 as a builder flag. Boxes are less exact unless the builder also "
            "keeps the float32_nodes of the JSON file in FP32"
        )
        stays = "graph's float layers stay" if quantised else "graph stays"
        notes.append(f"The {stays} FP32: {'no layer converts' if limits.typed else by_flag}.")

    info, data = describe_model(graph, str(path)), to_bytes(graph)
    details = {
        "target": target,
        "device": device,
        "precision": precision,
        "nms_mode": nms,
        "plugin": plugin,
        "notes": notes,
        "float32_nodes": json.loads(graph.metadata_props[FLOAT32_NODES_KEY]),
    }
    sidecar = sidecar_bytes(spec, data, info, details)
    write_together(path, {path: data, sidecar_path(path): sidecar})
    for note in notes:
        logger.warning(note)
    return Export(
        model_file=path,
        sidecar_file=sidecar_path(path),
        inputs=info.inputs,
        outputs=info.outputs,
        nms=spec.settings,
        precision=precision,
        notes=tuple(notes),
        trtexec=build_command(path, limits, fp16, info.inputs, Inputs(spec).ranges(), quantised),
    )


def _without_nms(spec: ModelSpec, mode: str) -> list[str]:
    if spec.decoder.candidates or (mode == "none" and spec.decoder.layout == "levels"):
        return []
    name = spec.store.source.name
    if spec.decoder.layout == "levels":
        raise UnsupportedModelError(
            f"{name} was exported without box decoding, so NMS cannot follow it. Use the NMS mode "
            "none, or export it from PaddleDetection with its post-processing."
        )
    if mode == "trt-plugin":
        raise UnsupportedModelError(
            f"{name} picks its final boxes itself, so no plugin fits. Use the NMS mode none."
        )
    return ["The model picks its final boxes itself. That part, and its outputs, stay as they are."]
