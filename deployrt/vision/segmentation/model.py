"""What every model of label maps does."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from deployrt.compat.inner.segmentation import PaddleSegPostprocessor, PaddleSegPreprocessor
from deployrt.configs.labels import Labels, given_labels
from deployrt.errors import ModelError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.labelmaps.cpu import MAX_CLASSES
from deployrt.results.segmentation import SegmentationResult
from deployrt.vision.clues import Clues, listed
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.segmentation.decoder import MapDecoder, MapSettings
from deployrt.vision.segmentation.scoring import OverlapScorer


class Segmenter(NetworkModel[SegmentationResult]):
    """Images in, the class of each pixel out. ``store_score_map`` also keeps that class's score,
    which ``apply_softmax`` makes a probability. Where given, they replace the model's own."""

    task = "semantic"
    spec: ModelSpec[MapDecoder, MapSettings]

    def predict(
        self,
        image: Any = None,
        *,
        store_score_map: bool | None = None,
        apply_softmax: bool | None = None,
    ) -> SegmentationResult:
        """Label one image."""
        settings = self.settings_for(store_score_map=store_score_map, apply_softmax=apply_softmax)
        return self._predict(settings, image, None, None)

    _task_predict = predict

    def batch_predict(
        self,
        images: Iterable[Any] | None = None,
        *,
        store_score_map: bool | None = None,
        apply_softmax: bool | None = None,
        image_list: Any = None,
    ) -> list[SegmentationResult]:
        """One result per image, in order. ``image_list`` is FastDeploy's name for them."""
        settings = self.settings_for(store_score_map=store_score_map, apply_softmax=apply_softmax)
        return self._batch_predict(image_list if images is None else images, settings)

    def stream(
        self,
        frames: Iterable[Any],
        *,
        store_score_map: bool | None = None,
        apply_softmax: bool | None = None,
    ) -> Iterator[SegmentationResult]:
        """One result per frame, in order. A frame's buffer may be reused for the next."""
        settings = self.settings_for(store_score_map=store_score_map, apply_softmax=apply_softmax)
        return self._stream(frames, settings)

    @property
    def store_score_map(self) -> bool:
        return self.spec.settings.store_score_map

    @store_score_map.setter
    def store_score_map(self, value: bool) -> None:
        self.spec = replace(self.spec, settings=self.spec.settings_for(store_score_map=value))

    @property
    def apply_softmax(self) -> bool:
        return self.spec.settings.apply_softmax

    @apply_softmax.setter
    def apply_softmax(self, value: bool) -> None:
        self.spec = replace(self.spec, settings=self.spec.settings_for(apply_softmax=value))

    @property
    def _has_softmax(self) -> bool:
        return self.spec.decoder.gives == "probabilities"

    @property
    def preprocessor(self) -> PaddleSegPreprocessor:
        """FastDeploy's view of ``preprocessing``."""
        return PaddleSegPreprocessor.of(self)

    @property
    def postprocessor(self) -> PaddleSegPostprocessor:
        """FastDeploy's view of the settings."""
        return PaddleSegPostprocessor.of(self)

    @classmethod
    def scorer(cls, spec: ModelSpec, annotations: str | os.PathLike[str]) -> OverlapScorer:
        """Mean IoU, from a folder of PNG label maps or a list of pairs of files."""
        planes = spec.store.info.outputs[0].shape[1] if spec.decoder.gives != "labels" else 0
        classes = 2 if planes == 1 else max(planes, 0)
        return OverlapScorer(annotations, spec.labels, classes or len(spec.labels))


def has_segmenters_shape(clues: Clues) -> bool:
    if [len(one.shape) for one in clues.inputs] != [4] or len(clues.outputs) != 1:
        return False
    shape = clues.outputs[0].shape
    if clues.outputs[0].dtype.startswith("float"):
        return len(shape) == 4 and shape[1] <= MAX_CLASSES
    return len(shape) == 3 or (len(shape) == 4 and shape[1] == 1)


def check_shape(clues: Clues) -> None:
    if not has_segmenters_shape(clues):
        raise ModelError(
            f"{clues.name} gives no label map, which is integers [N, H, W] or scores "
            f"[N, classes, H, W] of one image input: it takes {listed(clues.inputs)}, and gives "
            f"{listed(clues.outputs)}. Use deployrt.load, which picks the class."
        )


def segmenter_spec(
    family: str,
    clues: Clues,
    preprocessing: Preprocessing,
    labels: Labels | None,
    own_labels: tuple[str, ...] = (),
    has_softmax: bool = False,
) -> ModelSpec[MapDecoder, MapSettings]:
    """``labels`` are the caller's, which outrank the export's own."""
    (output,) = clues.outputs
    names = own_labels if labels is None else given_labels(labels)
    gives, planes = "labels", -1
    if output.dtype.startswith("float"):
        gives, planes = "probabilities" if has_softmax else "logits", output.shape[1]
    if names and planes > 1 and planes != len(names):
        raise ModelError(
            f"{clues.name} has {planes} classes, but there are {len(names)} names. "
            "Pass its own as labels=."
        )
    decoder = MapDecoder((output.name,), gives)
    spec = ModelSpec(family, clues.store, preprocessing, decoder, MapSettings(), names)
    Inputs(spec).ranges()  # It raises if the steps do not fit the input.
    return spec
