"""Models that PaddleSeg and PaddleX export."""

from __future__ import annotations

import os
from contextlib import suppress

from deployrt.configs.deploy_yaml import read_deploy_section, read_deploy_yaml
from deployrt.configs.labels import Labels
from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.paddle_files import find_config, paddle_clues
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.segmentation.model import (
    Segmenter,
    check_shape,
    has_segmenters_shape,
    segmenter_spec,
)

_CONFIG_NAMES = ("deploy.yaml", "deploy.yml", "inference.yml", "inference.yaml")


def recognise(clues: Clues) -> Evidence | None:
    if not has_segmenters_shape(clues):
        return None
    has_its_input = clues.inputs[0].name == "x"
    if path := find_config(clues, _CONFIG_NAMES):
        with suppress(ModelError):
            read_deploy_section(path)
            rank = Rank.METADATA if has_its_input else Rank.SHAPE
            return Evidence(rank, f"its {path.name} lists PaddleSeg's transforms")
    if has_its_input and not _has_one_plane(clues):  # Describing it says what is amiss.
        return Evidence(Rank.SHAPE, "it takes an image named x, and gives a map")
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
            f"{clues.name} gives a map, but has no deploy.yaml or inference.yml beside it to give "
            "its preprocessing. Copy PaddleSeg's there, or pass config_file."
        )
    height, width = clues.inputs[0].shape[2:]
    is_fixed = min(height, width) > 0 and clues.inputs[0].shape[1] == 3
    config = read_deploy_yaml(path, (height, width) if is_fixed else None)
    if _has_one_plane(clues):
        raise ModelError(
            f"{clues.name} gives one value a pixel, as models for matting and anomalies do, and "
            "not classes. deployrt.Runtime runs it as a bare network."
        )
    has_softmax = config.has_softmax or _ends_in_softmax(clues)  # Older files lack output_op.
    return segmenter_spec(
        "PaddleSegModel", clues, config.preprocessing, labels, has_softmax=has_softmax
    )


def _ends_in_softmax(clues: Clues) -> bool:
    (output,) = clues.outputs
    if not output.dtype.startswith("float"):
        return False
    tail = clues.tails.of(output.name)
    return tail.has("Softmax") and not tail.has("MatMul", "Einsum")  # Those make it attention.


def _has_one_plane(clues: Clues) -> bool:
    return clues.outputs[0].dtype.startswith("float") and clues.outputs[0].shape[1] == 1


class PaddleSegModel(Segmenter):
    """Any semantic segmentation model exported by PaddleSeg or PaddleX.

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

    def model_name(self) -> str:
        return "PaddleSeg"
