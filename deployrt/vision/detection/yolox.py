"""YOLOX, as Megvii exports it: with its boxes decoded or, by default, relative to their cells."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.compat.inner.attributes import YoloxAttributes, option_among
from deployrt.configs.labels import Labels
from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.formats.rewired import Head, Rewiring
from deployrt.ops.image.plan import Size
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Pad, Permute, ResizeToFit, SwapColours
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.exports import first_outputs, not_of_family, rewired, spec_of_file
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.keywords import class_names, input_size
from deployrt.vision.pipeline.spec import ModelSpec

_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_USUAL_SIZE = (640, 640)


def recognise(clues: Clues) -> Evidence | None:
    if not _has_its_shape(clues) or clues.ask(read_metadata).task:
        return None
    (output,), size = clues.outputs, clues.inputs[0].shape[2:]
    is_static = min(*size, output.shape[1]) > 0
    if is_static and not _strides((size[0], size[1]), output.shape[1]):
        return None
    tail = clues.tails.of(output.name)
    is_raw = tail.boxes == "raw" and tail.swapped
    # Darknet's heads use exp too, with three rows a cell, and so may a softmax in YOLOv8's.
    is_decoded = is_static and tail.has("Exp") and not tail.has("ReduceSum")
    if tail.has("Sigmoid") and (is_raw or is_decoded):
        return Evidence(Rank.GRAPH, "its graph gives one row a cell, and ends as YOLOX's does")
    return None


def _has_its_shape(clues: Clues) -> bool:
    ranks = [len(one.shape) for one in (*clues.inputs, *clues.outputs)]
    return ranks == [4, 3] and clues.inputs[0].shape[1] in (3, -1) and clues.outputs[0].shape[2] > 5


def _strides(size: Size, cells: int) -> tuple[int, ...]:
    """Those of the levels, if any make so many cells."""
    for strides in _STRIDES:
        if cells in (sum(-(-size[0] // one) * -(-size[1] // one) for one in strides), -1):
            return strides
    return ()


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    if not _has_its_shape(clues):
        raise not_of_family(clues, "YOLOX")
    (output,), sides = clues.outputs, input_size(clues, size, _USUAL_SIZE)
    tail, store = clues.tails.of(output.name), clues.store
    strides = _strides(sides, output.shape[1])
    if not strides or (tail.boxes not in ("raw", "") and not tail.has("Exp")):
        raise not_of_family(clues, "YOLOX")
    if not tail.steps:
        raise ModelError(
            f"{clues.name} does not show whether its boxes are decoded. Load the ONNX file that "
            "it was built from, with use_trt_backend()."
        )
    if not tail.has("Exp"):
        store = rewired(clues, Rewiring(head=Head("cells", (output.name,), sides, strides)), option)
    return ModelSpec(
        "YOLOX",
        store,
        Preprocessing((SwapColours(), ResizeToFit(sides), Pad(sides), Permute())),
        BoxDecoder("yolov5", first_outputs(store, 1), space="network"),
        NmsSettings(multi_label=False),
        class_names(clues, labels, output.shape[2] - 5),
    )


class YOLOX(YoloxAttributes, Detector):
    """YOLOX from 0.1.1 on, which takes BGR from 0 to 255. Takes FastDeploy's arguments or
    ``(path, option)``.

    ``size`` is a side or (height, width), for dynamic exports. ``labels`` is a list of names or a
    file of them.
    """

    def __init__(
        self,
        model_file: File,
        params_file: File | RuntimeOption | None = "",
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.ONNX,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        option, _ = option_among(params_file, runtime_option)
        spec = spec_of_file("YOLOX", describe, model_file, option, size=size, labels=labels)
        super().__init__(spec, option)
