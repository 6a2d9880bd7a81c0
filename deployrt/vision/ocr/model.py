"""OCR's three models, each of which also runs alone."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, ClassVar

import numpy as np

from deployrt.compat.inner.preprocessors import View
from deployrt.errors import InputError
from deployrt.formats.open import File
from deployrt.ops.text.steps import ResizeLine
from deployrt.option import RuntimeOption
from deployrt.results.ocr import OCRResult
from deployrt.vision.clues import Clues
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.ocr import processors, specs
from deployrt.vision.ocr.decoders import Mark, direction_of, text_of
from deployrt.vision.ocr.scoring import TextScorer
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.streaming import each_sourced, sourced, stream_results

Span = tuple[int, int]  # A piece's first column, and the one after its last.

LINES_IN_A_BATCH = 8  # On a GPU, where one line takes nearly as long.
_LONGEST_WHOLE, _PIECE = 16, 4  # For the direction, in heights of the line.
_SQUEEZE = 1.1  # A recogniser reads a line that is this much too long as it is.
_OVERLAP = 6  # Of its pieces, in heights of the line.


class TextModel(NetworkModel[OCRResult]):
    task = "ocr"
    _views: ClassVar[tuple[type[View], type[View]]]

    @property
    def preprocessor(self) -> Any:
        return self._views[0].of(self)

    @property
    def postprocessor(self) -> Any:
        return self._views[1].of(self)

    def predict(self, image: Any = None, *, input_image: Any = None, **keywords: Any) -> OCRResult:
        """``input_image`` is FastDeploy's name for the image."""
        return self._predict(self.settings_for(**keywords), image, None, input_image)

    _task_predict = predict

    def batch_predict(self, images: Iterable[Any], **keywords: Any) -> list[OCRResult]:
        return self._batch_predict(images, self.settings_for(**keywords))

    def stream(self, frames: Iterable[Any], **keywords: Any) -> Iterator[OCRResult]:
        return self._stream(frames, self.settings_for(**keywords))

    @classmethod
    def scorer(cls, spec: ModelSpec, annotations: str | os.PathLike[str]) -> TextScorer:
        """From PaddleOCR's label files."""
        return TextScorer(annotations, spec.family)


class TextDetector(TextModel):
    """A page in, the boxes of its lines out."""

    _views = processors.DBDetectorPreprocessor, processors.DBDetectorPostprocessor

    def __init__(
        self,
        model_file: File,
        option: RuntimeOption | None = None,
        *,
        max_side_len: int | None = None,
        det_db_score_mode: str = "fast",
        use_dilation: bool = False,
    ) -> None:
        spec = specs.describe_detector(
            Clues(model_file, option),
            option,
            max_side_len=max_side_len,
            det_db_score_mode=det_db_score_mode,
            use_dilation=use_dilation,
        )
        super().__init__(spec, option)


class LineModel(TextModel):
    """Takes the picture of one line. One that is too long for the network runs in pieces."""

    _batch_on_gpu = LINES_IN_A_BATCH

    @abstractmethod
    def _spans(self, height: int, width: int) -> list[Span]:
        """The pieces, all of one width."""

    @abstractmethod
    def _join(self, pieces: Sequence[Any], spans: Sequence[Span]) -> OCRResult: ...

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[OCRResult]:
        # One batch at a time: on a GPU each that is in flight needs its own buffers for each width.
        run, most = super().run_many, self.max_batch
        for batch in batches:
            spans = [self._spans(*picture.size) for picture in batch]
            pieces = [*chain.from_iterable(map(self._cut, batch, spans))]
            chunks = (pieces[at : at + most] for at in range(0, len(pieces), most))
            results = iter([one for chunk in chunks for one in run([chunk], settings, True)])
            for own in spans:
                yield self._join([*islice(results, len(own))], own)

    def _cut(self, picture: Picture, spans: Sequence[Span]) -> list[Picture]:
        if len(spans) == 1:
            return [picture]
        if not isinstance(picture.pixels, np.ndarray) or picture.pixels.shape[:2] != picture.size:
            raise InputError(
                f"A line of {picture.size[1]}x{picture.size[0]} is cut into pieces on the CPU. "
                "Copy the image to the host first."
            )
        return [self.accept(picture.pixels[:, start:stop]) for start, stop in spans]

    def _predict(self, settings: Hashable, image: Any, im: Any, input_image: Any) -> OCRResult:
        image = input_image if image is None else image
        (result,) = self.run_many([[self.accept(image)]], settings, borrow=True)
        return sourced(result, image)

    def _batch_predict(self, images: Iterable[Any], settings: Hashable) -> list[OCRResult]:
        self._check_several(images)
        results = list(self.run_many(self._pipeline._batches(images, False), settings, False))
        return each_sourced(results, images)

    def _stream(self, frames: Iterable[Any], settings: Hashable) -> Iterator[OCRResult]:
        def run(images: Iterable[Any]) -> Iterator[OCRResult]:
            return self.run_many(([self.accept(one)] for one in images), settings, borrow=False)

        return stream_results(self, frames, settings, run, self._check_several)


