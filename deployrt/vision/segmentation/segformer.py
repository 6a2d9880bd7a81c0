"""SegFormer, and transformers' other models of label maps, as optimum exports them."""

from __future__ import annotations

from deployrt.configs.labels import Labels
from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.ops.image.steps import CenterCrop
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.segmentation.model import (
    Segmenter,
    check_shape,
    has_segmenters_shape,
    segmenter_spec,
)
from deployrt.vision.transformers import read_export


def recognise(clues: Clues) -> Evidence | None:
    export = clues.ask(read_export)
    if export and export.task in ("SemanticSegmentation", "") and has_segmenters_shape(clues):
        return export.evidence
    return None


def describe(
    clues: Clues, option: RuntimeOption | None, *, labels: Labels | None = None
) -> ModelSpec:
    check_shape(clues)
    export = clues.ask(read_export)
    if export is None:
        raise ModelError(
            f"{clues.name} has no config.json of transformers beside it, or does not take "
            "pixel_values and give logits. Load the folder that optimum wrote."
        )
    preprocessing = export.preprocessing()
    if any(isinstance(step, CenterCrop) for step in preprocessing.steps):
        raise ModelError(
            f"{clues.name} sees only the centre of an image, so it cannot label all of it. Set "
            "do_center_crop to false in its preprocessor_config.json, and size to the crop's."
        )
    return segmenter_spec("SegFormer", clues, preprocessing, labels, export.labels)


class SegFormer(Segmenter):
    """Takes the folder or its ONNX file. ``labels`` is a list of names or a file of them."""

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        labels: Labels | None = None,
    ) -> None:
        spec = describe(Clues(model_file, runtime_option), runtime_option, labels=labels)
        super().__init__(spec, runtime_option)
