"""PP-TinyPose, and PaddleDetection's other top-down keypoint models, such as HRNet."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from deployrt.compat.inner.preprocessors import PaddlePreprocessor
from deployrt.configs.keypoint_cfg import read_keypoint_cfg, top_down_entries
from deployrt.configs.labels import Labels, given_labels
from deployrt.configs.textfiles import CONFIG_NAMES
from deployrt.errors import InputError, ModelError
from deployrt.formats.open import File
from deployrt.media.images import to_bgr
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.results.detection import DetectionResult
from deployrt.results.keypoints import KeyPointDetectionResult
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.keypointdetection.decoder import HeatmapDecoder, JointSettings
from deployrt.vision.keypointdetection.people import people_among, poses_of
from deployrt.vision.keypointdetection.scoring import PoseScorer
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.paddle_files import find_config, paddle_clues
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec


def recognise(clues: Clues) -> Evidence | None:
    if _heatmaps(clues) and (path := find_config(clues, CONFIG_NAMES)):
        with suppress(ModelError):
            top_down_entries(path)
            return Evidence(
                Rank.METADATA, f"its {path.name} lists a top-down keypoint model's steps"
            )
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    config_file: str | os.PathLike[str] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    """``config_file`` is among the clues already."""
    output, path = _heatmaps(clues), find_config(clues, CONFIG_NAMES)
    if output is None:
        raise ModelError(
            f"{clues.name} gives no heat maps [N, joints, H, W] of one image input: it takes "
            f"{listed(clues.inputs)}, and gives {listed(clues.outputs)}. "
            "Use deployrt.load, which picks the class."
        )
    if path is None:
        raise ModelError(
            f"{clues.name} has no infer_cfg.yml beside it to give its preprocessing. Copy the "
            "export's there, or pass config_file."
        )
    names = ("person",) if labels is None else given_labels(labels)  # The file says "keypoint".
    decoder, preprocessing = HeatmapDecoder((output,)), read_keypoint_cfg(path)
    spec = ModelSpec("PPTinyPose", clues.store, preprocessing, decoder, JointSettings(), names)
    Inputs(spec).ranges()  # It raises if the steps do not fit the input.
    return spec


def _heatmaps(clues: Clues) -> str | None:
    maps = [one for one in clues.outputs if len(one.shape) == 4 and one.dtype.startswith("float")]
    return maps[0].name if len(clues.inputs) == len(maps) == 1 else None


def joint_count(spec: ModelSpec) -> int:
    """0 if the graph does not say."""
    shapes = {one.name: one.shape for one in spec.store.info.outputs}
    return max(shapes[spec.decoder.outputs[0]][1], 0)


class PPTinyPose(NetworkModel[KeyPointDetectionResult]):
    """The joints of one person, who fills the image. ``use_dark`` places them between the cells of
    their heat maps, and where given it replaces the model's own setting for that call.

    Takes ``(folder, option)``, or FastDeploy's files.
    """

    task = "keypoints"
    spec: ModelSpec[HeatmapDecoder, JointSettings]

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

    def predict(
        self,
        image: Any = None,
        detection_result: DetectionResult | None = None,
        *,
        use_dark: bool | None = None,
        input_image: Any = None,
    ) -> KeyPointDetectionResult:
        """With a ``detection_result``, the joints of each person in that, whatever the score."""
        settings = self.settings_for(use_dark=use_dark)
        if detection_result is None:
            return self._predict(settings, image, None, input_image)
        if not isinstance(detection_result, DetectionResult):
            raise InputError(f"Expected one DetectionResult, not {type(detection_result).__name__}")
        pixels = to_bgr(input_image if image is None else image)
        estimate = partial(self._batch_predict, settings=settings)
        result = poses_of(pixels, people_among(detection_result), estimate, joint_count(self.spec))
        result.names = self.labels
        return result

    _task_predict = predict

    def batch_predict(
        self, images: Iterable[Any], *, use_dark: bool | None = None
    ) -> list[KeyPointDetectionResult]:
        """One result per image, in order, each as ``predict`` gives it."""
        return self._batch_predict(images, self.settings_for(use_dark=use_dark))

    def stream(
        self, frames: Iterable[Any], *, use_dark: bool | None = None
    ) -> Iterator[KeyPointDetectionResult]:
        """One result per frame, in order. A frame's buffer may be reused for the next."""
        return self._stream(frames, self.settings_for(use_dark=use_dark))

    @property
    def use_dark(self) -> bool:
        return self.spec.settings.use_dark

    @use_dark.setter
    def use_dark(self, value: bool) -> None:
        self.spec = replace(self.spec, settings=JointSettings(value))

    @property
    def preprocessor(self) -> PaddlePreprocessor:
        """FastDeploy's view of ``preprocessing``."""
        return PaddlePreprocessor.of(self)

    @property
    def postprocessor(self) -> Any:
        raise AttributeError("PPTinyPose has no postprocessor. Its one setting is use_dark.")

    def disable_normalize(self) -> None:
        """For a network that normalises its input itself."""
        self.preprocessor.disable_normalize()

    def disable_permute(self) -> None:
        """For a network that takes channels last."""
        self.preprocessor.disable_permute()

    def model_name(self) -> str:
        return "PaddleDetection/PPTinyPose"

    @classmethod
    def scorer(cls, spec: ModelSpec, annotations: str | os.PathLike[str]) -> PoseScorer:
        """COCO's keypoint mAP. Without a detector, it suits images of one person each."""
        return PoseScorer(annotations, spec.labels)
