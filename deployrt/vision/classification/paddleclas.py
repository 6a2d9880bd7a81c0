"""Classifiers that PaddleClas and PaddleX export."""

from __future__ import annotations

import os
from contextlib import suppress

from deployrt.configs.inference_cls import read_inference_cls
from deployrt.configs.labels import Labels, given_labels
from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.log import warn_once
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.classification.model import (
    Classifier,
    check_shape,
    classifier_spec,
    has_classifiers_shape,
)
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.paddle_files import find_config, paddle_clues
from deployrt.vision.pipeline.spec import ModelSpec

_CONFIG_NAMES = ("inference_cls.yaml", "inference_cls.yml", "inference.yml", "inference.yaml")


def recognise(clues: Clues) -> Evidence | None:
    if not has_classifiers_shape(clues):
        return None
    has_its_input = clues.inputs[0].name == "x"
    if path := find_config(clues, _CONFIG_NAMES):
        with suppress(ModelError):
            read_inference_cls(path)
            rank = Rank.METADATA if has_its_input else Rank.NAMES
            return Evidence(rank, f"its {path.name} lists PaddleClas's steps")
    if has_its_input and (path or clues.format == "paddle"):  # Describing it says what is amiss.
        return Evidence(Rank.NAMES, "it takes an image named x, and gives a row of scores")
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    config_file: str | os.PathLike[str] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    """``config_file`` is among the clues already."""
    check_shape(clues)
    path = find_config(clues, _CONFIG_NAMES)
    if path is None:
        raise ModelError(
            f"{clues.name} is a classifier, but has no {_CONFIG_NAMES[0]} or inference.yml beside "
            "it to give its preprocessing. Copy the export's there, or pass config_file."
        )
    config = read_inference_cls(path)
    if config.postprocess == "NormalizeFeatures":
        raise ModelError(
            f"{clues.name} gives an image's features, not classes, as its {path.name} says. "
            "deployrt.Runtime runs it as a bare network."
        )
    if config.postprocess != "Topk":
        warn_once(
            f"{path} asks for {config.postprocess!r:.40}, which deployrt does not apply. Results "
            "list the classes by score: set topk and conf_threshold to choose among them."
        )
    names, origin = (config.labels, path) if labels is None else (given_labels(labels), "labels=")
    return classifier_spec("PaddleClasModel", clues, config.preprocessing, names, str(origin))


class PaddleClasModel(Classifier):
    """Any classifier exported by PaddleClas or PaddleX.

    Takes ``(folder, option)``, or FastDeploy's files. The model may also be an ONNX file or a
    TensorRT engine made from the export. ``labels`` is a list of names or a file of them.
    """

    def __init__(
        self,
        model_file: File,
        params_file: File | RuntimeOption | None = None,
        config_file: str | os.PathLike[str] | None = None,
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.AUTOREC,
        *,
        labels: Labels | None = None,
    ) -> None:
        keywords = {"config_file": config_file, "labels": labels}
        clues, option = paddle_clues(
            model_file, params_file, runtime_option, model_format, keywords
        )
        super().__init__(describe(clues, option, **clues.keywords), option)


# FastDeploy's other names for it.
EfficientNet = GhostNet = Inceptionv3 = MobileNetv1 = MobileNetv2 = MobileNetv3 = PaddleClasModel
PPHGNet = PPLCNet = PPLCNetv2 = ResNet50vd = ShuffleNetv2 = SqueezeNet = PaddleClasModel
SwinTransformer = PaddleClasModel
