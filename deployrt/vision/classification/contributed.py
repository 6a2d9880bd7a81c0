"""YOLOv5's classifiers, and torchvision's ResNets as FastDeploy runs them."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.compat.inner.attributes import ResNetAttributes, option_among
from deployrt.configs.labels import Labels
from deployrt.configs.transformers import IMAGENET_MEAN, IMAGENET_STD
from deployrt.formats.open import File
from deployrt.ops.image.steps import NormalizeImage, ResizeImage, SquareResize
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.classification.model import Classifier, check_shape, has_classifiers_shape
from deployrt.vision.classification.plain import plain_spec
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.keywords import input_size
from deployrt.vision.pipeline.spec import ModelSpec

_USUAL_SIZE = (224, 224)
_RESIZES = {"ResNet": ResizeImage, "YOLOv5Cls": SquareResize}


def recognise(family: str, clues: Clues) -> Evidence | None:
    """Nothing marks a ResNet as FastDeploy's, so that one has to be named."""
    is_yolov5s = set(clues.metadata) == {"stride", "names"} and has_classifiers_shape(clues)
    if family == "YOLOv5Cls" and is_yolov5s and clues.outputs[0].shape[1] > 0:
        is_end_to_end = clues.outputs[0].shape[0] != clues.inputs[0].shape[0]
        reason = "it gives a row of scores, and has the metadata of YOLOv5's exporter"
        return None if is_end_to_end else Evidence(Rank.METADATA, reason)
    return None


def describe(
    family: str,
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    check_shape(clues)
    resize = _RESIZES[family](input_size(clues, size, _USUAL_SIZE))
    steps = (resize, NormalizeImage(IMAGENET_MEAN, IMAGENET_STD))
    return plain_spec(family, clues, steps, labels, True if clues.format == "engine" else None)


class _Contributed(Classifier):
    _family: str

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
        """Takes FastDeploy's arguments or ``(path, option)``. ``size`` is a side or (height,
        width), for dynamic exports. ``labels`` is a list of names or a file of them."""
        option, params = option_among(params_file, runtime_option)
        clues = Clues(model_file, option, None, params)
        super().__init__(describe(self._family, clues, option, size=size, labels=labels), option)


class ResNet(ResNetAttributes, _Contributed):
    """It stretches the image, as FastDeploy does. ``ImageClassifier`` crops it, as torchvision
    does."""

    _family = "ResNet"


class YOLOv5Cls(_Contributed):
    """The ``-cls`` models of the YOLOv5 repository."""

    _family = "YOLOv5Cls"
