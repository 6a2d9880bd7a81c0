"""Any other classifier, such as torchvision's and timm's, given how to normalise its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deployrt.configs.labels import Labels, given_labels
from deployrt.configs.transformers import IMAGENET_MEAN, IMAGENET_STD
from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.ops.image import values
from deployrt.ops.image.base import Step
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import CenterCrop, NormalizeImage, Permute, ResizeImage
from deployrt.option import RuntimeOption
from deployrt.vision.classification.decoder import Activation
from deployrt.vision.classification.model import (
    Classifier,
    check_shape,
    classifier_spec,
    has_classifiers_shape,
)
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.keywords import has_channels_last, input_size
from deployrt.vision.pipeline.spec import ModelSpec

Colours = float | Sequence[float]

_CROP_SHARE = 0.875


def recognise(clues: Clues) -> Evidence | None:
    if not has_classifiers_shape(clues):
        return None
    if clues.keywords.keys() & {"mean", "std"}:
        return Evidence(Rank.KEYWORD, "mean= and std= give its preprocessing")
    has_a_row_an_image = clues.outputs[0].shape[0] in (clues.inputs[0].shape[0], 1)
    if has_a_row_an_image and not clues.ask(read_metadata).has_final_rows:
        return Evidence(Rank.SHAPE, "it gives one row of scores for an image")
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    mean: Colours | None = None,
    std: Colours | None = None,
    logits: bool | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    check_shape(clues)
    if mean is None or std is None:
        raise ModelError(
            f"{clues.name} is a classifier, but does not say how to normalise an image. Pass mean= "
            f"and std=, for RGB from 0 to 1. ImageNet's are {IMAGENET_MEAN} and {IMAGENET_STD}."
        )
    height, width = sides = input_size(clues, size)
    if height == width:
        resize = ResizeImage(short=int(height / _CROP_SHARE), pillow=True, truncate=True)
    else:
        resize = ResizeImage(sides, pillow=True)
    colours = values.triple("mean", mean), values.triple("std", std)
    steps = (resize, CenterCrop(sides, to_even=True), NormalizeImage(*colours))
    return plain_spec("ImageClassifier", clues, steps, labels, logits)


def plain_spec(
    family: str, clues: Clues, steps: Sequence[Step], labels: Labels | None, logits: Any = None
) -> ModelSpec:
    """``steps`` leave the layout to the network."""
    permute = () if has_channels_last(clues.inputs[0].shape) else (Permute(),)
    names = clues.ask(read_metadata).names if labels is None else given_labels(labels)
    origin = "its metadata" if labels is None else "labels="
    preprocessing = Preprocessing((*steps, *permute))
    return classifier_spec(family, clues, preprocessing, names, origin, _activation(clues, logits))


def _activation(clues: Clues, logits: Any) -> Activation:
    (output,) = clues.outputs
    if logits is None:
        tail = clues.tails.of(output.name)
        if not tail.steps:
            raise ModelError(
                f"{clues.name} does not show whether it ends in a softmax. Pass logits=True if "
                "it does not, and logits=False if it does."
            )
        logits = not tail.has("Softmax", "Sigmoid")
    if not values.flag("logits", logits):
        return ""
    return "sigmoid" if output.shape[1] == 1 else "softmax"


class ImageClassifier(Classifier):
    """Any network that takes one image and gives [N, classes].

    ``mean`` and ``std`` are for RGB from 0 to 1. ``size`` is a side or (height, width), for dynamic
    exports. ``logits`` says that the network leaves out its softmax; by default its graph tells.
    ``labels`` is a list of names or a file of them.
    """

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        size: int | Sequence[int] | None = None,
        mean: Colours | None = None,
        std: Colours | None = None,
        logits: bool | None = None,
        labels: Labels | None = None,
    ) -> None:
        clues, option = Clues(model_file, runtime_option), runtime_option
        spec = describe(clues, option, size=size, mean=mean, std=std, logits=logits, labels=labels)
        super().__init__(spec, option)
