"""Cutting off the NMS in a YOLO's graph, which TensorRT-RTX cannot build and no kernel follows."""

from __future__ import annotations

from dataclasses import replace

from deployrt.formats.onnx.source import HOLDS_NMS
from deployrt.formats.rewired import BeforeNms, HeadForm, RewiredSource, Rewiring
from deployrt.formats.store import ModelStore
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.clues import Clues
from deployrt.vision.detection.yolo_table import YoloHead
from deployrt.vision.pipeline.spec import ModelSpec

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


def with_own_nms(spec: ModelSpec) -> ModelSpec:
    """Undoes the cut, for an export: other programs read the outputs that the file has."""
    source = spec.store.source
    if not isinstance(source, RewiredSource) or not (cut := source.rewiring.before_nms):
        return spec
    rest = replace(source.rewiring, before_nms=None)
    store = ModelStore(source.source if rest == Rewiring() else RewiredSource(source.source, rest))
    store.cache = spec.store.cache
    (rows,) = (one for one in store.info.outputs if one.name == cut.output)
    layout = "indexed_rows" if len(rows.shape) == 2 else "padded_rows"
    settings = NmsSettings("none", spec.settings.score_threshold, keep_top_k=-1)
    decoder = replace(spec.decoder, layout=layout)
    return replace(spec, store=store, decoder=decoder, settings=settings)
