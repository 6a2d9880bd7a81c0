"""Cutting off the NMS in a YOLO's graph, which TensorRT-RTX cannot build and no kernel follows."""

from __future__ import annotations

from dataclasses import replace

from deployrt.formats.onnx.source import HOLDS_NMS
from deployrt.formats.rewired import BeforeNms, HeadForm, Rewiring
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.vision.clues import Clues
from deployrt.vision.detection.yolo_table import YoloHead

_LAYOUTS: dict[HeadForm, CandidateLayout] = {
    "corners": "boxes_then_scores",
    "centres": "yolov8",
    "objectness": "yolov5",
    "objectness_alone": "yolov8",
}


def without_own_nms(clues: Clues, head: YoloHead, extras: int = 0) -> YoloHead:
    """The head before that NMS, or the same head if there is none or it is of an unknown kind."""
    gives_rows = head.layout in ("padded_rows", "indexed_rows")
    if not gives_rows or clues.format != "onnx" or HOLDS_NMS not in clues.metadata:
        return head

    def find() -> tuple[BeforeNms, ...]:
        from deployrt.formats.onnx.yolo_nms import find_yolo_nms

        found = find_yolo_nms(clues.source.to_onnx(), head.outputs[0])
        return (found,) if found else ()

    for cut in clues.store.remember("before its NMS", tuple[BeforeNms, ...], find):
        if cut.extras == extras:
            return replace(head, layout=_LAYOUTS[cut.form], rewiring=Rewiring(before_nms=cut))
    return head
