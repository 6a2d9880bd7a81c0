"""Ultralytics' models of label maps, such as YOLO26-sem."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.configs.labels import Labels
from deployrt.formats.open import File
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Permute
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.keywords import input_size
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.segmentation.model import Segmenter, check_shape, segmenter_spec


def recognise(clues: Clues) -> Evidence | None:
    if clues.ask(read_metadata).task == "semantic":
        return Evidence(Rank.METADATA, "its metadata gives the task semantic")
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
    steps = Letterbox(input_size(clues, size, metadata.size)), NormalizeImage(), Permute()
    # A model of one class gives 1 for it, and 0 for the rest.
    names = ("background", *metadata.names) if len(metadata.names) == 1 else metadata.names
    return segmenter_spec("YOLOSemantic", clues, Preprocessing(steps), labels, names)


class YOLOSemantic(Segmenter):
    """Ultralytics' ``-sem`` models.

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
