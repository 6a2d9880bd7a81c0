"""From a detector to a folder that runs on a Jetson with nothing installed."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir

from deployrt.board.bundle_runner import settings as schema
from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export.bundle_files import write_bundle
from deployrt.export.bundle_steps import describe_head, describe_preprocessing
from deployrt.export.checks import check_graph, problems_on_8_0
from deployrt.export.network import network_target
from deployrt.export.subject import Exportable, detector_spec, wants_fp16, with_settings
from deployrt.export.targets import Limits, find_limits
from deployrt.formats.onnx.values import describe_model, replace_outputs
from deployrt.graph.adapt import adapt
from deployrt.graph.editing import is_op
from deployrt.graph.precision import FLOAT32_NODES_KEY, precision_of
from deployrt.graph.serialize import to_bytes
from deployrt.log import logger
from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.pipeline.spec import ModelSpec

_TARGETS = ("tensorrt-8.2", "tensorrt-8.5")
_IR_VERSION = 8  # The last that ONNX Runtime reads on Python 3.6.


@dataclass(frozen=True)
class Bundle:
    """What ``export_bundle`` wrote."""

    folder: Path
    nms: NmsSettings
    notes: tuple[str, ...]  # What was changed, and which boards it leaves out.


def export_bundle(
    model: Exportable,
    folder: str | os.PathLike[str],
    target: str = "tensorrt-8.2",
    *,
    device: str | None = None,
    fp16: bool = False,
    precision: str | None = None,
    hard_nms: bool = False,
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    nms_top_k: int | None = None,
    keep_top_k: int | None = None,
    **keywords: Any,
) -> Bundle:
    """Write ``model``'s network, its settings and a runner, ``infer.py``, into ``folder``.

    Args:
        target: tensorrt-8.2 for JetPack 4.6 and 5, or tensorrt-8.5 for JetPack 5.1 alone.
        fp16: Make FP16 the runner's default.
        precision: As for ``export_model``.

    The other arguments are those of ``export_model``. Of the files in ``folder``, only those that
    an earlier bundle wrote and nobody has edited are replaced.
    """
    if target not in _TARGETS:
        raise OptionError(
            f"A bundle runs on TensorRT 8, so its target is {' or '.join(_TARGETS)}, not "
            f"{target!r}. On JetPack 6 and on a PC, install deployrt itself."
        )
    if not os.fspath(folder):
        raise OptionError("The bundle's folder has an empty name")
    limits, path = find_limits(target, device), Path(folder).expanduser()
    spec = detector_spec(model, keywords)
    spec, notes = with_settings(
        spec, hard_nms, conf_threshold, nms_iou_threshold, nms_top_k, keep_top_k
    )
    head, preprocessing = describe_head(spec), describe_preprocessing(spec)
    graph = _network(spec, limits)
    problems = problems_on_8_0(graph) if target == "tensorrt-8.2" else ""
    if problems:
        notes.append(
            f"The bundle needs TensorRT 8.2, which JetPack has from 4.6.1. For 8.0, {problems}."
        )
    oldest = [8, 5] if target == "tensorrt-8.5" else [8, 2 if problems else 0]

    data = to_bytes(graph)
    record: dict[str, Any] = {
        "format": schema.FORMAT,
        "version": schema.VERSION,
        "fp16": wants_fp16(spec, precision, fp16),
        "nms": spec.settings.to_json(),
        "labels": spec.labels,
        "head": head._asdict(),
        "preprocessing": preprocessing._asdict(),
        "network": _describe_network(graph, data, oldest)._asdict(),
    }
    text = json.dumps(record, indent=2, default=lambda number: number.item()) + "\n"
    files = {schema.NETWORK_FILE: data, schema.SETTINGS_FILE: text.encode()}
    write_bundle(path, files, spec.store.source)
    for note in notes:
        logger.warning(note)
    return Bundle(path, spec.settings, tuple(notes))


def _network(spec: ModelSpec, limits: Limits) -> ir.Model:
    """One image in, the head's tensors out, in operators that need no plugin."""
    name, target = spec.store.source.name, network_target(spec, limits, 1, half=False)
    graph = spec.store.source.to_onnx()
    outputs = {value.name: value for value in graph.graph.outputs}
    replace_outputs(graph, [outputs[each] for each in spec.decoder.outputs])
    adapt(graph, target)
    for node in graph.graph.all_nodes():
        if node.domain or is_op(node, "QuantizeLinear", "DequantizeLinear"):
            kind = "a custom operator" if node.domain else "for INT8"
            raise UnsupportedModelError(
                f"{name} cannot be bundled: its {node.op_type} node {node.name!r} is {kind}. "
                "Bundle a plain FP32 or FP16 export of the model."
            )
    check_graph(graph, limits, name)
    for tensor in describe_model(graph, name).outputs:
        if not tensor.is_static:
            raise UnsupportedModelError(
                f"{name} cannot be bundled: the shape of its output {tensor.name!r} is not fixed. "
                "Export it from its framework with static shapes, and without NMS."
            )
    graph.ir_version = min(graph.ir_version, _IR_VERSION)
    return graph


def _describe_network(graph: ir.Model, data: bytes, oldest: list[int]) -> schema.Network:
    full = json.loads(graph.metadata_props[FLOAT32_NODES_KEY])
    return schema.Network(
        sha256=hashlib.sha256(data).hexdigest(),
        inputs={tensor.name: tensor.dtype for tensor in describe_model(graph, "").inputs},
        precision=precision_of(graph),
        oldest_tensorrt=oldest,
        float32_nodes=full,
        float16_nodes=sorted({str(node.name) for node in graph.graph} - set(full)),
    )
