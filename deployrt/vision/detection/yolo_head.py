"""Which kind of YOLO a network is, from its metadata, the end of its graph and its shapes."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.configs.labels import given_labels
from deployrt.errors import ModelError, OptionError
from deployrt.formats.wts.source import as_class_count
from deployrt.tensors import TensorSpec
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.detection.paddledet_heads import has_paddle_inputs
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.detection.yolo_table import LAYOUTS, Table, YoloHead, not_a_detector
from deployrt.vision.detection.yolo_task_head import TASKS
from deployrt.vision.refusals import BARE_NETWORK, refuse_known

_OTHER_TASKS = {**TASKS, "semantic": "a semantic segmentation model"}
PADDLE_ADVICE = "Load it with PPYOLOE, PPYOLO, YOLOv3 or PicoDet, or let deployrt.load() choose."


def read_head(clues: Clues, family: str | None = None) -> YoloHead:
    """Raises ``ModelError``, which says what the network is instead. ``family`` and a class count
    only settle what the file leaves open."""
    if clues.format == "wts":
        return YoloHead("yolov5", (), Evidence(Rank.METADATA, "it is a .wts file"), "YOLOv5")
    if clues.format == "detr":
        raise ModelError(f"{clues.name} is a DETR model. Load it with DETR.")
    if has_paddle_inputs(clues, by_config=family is None):
        raise ModelError(f"{clues.name} is a PaddleDetection export. {PADDLE_ADVICE}")
    refuse_known(clues)
    if (task := clues.ask(read_metadata).task) in _OTHER_TASKS:
        raise not_a_detector(clues, _OTHER_TASKS[task])
    check_image(clues)
    layout = clues.keywords.get("layout")
    if layout not in (None, *LAYOUTS):
        raise OptionError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r:.60}")

    # Older YOLOv5 exports also return each level before decoding.
    outputs = [output for output in clues.outputs if len(output.shape) != 5]
    if [len(output.shape) for output in outputs] == [3] and outputs[0].dtype.startswith("float"):
        return Table(clues, outputs[0], class_count(clues), family).read(layout)
    head = _result_of_nms(clues, outputs)
    if head is None:
        raise _other_network(clues, outputs)
    if layout:
        raise OptionError(f"layout= is for a model with one output, and {clues.name} has NMS")
    return head


def check_image(clues: Clues) -> None:
    image = clues.inputs[0] if len(clues.inputs) == 1 else None
    if (
        image is None
        or len(image.shape) != 4
        or image.shape[1] not in (1, 3, -1)
        or image.dtype not in ("float32", "float16")
    ):
        raise ModelError(
            f"{clues.name} takes {listed(clues.inputs)}, but a YOLO detector takes one float32 or "
            f"float16 image of shape [N, 3, H, W], or [N, 1, H, W] if it is grey. {BARE_NETWORK}"
        )


def class_count(clues: Clues) -> int | None:
    labels = clues.keywords.get("labels")
    names = clues.ask(read_metadata).names if labels is None else given_labels(labels)
    return as_class_count(clues.keywords.get("num_classes")) or len(names) or None


def _result_of_nms(clues: Clues, outputs: Sequence[TensorSpec]) -> YoloHead | None:
    if nms := clues.store.info.nms:
        classes = next(output for output in clues.outputs if output.name == nms.scores).shape[1]
        evidence = Evidence(Rank.GRAPH, "its graph ends in TensorRT's NMS plugin")
        return YoloHead("boxes_scores", (nms.boxes, nms.scores), evidence, None, max(classes, 0))
    if counted := _counted_outputs(outputs):
        evidence = Evidence(Rank.SHAPE, "it returns counts, boxes, scores and classes")
        return YoloHead("counted", counted, evidence)
    # A classifier's rows are as many as its images.
    rows_are_boxes = clues.ask(read_metadata).has_final_rows or clues.inputs[0].shape[0] > 0
    if [output.shape for output in outputs] == [(-1, 7)] and rows_are_boxes:
        evidence = Evidence(Rank.SHAPE, "it returns rows of image, corners, class and score")
        return YoloHead("indexed_rows", (outputs[0].name,), evidence)
    return None


def _counted_outputs(outputs: Sequence[TensorSpec]) -> tuple[str, ...] | None:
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
    return tuple(output.name for output in (counts[0], boxes[0], *rest))


def _other_network(clues: Clues, outputs: Sequence[TensorSpec]) -> ModelError:
    ranks = sorted(len(output.shape) for output in outputs)
    if not outputs:
        return ModelError(
            f"{clues.name} returns its levels undecoded, and their anchors are not in the file. "
            "Export it again with YOLOv5 v6 or later, or with --grid."
        )
    if ranks == [3, 4]:
        return not_a_detector(clues, "a segmentation model")
    if ranks == [2] and outputs[0].shape[0] in (clues.inputs[0].shape[0], 1):
        return not_a_detector(clues, "a classifier")
    if ranks in ([3], [4]):
        return not_a_detector(clues, "a model of maps, as for depth or semantic segmentation")
    if set(ranks) == {3} and any(output.shape[2] == 4 for output in outputs):
        return ModelError(
            f"{clues.name} returns boxes apart from their scores ({listed(clues.outputs)}), as "
            "YOLO-NAS, DAMO-YOLO and older DeepStream exports do. The file does not say how they "
            f"prepare an image or lay out a box. {BARE_NETWORK}"
        )
    return ModelError(
        f"{clues.name} returns {listed(clues.outputs)}, as no model that deployrt knows does. "
        f"{BARE_NETWORK}"
    )
