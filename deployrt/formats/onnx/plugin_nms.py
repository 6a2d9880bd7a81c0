"""Cut off NMS that only a TensorRT plugin can run, so that the model loads on every backend."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from deployrt.errors import ModelError, OptionError
from deployrt.formats.onnx.builder import NetworkBuilder
from deployrt.formats.onnx.values import declare, infer_shapes, replace_outputs, tensor_spec
from deployrt.formats.source import CutNms, OutputRole
from deployrt.ops.nms.settings import NmsSettings

_PLUGINS = ("EfficientNMS_TRT", "BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
_ROLES: tuple[OutputRole, ...] = (
    "padded_counts",
    "padded_boxes",
    "padded_scores",
    "padded_classes",
)


def cut_plugin_nms(model: ir.Model, name: str) -> CutNms | None:
    """Cut a plugin whose results are the model's outputs and whose settings our NMS has."""
    graph = model.graph
    plugins = [node for node in graph if node.op_type in _PLUGINS]
    if len(plugins) != 1:
        return None
    plugin = plugins[0]
    attributes = {key: attribute.value for key, attribute in plugin.attributes.items()}
    results_are_final = len(plugin.outputs) == len(_ROLES) and not plugin.successors()
    # A third input holds anchors, against which the plugin decodes the boxes.
    if not results_are_final or len(plugin.inputs) != 2 or None in plugin.inputs:
        return None
    try:
        settings = _settings(plugin.op_type, attributes)
    except (KeyError, OptionError) as error:
        raise ModelError(
            f"{name}: {plugin.op_type} has a bad or missing setting: {error}"
        ) from error
    shapes = infer_shapes(model)
    boxes, scores = (value for value in plugin.inputs if value is not None)
    box_shape = shapes.get(boxes.name, (-1, -1, 4))
    if settings is None or (len(box_shape) == 4 and box_shape[2] > 1):  # A box for each class.
        return None

    roles = dict(zip(plugin.outputs, _ROLES, strict=True))
    outputs = tuple(
        (tensor_spec(value, name), roles.get(value, "network")) for value in graph.outputs
    )
    batch, anchors, classes = (*shapes.get(scores.name, ()), -1, -1, -1)[:3]
    boxes, scores = _as_candidates(NetworkBuilder(model, "nms_input"), boxes, scores, attributes)
    declare(boxes, (batch, anchors, 4))
    declare(scores, (batch, classes, anchors))
    replace_outputs(model, [boxes, scores, *(v for v in graph.outputs if v not in roles)])
    return CutNms(settings, str(boxes.name), str(scores.name), outputs)


def _as_candidates(
    net: NetworkBuilder, boxes: ir.Value, scores: ir.Value, attributes: dict[str, Any]
) -> tuple[ir.Value, ir.Value]:
    """Float32 corners [N, A, 4] and scores [N, C, A]."""
    boxes = net("Reshape", net("Cast", boxes, to=ir.DataType.FLOAT), [0, 0, 4])
    if attributes.get("box_coding"):
        boxes = net.corners(boxes)
    scores = net("Reshape", net("Cast", scores, to=ir.DataType.FLOAT), [0, 0, -1])
    if attributes.get("score_activation"):
        scores = net("Sigmoid", scores)
    return boxes, net("Transpose", scores, perm=[0, 2, 1])


def _settings(op_type: str, attributes: dict[str, Any]) -> NmsSettings | None:
    if op_type == "EfficientNMS_TRT":
        if attributes.get("class_agnostic"):
            return None
        return NmsSettings(
            score_threshold=attributes["score_threshold"],
            iou_threshold=attributes["iou_threshold"],
            keep_top_k=attributes["max_output_boxes"],
            background_label=attributes.get("background_class", -1),
        )
    if attributes.get("clipBoxes", 1) or not attributes.get("shareLocation", 1):
        return None
    return NmsSettings(
        score_threshold=attributes["scoreThreshold"],
        iou_threshold=attributes["iouThreshold"],
        nms_top_k=attributes["topK"],
        keep_top_k=attributes["keepTopK"],
        background_label=attributes.get("backgroundLabelId", -1),
        normalized=bool(attributes.get("isNormalized", 1)),
    )
