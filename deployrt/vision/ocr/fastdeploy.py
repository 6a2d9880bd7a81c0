"""OCR's models with FastDeploy's arguments, defaults and attributes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from deployrt.formats.open import File
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.text.regions import in_reading_order
from deployrt.ops.text.steps import ResizePage
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.results.ocr import OCRResult
from deployrt.vision.clues import Clues
from deployrt.vision.ocr import specs
from deployrt.vision.ocr.model import DirectionClassifier, TextDetector, TextModel, TextRecognizer
from deployrt.vision.ocr.pipeline import PPOCR


def sort_boxes(boxes: Iterable[Any]) -> list[list[int]]:
    """Boxes of 8 numbers, in reading order."""
    return in_reading_order(OCRResult(list(boxes)).corners.reshape(-1, 8).tolist())


def _of(processor: str, name: str) -> Any:
    """A processor's setting, as an attribute of the model."""
    return property(
        lambda model: getattr(getattr(model, processor), name),
        lambda model, value: setattr(getattr(model, processor), name, value),
    )


class DBDetector(TextDetector):
    """Its boxes are not in reading order."""

    max_side_len = _of("preprocessor", "max_side_len")
    det_db_thresh = _of("postprocessor", "det_db_thresh")
    det_db_box_thresh = _of("postprocessor", "det_db_box_thresh")
    det_db_unclip_ratio = _of("postprocessor", "det_db_unclip_ratio")
    det_db_score_mode = _of("postprocessor", "det_db_score_mode")
    use_dilation = _of("postprocessor", "use_dilation")

    def __init__(
        self,
        model_file: File = "",
        params_file: File = "",
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        clues = Clues(model_file, runtime_option, None, params_file, model_format)
        spec = specs.describe_detector(clues, runtime_option, det_db_score_mode="slow")
        resize, *later = spec.preprocessing.steps
        if isinstance(resize, ResizePage):
            resize = replace(resize, halves_up=True)
        settings = replace(spec.settings, as_fastdeploy=True)
        spec = replace(spec, preprocessing=Preprocessing((resize, *later)), settings=settings)
        TextModel.__init__(self, spec, runtime_option)

    def model_name(self) -> str:
        return "ppocr/ocr_det"


class Classifier(DirectionClassifier):
    cls_image_shape = _of("preprocessor", "cls_image_shape")
    cls_thresh = _of("postprocessor", "cls_thresh")

    def __init__(
        self,
        model_file: File = "",
        params_file: File = "",
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        clues = Clues(model_file, runtime_option, None, params_file, model_format)
        TextModel.__init__(self, specs.describe_classifier(clues, runtime_option), runtime_option)

    def batch_predict(self, images: Iterable[Any], **keywords: Any) -> OCRResult:  # type: ignore[override]
        """One result, with an item for each image."""
        return OCRResult.joined(super().batch_predict(images, **keywords))

    def model_name(self) -> str:
        return "ppocr/ocr_cls"


class Recognizer(TextRecognizer):
    """Without ``label_path`` it looks for its dictionary as ``load`` does."""

    rec_image_shape = _of("preprocessor", "rec_image_shape")
    static_shape_infer = _of("preprocessor", "static_shape_infer")

    def __init__(
        self,
        model_file: File = "",
        params_file: File = "",
        label_path: str | os.PathLike[str] = "",
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.PADDLE,
        *,
        use_space_char: bool = True,
    ) -> None:
        clues = Clues(model_file, runtime_option, None, params_file, model_format)
        spec = specs.describe_recognizer(
            clues,
            runtime_option,
            specs.LINE_SIZE[1],
            label_path=label_path,
            use_space_char=use_space_char,
        )
        TextModel.__init__(self, spec, runtime_option)

    def batch_predict(self, images: Iterable[Any], **keywords: Any) -> OCRResult:  # type: ignore[override]
        """One result, with an item for each image."""
        return OCRResult.joined(super().batch_predict(images, **keywords))

    def model_name(self) -> str:
        return "ppocr/ocr_rec"


def _batch_size(name: str, usual: int) -> Any:
    def change(model: PPOCR, size: int) -> None:
        vars(model)[name] = -1 if size == -1 else values.whole(name, size)

    return property(lambda model: vars(model).get(name, usual), change)


class PPOCRv3(PPOCR):
    """It drops no line for its score."""

    _least_score = 0.0
    # Kept, but with no effect: lines run in the batches that suit the backend.
    cls_batch_size = _batch_size("cls_batch_size", 1)
    rec_batch_size = _batch_size("rec_batch_size", 6)


class PPOCRv4(PPOCRv3):
    pass


class PPOCRv2(PPOCRv3):
    """It sets the recogniser's height to 32."""

    def __init__(
        self,
        det_model: TextDetector | None = None,
        cls_model: DirectionClassifier | None = None,
        rec_model: TextRecognizer | None = None,
    ) -> None:
        super().__init__(det_model, cls_model, rec_model)
        lines = self.parts[-1].preprocessor
        lines.rec_image_shape = [3, 32, lines.rec_image_shape[2]]


PPOCRSystemv2, PPOCRSystemv3, PPOCRSystemv4 = PPOCRv2, PPOCRv3, PPOCRv4