def _spread(width: int, piece: int, count: int) -> list[Span]:
    starts = ((width - piece) * index // (count - 1) for index in range(count))
    return [(start, start + piece) for start in starts]


class DirectionClassifier(LineModel):
    """Says whether a line is upside down."""

    _views = processors.ClassifierPreprocessor, processors.ClassifierPostprocessor

    def __init__(self, model_file: File, option: RuntimeOption | None = None) -> None:
        super().__init__(specs.describe_classifier(Clues(model_file, option), option), option)

    def _spans(self, height: int, width: int) -> list[Span]:
        # Squeezed into the network's input, a long line has no letters left to judge by.
        is_long = width > _LONGEST_WHOLE * height
        return _spread(width, _PIECE * height, 3) if is_long else [(0, width)]

    def _join(self, pieces: Sequence[OCRResult], spans: Sequence[Span]) -> OCRResult:
        if len(pieces) == 1:
            return pieces[0]
        each = [one.cls_scores[0] if one.cls_labels[0] else 1 - one.cls_scores[0] for one in pieces]
        turned = sum(each) / len(each)
        return direction_of(1 - turned, turned)


class TextRecognizer(LineModel):
    """Reads a line."""

    _views = processors.RecognizerPreprocessor, processors.RecognizerPostprocessor

    def __init__(
        self,
        model_file: File,
        option: RuntimeOption | None = None,
        *,
        label_path: str | os.PathLike[str] | None = None,
        use_space_char: bool = True,
        line_height: int | None = None,
    ) -> None:
        spec = specs.describe_recognizer(
            Clues(model_file, option),
            option,
            label_path=label_path,
            use_space_char=use_space_char,
            line_height=line_height,
        )
        super().__init__(spec, option)

    def _spans(self, height: int, width: int) -> list[Span]:
        resize = self.spec.preprocessing.steps[0]
        piece = resize.max_width * height // resize.height if type(resize) is ResizeLine else 0
        if not piece or width <= piece * _SQUEEZE:
            return [(0, width)]
        overlap = min(_OVERLAP * height, piece // 2)
        return _spread(width, piece, -(-(width - overlap) // (piece - overlap)))

    def _join(self, pieces: Sequence[Any], spans: Sequence[Span]) -> OCRResult:
        marks: list[Mark] = pieces[0].marks
        for piece, ((_, end), (start, _)) in zip(pieces[1:], pairwise(spans), strict=True):
            later = [mark._replace(x=mark.x + start) for mark in piece.marks]
            # The seam is the widest gap between both readings, away from either's cut edge.
            low, high = start + (end - start) / 4, end - (end - start) / 4
            places = sorted([low, high, *(one.x for one in marks + later if low < one.x < high)])
            seam = sum(max(pairwise(places), key=lambda gap: gap[1] - gap[0])) / 2
            marks = [one for one in marks if one.x < seam] + [one for one in later if one.x >= seam]
        return text_of(marks)
