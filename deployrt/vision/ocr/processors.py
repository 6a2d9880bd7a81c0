"""FastDeploy's processors for OCR: views of a model's settings, or of their own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from deployrt.compat.inner.preprocessors import PaddlePreprocessor, View
from deployrt.compat.inner.tensor import FDTensor
from deployrt.configs.ocr import read_dictionary
from deployrt.errors import InputError, OptionError
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.ops.image.base import Step
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Resize
from deployrt.ops.text.regions import RegionSettings, find_boxes
from deployrt.ops.text.steps import PadLine, ResizePage
from deployrt.results.ocr import OCRResult
from deployrt.vision.ocr.decoders import DirectionSettings, TextDecoder, direction_of
from deployrt.vision.ocr.specs import DIRECTION_SIZE, LINE_SIZE, line_steps, page_steps


class _Preprocessor(PaddlePreprocessor):
    __slots__ = ()

    def set_normalize(self, mean: Sequence[float], std: Sequence[float], is_scale: bool) -> None:
        """In the order blue, green, red."""
        self._put(NormalizeImage(mean, std, is_scale))  # type: ignore[arg-type]

    def run(self, input_ims: Sequence[Any]) -> Any:
        """The network's one input."""
        return [self._batch([to_bgr(image) for image in input_ims])[0]]

    @property
    def _steps(self) -> tuple[Any, ...]:
        return self._owner.preprocessing.steps

    def _put(self, *steps: Step, resize: Step | None = None) -> None:
        """Replace the steps of these kinds, and the first."""
        new = {type(step): step for step in steps}
        later = (new.get(type(step), step) for step in self._steps[1:])
        self._owner.preprocessing = Preprocessing((resize or self._steps[0], *later))


class DBDetectorPreprocessor(_Preprocessor):
    __slots__ = ()

    def __init__(self) -> None:
        steps = page_steps(ResizePage(halves_up=True))
        self._owner = SimpleNamespace(preprocessing=Preprocessing(steps))

    @property
    def max_side_len(self) -> int:
        resize = self._steps[0]
        return max(resize.target_size) if self.static_shape_infer else resize.max_side_len

    @max_side_len.setter
    def max_side_len(self, side: int) -> None:
        self._resize(side, self.static_shape_infer)

    @property
    def static_shape_infer(self) -> bool:
        """Whether every page is stretched to a square of ``max_side_len``."""
        return isinstance(self._steps[0], Resize)

    @static_shape_infer.setter
    def static_shape_infer(self, is_fixed: bool) -> None:
        if values.flag("static_shape_infer", is_fixed) != self.static_shape_infer:
            self._resize(self.max_side_len, is_fixed)

    def _resize(self, side: int, is_fixed: bool) -> None:
        resize = ResizePage(side, getattr(self._steps[0], "halves_up", True))
        square = resize.fit(side, side).canvas
        self._put(resize=Resize(square, keep_ratio=False) if is_fixed else resize)

    def run(self, input_ims: Sequence[Any]) -> tuple[list[FDTensor], list[list[int]]]:
        """The network's input, and each image's width and height before and after resizing."""
        images = [to_bgr(image) for image in input_ims]
        tensor, places = self._batch(images)
        pairs = zip(images, places, strict=True)
        return [tensor], [[*image.shape[1::-1], *place.resized[::-1]] for image, place in pairs]


class _LinePreprocessor(_Preprocessor):
    __slots__ = ()

    def _shape(self) -> list[int]:
        return [3, *self._owner.preprocessing.geometry(1, 1).canvas]

    def _reshape(self, shape: Sequence[int], is_fixed: bool) -> None:
        if not isinstance(shape, list | tuple) or len(shape) != 3 or shape[0] != 3:
            raise OptionError(f"The image shape must be [3, height, width], not {shape!r:.60}")
        resize, *later = line_steps(*values.size("The image shape", shape[1:]), is_fixed)
        self._put(*(step for step in later if type(step) is PadLine), resize=resize)


class ClassifierPreprocessor(_LinePreprocessor):
    __slots__ = ()

    def __init__(self) -> None:
        steps = line_steps(*DIRECTION_SIZE, is_fixed=True)
        self._owner = SimpleNamespace(preprocessing=Preprocessing(steps))

    @property
    def cls_image_shape(self) -> list[int]:
        return self._shape()

    @cls_image_shape.setter
    def cls_image_shape(self, shape: Sequence[int]) -> None:
        if shape != self._shape():
            self._reshape(shape, is_fixed=True)


