"""From the outputs of OCR's three networks to results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.errors import ModelError
from deployrt.formats.store import ModelStore
from deployrt.ops.nms.candidates import nan_scores_error
from deployrt.ops.text.cuda import DeviceBestClass
from deployrt.ops.text.regions import RegionSettings, find_boxes, in_reading_order
from deployrt.ops.thresholds import HIGHEST_SCORE, check_fraction
from deployrt.results.ocr import OCRResult
from deployrt.vision.pipeline.decoder import Decoder, DeviceDecoder, Use
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec

_LOOSE_SHARE = 0.8  # Of a threshold, where close calls are to be kept.


def _check_chances(chances: np.ndarray) -> None:
    lowest, highest = chances.min(), chances.max()
    if np.isnan(highest):
        raise nan_scores_error()
    if lowest < 1 - HIGHEST_SCORE or highest > HIGHEST_SCORE:
        raise ModelError(
            f"The network gives values from {lowest:g} to {highest:g}, which are not chances from "
            "0 to 1. Export it for inference, so that it ends in its sigmoid or softmax."
        )


@dataclass(frozen=True)
class RegionDecoder(Decoder[RegionSettings, OCRResult]):
    """Reads a map of [N, 1, H, W]."""

    outputs: tuple[str, ...]

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: RegionSettings
    ) -> OCRResult:
        chances = outputs[0][index, 0].astype(np.float32, copy=False)
        _check_chances(chances)
        boxes = find_boxes(chances, picture.size, settings)
        return OCRResult(boxes if settings.as_fastdeploy else in_reading_order(boxes))

    def keywords(self, settings: RegionSettings) -> dict[str, float]:
        names = "det_db_thresh", "det_db_box_thresh", "det_db_unclip_ratio"
        return {name: getattr(settings, name) for name in names}

    def settings_for(self, spec: ModelSpec, use: Use, given: Mapping[str, Any]) -> RegionSettings:
        settings = super().settings_for(spec, use, given)
        if use == "loose":
            return replace(settings, det_db_box_thresh=settings.det_db_box_thresh * _LOOSE_SHARE)
        return settings

    def describe(self, settings: RegionSettings) -> dict[str, Any]:
        return {"method": "regions of text", **asdict(settings)}


@dataclass(frozen=True)
class DirectionSettings:
    cls_thresh: float = 0.9  # A pipeline turns a line that is upside down with a higher score.

    def __post_init__(self) -> None:
        check_fraction("cls_thresh", self.cls_thresh)


def direction_of(upright: float, turned: float) -> OCRResult:
    return OCRResult(cls_labels=[int(turned > upright)], cls_scores=[max(upright, turned)])


@dataclass(frozen=True)
class DirectionDecoder(Decoder[DirectionSettings, OCRResult]):
    """Reads [N, 2]: upright, and upside down."""

    outputs: tuple[str, ...]

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: object
    ) -> OCRResult:
        _check_chances(outputs[0][index])
        return direction_of(*outputs[0][index].tolist())

    def describe(self, settings: DirectionSettings) -> dict[str, Any]:
        return {"method": "upright or upside down", **asdict(settings)}


@dataclass(frozen=True)
class TextSettings:
    """A recogniser has none."""


class Mark(NamedTuple):
    """A character that was read."""

    x: float  # In pixels of the picture.
    text: str
    score: float


@dataclass(repr=False)
class Reading(OCRResult):
    """Keeps each character's place, by which the pieces of a long line are joined."""

    marks: list[Mark] = field(default_factory=list)


def text_of(marks: Sequence[Mark]) -> OCRResult:
    score = sum(mark.score for mark in marks) / len(marks) if marks else 0.0
    return OCRResult(text=["".join(mark.text for mark in marks)], rec_scores=[score])


@dataclass(frozen=True)
class TextDecoder(Decoder[TextSettings, OCRResult]):
    """Reads [N, T, C] by CTC: a run of one class is one character, and class 0 is none."""

    outputs: tuple[str, ...]
    characters: tuple[str, ...] = field(repr=False)  # From class 1 on.

    fused_work = "preprocessing and the choice of characters"

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: TextSettings
    ) -> Reading:
        return self.read(*self.best(outputs[0][index]), _width_of(picture))

    def best(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest class of each step, and its score."""
        self.check_classes(chances.shape[1])
        labels = chances.argmax(axis=1)
        return labels, chances[np.arange(len(labels)), labels]

    def check_classes(self, count: int) -> None:
        if count != len(self.characters) + 1:
            raise ModelError(
                f"The recogniser gives {count:,} classes, but its dictionary makes "
                f"{len(self.characters) + 1:,}. Is that the dictionary of another model?"
            )

    def read(self, labels: np.ndarray, scores: np.ndarray, width: float) -> Reading:
        _check_chances(scores)
        is_new = labels != 0
        is_new[1:] &= labels[1:] != labels[:-1]
        (steps,) = is_new.nonzero()
        places = (steps + 0.5) * (width / len(labels))
        rows = zip(places.tolist(), labels[steps].tolist(), scores[steps].tolist(), strict=True)
        marks = [Mark(x, self.characters[label - 1], score) for x, label, score in rows]
        return Reading(**vars(text_of(marks)), marks=marks)

    def describe(self, settings: TextSettings) -> dict[str, Any]:
        return {"method": "CTC", "characters": len(self.characters)}

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: TextSettings
    ) -> DeviceDecoder[TextSettings, OCRResult]:
        (name,), dtype = self.outputs, np.dtype(self.dtypes(store.info)[0])
        scores, shape = binding.pointers[name], binding.shapes[name]
        self.check_classes(shape[2])
        best = DeviceBestClass(driver, store.cache, binding.stream, scores, shape, dtype)
        return _DeviceText(self, best)


def _width_of(picture: Picture) -> float:
    """Of the padded tensor, in pixels of the picture."""
    return picture.size[1] * picture.geometry.canvas[1] / picture.geometry.resized[1]


class _DeviceText:
    def __init__(self, decoder: TextDecoder, best: DeviceBestClass) -> None:
        self._decoder, self._best, self.block_size = decoder, best, len(best.block)

    def pack(self, address: int, settings: TextSettings, pictures: Sequence[Picture]) -> bytes:
        return self._best.block

    def enqueue(self, address: int) -> None:
        self._best.enqueue(address)

    def collect(self, pictures: Sequence[Picture], settings: TextSettings) -> list[Reading]:
        return list(map(self._decoder.read, *self._best.collect(), map(_width_of, pictures)))

    def close(self) -> None:
        self._best.close()
