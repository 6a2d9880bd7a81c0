"""RF-DETR with instance masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from deployrt.configs.labels import Labels
from deployrt.formats.open import File
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection import rfdetr
from deployrt.vision.detection.exports import not_of_family, spec_of_file
from deployrt.vision.detection.instances import MaskDecoder
from deployrt.vision.detection.model import Detector
from deployrt.vision.pipeline.spec import ModelSpec

_MASKS = "masks"


def recognise(clues: Clues) -> Evidence | None:
    has_masks = any(one.name == _MASKS and len(one.shape) == 4 for one in clues.outputs)
    if has_masks and rfdetr.has_its_outputs(clues):
        return Evidence(Rank.NAMES, "it gives dets, a table of logits named labels, and masks")
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    if not recognise(clues):
        raise not_of_family(clues, "RF-DETR-seg")
    spec = rfdetr.describe(clues, option, size=size, labels=labels)
    boxes = spec.decoder
    decoder = MaskDecoder(boxes.layout, (*boxes.outputs, _MASKS), boxes.space, boxes.clip)
    return replace(spec, family="RFDETRSeg", decoder=decoder)


class RFDETRSeg(Detector):
    """As ``RFDETR``, with masks. They may reach beyond their boxes."""

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        option = runtime_option
        spec = spec_of_file("RFDETRSeg", describe, model_file, option, size=size, labels=labels)
        super().__init__(spec, option)
