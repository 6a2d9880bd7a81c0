"""Classifiers that optimum exports from transformers, such as ResNet, ViT and ConvNeXt."""

from __future__ import annotations

from deployrt.configs.labels import Labels, given_labels
from deployrt.errors import ModelError
from deployrt.formats.detr.config import CONFIG
from deployrt.formats.open import File
from deployrt.option import RuntimeOption
from deployrt.vision.classification.decoder import Activation
from deployrt.vision.classification.model import (
    Classifier,
    check_shape,
    classifier_spec,
    has_classifiers_shape,
)
from deployrt.vision.clues import Clues, Evidence
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.transformers import read_export


def recognise(clues: Clues) -> Evidence | None:
    export = clues.ask(read_export)
    return export.evidence if export and has_classifiers_shape(clues) else None


def describe(
    clues: Clues, option: RuntimeOption | None, *, labels: Labels | None = None
) -> ModelSpec:
    check_shape(clues)
    export = clues.ask(read_export)
    if export is None:
        raise ModelError(
            f"{clues.name} is not an export from transformers, which takes pixel_values, gives "
            f"logits, and has its {CONFIG} beside it. Use deployrt.load, which picks the class."
        )
    problem = export.config.get("problem_type")
    if problem == "regression":
        raise ModelError(
            f"{clues.name} gives measurements, not classes, as its {CONFIG} says. "
            "deployrt.Runtime runs it as a bare network."
        )
    is_each_alone = problem == "multi_label_classification" or clues.outputs[0].shape[1] == 1
    activation: Activation = "sigmoid" if is_each_alone else "softmax"
    names = export.labels if labels is None else given_labels(labels)
    origin = f"its {CONFIG}" if labels is None else "labels="
    steps = export.preprocessing()
    return classifier_spec("TransformersClassifier", clues, steps, names, origin, activation)


class TransformersClassifier(Classifier):
    """An ONNX file with config.json and preprocessor_config.json beside it, or their folder.
    ``labels`` is a list of names or a file of them."""

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        labels: Labels | None = None,
    ) -> None:
        spec = describe(Clues(model_file, runtime_option), runtime_option, labels=labels)
        super().__init__(spec, runtime_option)