class RecognizerPreprocessor(_LinePreprocessor):
    __slots__ = ()

    def __init__(self) -> None:
        steps = line_steps(*LINE_SIZE, is_fixed=False)
        self._owner = SimpleNamespace(preprocessing=Preprocessing(steps))

    @property
    def rec_image_shape(self) -> list[int]:
        """Its width is the least to which a line is padded."""
        return self._shape()

    @rec_image_shape.setter
    def rec_image_shape(self, shape: Sequence[int]) -> None:
        self._reshape(shape, self.static_shape_infer)

    @property
    def static_shape_infer(self) -> bool:
        """Whether that is the only width."""
        return self._steps[0].max_width == self._shape()[2]

    @static_shape_infer.setter
    def static_shape_infer(self, is_fixed: bool) -> None:
        self._reshape(self._shape(), values.flag("static_shape_infer", is_fixed))


@dataclass(frozen=True)
class _BareSpec:
    settings: Any = None
    decoder: Any = None


def _setting(name: str) -> Any:
    def change(view: View, value: Any) -> None:
        spec = view._owner.spec
        view._owner.spec = replace(spec, settings=replace(spec.settings, **{name: value}))

    return property(lambda view: getattr(view._owner.spec.settings, name), change)


def _output(runtime_results: Sequence[Any], rank: int, wanted: str) -> np.ndarray:
    outputs = [np.asarray(output, np.float32) for output in runtime_results]
    if not outputs or outputs[0].ndim != rank or (rank == 2 and outputs[0].shape[1] != 2):
        shapes = [list(output.shape) for output in outputs]
        raise InputError(f"The output must be {wanted}, but the shapes are {shapes}")
    return outputs[0]


class DBDetectorPostprocessor(View):
    __slots__ = ()

    det_db_thresh = _setting("det_db_thresh")
    det_db_box_thresh = _setting("det_db_box_thresh")
    det_db_unclip_ratio = _setting("det_db_unclip_ratio")
    det_db_score_mode = _setting("det_db_score_mode")
    use_dilation = _setting("use_dilation")

    def __init__(self) -> None:
        settings = RegionSettings(det_db_score_mode="slow", as_fastdeploy=True)
        self._owner = SimpleNamespace(spec=_BareSpec(settings))

    def run(
        self, runtime_results: Sequence[Any], batch_det_img_info: Sequence[Sequence[int]]
    ) -> list[list[list[int]]]:
        """Each image's boxes."""
        maps, settings = _output(runtime_results, 4, "[N, 1, H, W]"), self._owner.spec.settings
        if [len(sizes) for sizes in batch_det_img_info] != [4] * len(maps):
            raise InputError("batch_det_img_info must have the preprocessor's row for each image")
        return [
            find_boxes(chances[0, :rows, :columns], (height, width), settings)
            for chances, (width, height, columns, rows) in zip(
                maps, batch_det_img_info, strict=True
            )
        ]


class ClassifierPostprocessor(View):
    __slots__ = ()

    cls_thresh = _setting("cls_thresh")

    def __init__(self) -> None:
        self._owner = SimpleNamespace(spec=_BareSpec(DirectionSettings()))

    def run(self, runtime_results: Sequence[Any]) -> tuple[list[int], list[float]]:
        """The labels, and their scores."""
        rows = _output(runtime_results, 2, "[N, 2]").tolist()
        found = OCRResult.joined(direction_of(*row) for row in rows)
        return found.cls_labels, found.cls_scores


class RecognizerPostprocessor(View):
    __slots__ = ()

    def __init__(self, label_path: str | os.PathLike[str]) -> None:
        decoder = TextDecoder((), (*read_dictionary(label_path), " "))
        self._owner = SimpleNamespace(spec=_BareSpec(decoder=decoder))

    def run(self, runtime_results: Sequence[Any]) -> tuple[list[str], list[float]]:
        """The texts, and their scores."""
        decoder, lines = self._owner.spec.decoder, _output(runtime_results, 3, "[N, T, C]")
        found = OCRResult.joined(decoder.read(*decoder.best(line), width=1) for line in lines)
        return found.text, found.rec_scores
