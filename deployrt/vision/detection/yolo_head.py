"""Which kind of YOLO a network is, from the shapes of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from deployrt.cache import make_key
from deployrt.errors import ModelError
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.tensors import TensorSpec
from deployrt.vision.detection.decoder import BoxDecoder, HostLayout
from deployrt.vision.detection.yolo_metadata import YoloMetadata

PADDLE_ADVICE = "Load it with PPYOLOE, PPYOLO, YOLOv3 or PicoDet, or let deployrt.load() choose."

_TASKS = {
    "segment": "a segmentation model",
    "pose": "a pose model",
    "obb": "an oriented-box (OBB) model",
    "classify": "a classifier",
}
_STRIDE_SETS = [
    [2**power for power in range(finest, coarsest + 1)]
    for finest in (2, 3, 4)
    for coarsest in range(max(finest + 1, 4), 8)
]
_MOST_FINAL_ROWS = 1000


@dataclass(frozen=True)
class YoloHead:
    head: BoxDecoder
    family: str | None = None  # None if either class can read it.
    classes: int | None = None


def image_input(info: NetworkInfo, metadata: YoloMetadata, name: str) -> TensorSpec:
    """The network's one input, after refusing every model that is plainly no YOLO detector."""
    names = {tensor.name for tensor in (*info.inputs, *info.outputs)}
    if names & {"scale_factor", "im_shape"} or (info.nms and info.nms.settings.group_by_class):
        raise ModelError(f"{name} is a PaddleDetection export. {PADDLE_ADVICE}")
    if metadata.is_transformer or names & {"pred_boxes", "orig_target_sizes"}:
        raise ModelError(
            f"{name} is an export of DETR or RT-DETR, not of a YOLO. "
            "The DETR class loads a Hugging Face folder; Runtime runs any graph."
        )
    if metadata.task not in ("", "detect"):
        raise _not_a_detector(name, _TASKS.get(metadata.task, f"a {metadata.task!r} model"))
    image = info.inputs[0] if len(info.inputs) == 1 else None
    if (
        image is None
        or len(image.shape) != 4
        or image.shape[1] not in (3, -1)
        or image.dtype not in ("float32", "float16")
    ):
        raise ModelError(
            f"{name} takes {_listed(info.inputs)}, but a YOLO detector takes one float32 or "
            "float16 image of shape [N, 3, H, W]"
        )
    return image


def find_head(
    info: NetworkInfo, metadata: YoloMetadata, classes: int | None, family: str | None, name: str
) -> YoloHead:
    """``classes`` and ``family`` only settle what the shapes leave open."""
    if info.nms:
        scores = next(output for output in info.outputs if output.name == info.nms.scores)
        head = _head("boxes_scores", info.nms.boxes, info.nms.scores)
        return YoloHead(head, classes=_known(scores.shape[1]))

    # Older YOLOv5 exports also return each level before decoding.
    outputs = [output for output in info.outputs if len(output.shape) != 5]
    ranks = sorted(len(output.shape) for output in outputs)
    if not outputs:
        raise ModelError(
            f"{name} returns its levels undecoded, and their anchors are not in the file. "
            "Export it again with YOLOv5 v6 or later, or with --grid."
        )
    if ranks == [3, 4]:
        raise _not_a_detector(name, _TASKS["segment"])
    if counted := _counted_outputs(outputs):
        return YoloHead(_head("counted", *counted))
    if ranks == [2]:
        # A classifier's rows are as many as its images.
        rows_are_boxes = metadata.has_final_rows or info.inputs[0].shape[0] > 0
        if outputs[0].shape == (-1, 7) and rows_are_boxes:
            return YoloHead(_head("indexed_rows", outputs[0].name))
        raise _not_a_detector(name, _TASKS["classify"])
    if ranks == [3] and (found := _single_output(outputs[0], info, metadata, classes, family)):
        return found
    raise ModelError(
        f"{name} returns {_listed(info.outputs)}, which is neither YOLOv5's [N, anchors, 5 + "
        "classes], YOLOv8's [N, 4 + classes, anchors], nor the result of NMS. If it is one of "
        "these with unusual or unknown sizes, load it with YOLOv5 or YOLOv8 and pass num_classes=."
    )


