"""What every classifier does."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from deployrt.errors import ModelError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.results.classification import ClassifyResult
from deployrt.vision.classification.decoder import Activation, ClassDecoder, ClassSettings
from deployrt.vision.classification.scoring import AccuracyScorer
from deployrt.vision.clues import Clues, listed
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec


class Classifier(NetworkModel[ClassifyResult]):
    """Images in, their likeliest classes out. ``topk`` says how many, and ``conf_threshold``
    leaves out those that score less. Where given, they replace the model's own for that call."""

    task = "classify"
    spec: ModelSpec[ClassDecoder, ClassSettings]

    def predict(
        self,
        image: Any = None,
        topk: int | None = None,
        conf_threshold: float | None = None,
        *,
        im: Any = None,
        input_image: Any = None,
    ) -> ClassifyResult:
        """Classify one image. ``im`` and ``input_image`` are FastDeploy's names for it."""
        settings = self.settings_for(topk=topk, conf_threshold=conf_threshold)
        return self._predict(settings, image, im, input_image)

    _task_predict = predict

    def batch_predict(
        self, images: Iterable[Any], topk: int | None = None, conf_threshold: float | None = None
    ) -> list[ClassifyResult]:
        """One result per image, in order, each as ``predict`` gives it."""
        settings = self.settings_for(topk=topk, conf_threshold=conf_threshold)
        return self._batch_predict(images, settings)

    def stream(
        self, frames: Iterable[Any], topk: int | None = None, conf_threshold: float | None = None
    ) -> Iterator[ClassifyResult]:
        """One result per frame, in order. A frame's buffer may be reused for the next."""
        return self._stream(frames, self.settings_for(topk=topk, conf_threshold=conf_threshold))

    @property
    def topk(self) -> int:
        """How many classes a result lists, unless the call says otherwise."""
        return self.spec.settings.topk

    @topk.setter
    def topk(self, count: int) -> None:
        self.spec = replace(self.spec, settings=replace(self.spec.settings, topk=count))

    @classmethod
    def scorer(cls, spec: ModelSpec, annotations: str | os.PathLike[str]) -> AccuracyScorer:
        """Top-1 and top-5 accuracy, from lines of ``name label`` or a folder for each class."""
        outputs = {one.name: one for one in spec.store.info.outputs}
        classes = outputs[spec.decoder.outputs[0]].shape[1]
        return AccuracyScorer(annotations, spec.labels, classes if classes > 0 else None)


def has_classifiers_shape(clues: Clues) -> bool:
    ranks = [len(tensor.shape) for tensor in (*clues.inputs, *clues.outputs)]
    return ranks == [4, 2] and clues.outputs[0].dtype.startswith("float")


def check_shape(clues: Clues) -> None:
    if not has_classifiers_shape(clues):
        raise ModelError(
            f"{clues.name} is not a classifier, which takes one image and gives [N, classes]: it "
            f"takes {listed(clues.inputs)}, and gives {listed(clues.outputs)}. "
            "Use deployrt.load, which picks the class."
        )


def classifier_spec(
    family: str,
    clues: Clues,
    preprocessing: Preprocessing,
    labels: tuple[str, ...],
    origin: str,
    activation: Activation = "",
) -> ModelSpec[ClassDecoder, ClassSettings]:
    """``origin`` says where the labels are from."""
    (output,) = clues.outputs
    if labels and output.shape[1] not in (len(labels), -1):
        raise ModelError(
            f"{clues.name} has {output.shape[1]} classes, but {origin} names {len(labels)}. "
            "Pass its own as labels=."
        )
    decoder = ClassDecoder((output.name,), activation)
    spec = ModelSpec(family, clues.store, preprocessing, decoder, ClassSettings(), labels)
    Inputs(spec).ranges()  # It raises if the steps do not fit the input.
    return spec
