"""NMS as one of TensorRT's plugins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from deployrt.export.nms_inputs import swap_axes
from deployrt.export.nms_plan import NmsPlan
from deployrt.export.targets import BATCHED_NMS
from deployrt.graph.editing import Builder

DOMAIN = "TRT"  # TensorRT finds a plugin by name alone. ONNX's checker needs a domain.


def add_plugin_nms(
    build: Builder, boxes: ir.Value, scores: ir.Value, plan: NmsPlan
) -> Sequence[ir.Value]:
    """Counts, boxes, scores and classes. Rows past an image's count mean nothing."""
    assert plan.plugin is not None
    batched = plan.plugin == BATCHED_NMS
    if batched:
        boxes = build.along("Unsqueeze", boxes, [2])  # One box for all classes.
    build.model.opset_imports.setdefault(DOMAIN, 1)
    node = build.node(
        plan.plugin,
        boxes,
        swap_axes(build, scores),
        outputs=4,
        domain=DOMAIN,
        plugin_version="1",
        plugin_namespace="",
        **(_batched_fields(plan) if batched else _efficient_fields(plan)),
    )
    whole, real = ir.DataType.INT32, ir.DataType.FLOAT
    for output, dtype in zip(
        node.outputs, (whole, real, real, real if batched else whole), strict=True
    ):
        output.dtype = dtype
    return node.outputs


# The plugins check each field's type, so a threshold of 0 must still be a float.
def _batched_fields(plan: NmsPlan) -> dict[str, Any]:
    settings = plan.settings
    return {
        "shareLocation": 1,
        "backgroundLabelId": -1,  # The scores rule it out already.
        "numClasses": plan.classes,
        "topK": int(settings.nms_top_k),
        "keepTopK": int(settings.keep_top_k),
        "scoreThreshold": float(settings.score_threshold),
        "iouThreshold": float(settings.iou_threshold),
        "isNormalized": int(settings.normalized),  # 0 adds one pixel to widths and heights.
        "clipBoxes": 0,  # The default would clip pixels to [0, 1].
        "scoreBits": 16,
        "caffeSemantics": 1,  # The pixel is added to the intersection too.
    }


def _efficient_fields(plan: NmsPlan) -> dict[str, Any]:
    settings = plan.settings
    return {
        "score_threshold": float(settings.score_threshold),
        "iou_threshold": float(settings.iou_threshold),
        "max_output_boxes": int(settings.keep_top_k),
        "background_class": -1,
        "score_activation": 0,
        "box_coding": 0,  # Corners.
    }