def refuse_extra_fields(store: ModelStore, output: str) -> None:
    """Without metadata, only the graph tells keypoints or an angle from more classes."""

    def count_parts() -> bytes:
        from deployrt.graph.editing import attribute, is_op

        waiting = [value for value in store.source.to_onnx().graph.outputs if value.name == output]
        parts, seen = 0, set()
        while waiting:
            node = waiting.pop().producer()
            if (
                node is not None
                and node not in seen
                and is_op(node, "Concat")
                and attribute(node, "axis") == 1
            ):
                seen.add(node)
                waiting.extend(value for value in node.inputs if value is not None)
            else:
                parts += 1
        return str(parts).encode()

    name = store.source.name
    if int(store.cache.get_or_build("info", make_key(store.key, output), count_parts, name)) > 2:
        raise ModelError(
            f"{name} seems to be a pose or oriented-box (OBB) model: {output} joins more than "
            "boxes and scores. If it is a detector, pass num_classes=."
        )


def _single_output(
    output: TensorSpec,
    info: NetworkInfo,
    metadata: YoloMetadata,
    classes: int | None,
    family: str | None,
) -> YoloHead | None:
    _, first, last = output.shape
    v5 = YoloHead(_head("yolov5", output.name), "YOLOv5", _known(last - 5))
    v8 = YoloHead(_head("yolov8", output.name), "YOLOv8", _known(first - 4))
    final = YoloHead(_head("padded_rows", output.name))
    if metadata.has_final_rows and last in (6, -1):
        return final

    height, width = info.inputs[0].shape[2:]
    if min(height, width, first, last) < 0:
        # Whatever stays fixed while the image's size changes is not a count of anchors.
        if first > 0 and last == 6:
            return final
        if first > 4 and last < 0:
            return v8
        if first < 0 and last > 5:
            return v5
        if max(first, last) < 0:
            is_v8 = metadata.task == "detect"
            return v8 if is_v8 else {"YOLOv5": v5, "YOLOv8": v8}.get(family or "")

    cells = {sum(-(-height // s) * -(-width // s) for s in strides) for strides in _STRIDE_SETS}
    fits_v8 = last in cells and first > 4
    # Other than three anchors to a cell is rare, so any other reading comes first.
    per_cell = [3] if fits_v8 or (last == 6 and first <= _MOST_FINAL_ROWS) else range(2, 7)
    fits_v5 = last > 5 and first in {k * count for count in cells for k in per_cell} - cells
    if fits_v5 and fits_v8:  # Only for tiny images.
        is_v8 = classes == v8.classes if classes else family == "YOLOv8"
        return v8 if is_v8 else v5
    if fits_v5 or fits_v8:
        return v5 if fits_v5 else v8
    if last == 6 and first not in cells:
        return final
    if classes is not None and classes == v8.classes:
        return v8
    return v5 if classes is not None and classes == v5.classes else None


def _counted_outputs(outputs: Sequence[TensorSpec]) -> list[str] | None:
    """The names of the counts, boxes, scores and classes, as TensorRT's NMS plugins give them."""
    if len(outputs) != 4:
        return None
    boxes = [o for o in outputs if len(o.shape) == 3 and o.shape[2] in (4, -1)]
    counts = [o for o in outputs if o.dtype.startswith("int") and o.shape[1:] in ((), (1,))]
    if len(boxes) != 1 or not counts:
        return None
    rest = [o for o in outputs if o not in (counts[0], boxes[0])]
    rest.sort(key=lambda o: (o.dtype.startswith("int"), "score" not in o.name.lower()))
    if any(len(output.shape) != 2 for output in rest):
        return None
    return [output.name for output in (counts[0], boxes[0], *rest)]


def _head(layout: CandidateLayout | HostLayout, *outputs: str) -> BoxDecoder:
    return BoxDecoder(layout, outputs, space="network", clip=True)


def _known(count: int) -> int | None:
    return count if count > 0 else None


def _listed(tensors: Sequence[TensorSpec]) -> str:
    return ", ".join(f"{t.name} {t.dtype} {list(t.shape)}" for t in tensors[:8]) or "nothing"


def _not_a_detector(name: str, what: str) -> ModelError:
    return ModelError(
        f"{name} is {what}. YOLOv5 and YOLOv8 run detection models only; Runtime runs any graph."
    )
