"""Classifiers that Ultralytics exports, such as YOLOv8-cls and YOLO11-cls."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.configs.labels import Labels, given_labels
from deployrt.formats.open import File
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import CenterCrop, NormalizeImage, Permute, ResizeImage
from deployrt.option import RuntimeOption
from deployrt.vision.classification.model import Classifier, check_shape, classifier_spec
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.keywords import input_size
from deployrt.vision.pipeline.spec import ModelSpec


def recognise(clues: Clues) -> Evidence | None:
    if clues.ask(read_metadata).task == "classify":
        return Evidence(Rank.METADATA, "its metadata gives the task classify")
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    check_shape(clues)
    metadata = clues.ask(read_metadata)
    height, width = input_size(clues, size, metadata.size)
    if height == width:
        resize = ResizeImage(short=height, pillow=True, truncate=True)
    else:
        resize = ResizeImage((height, width), pillow=True)
    steps = (resize, CenterCrop((height, width), to_even=True), NormalizeImage(), Permute())
    names = metadata.names if labels is None else given_labels(labels)
    origin = "its metadata" if labels is None else "labels="
    return classifier_spec("YOLOv8Cls", clues, Preprocessing(steps), names, origin)


class YOLOv8Cls(Classifier):
    """Ultralytics' ``-cls`` models, from YOLOv8 on.

    ``size`` is a side or (height, width), for dynamic exports. ``labels`` is a list of names or a
    file of them.
    """

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        spec = describe(Clues(model_file, runtime_option), runtime_option, size=size, labels=labels)
        super().__init__(spec, runtime_option)
