"""FastDeploy's processors for the YOLOs whose boxes carry more."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deployrt.compat.inner.postprocessors import YOLOv5Postprocessor, _placement
from deployrt.compat.inner.preprocessors import YOLOv5Preprocessor
from deployrt.errors import InputError
from deployrt.ops.image.steps import Letterbox
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.instances import MaskDecoder
from deployrt.vision.pipeline.picture import Picture

Record = Mapping[str, Sequence[float]]

YOLOv5SegPreprocessor = YOLOv5Preprocessor


class YOLOv5SegPostprocessor(YOLOv5Postprocessor):
    """A model's own reads that model's outputs, whatever its task."""

    __slots__ = ()

    def run(
        self, runtime_results: Sequence[Any], ims_info: Sequence[Record]
    ) -> list[DetectionResult]:
        outputs = [np.asarray(one, np.float32) for one in runtime_results if np.ndim(one) != 5]
        outputs.sort(key=np.ndim)
        shapes = [list(output.shape) for output in outputs]
        if spec := getattr(self._owner, "spec", None):
            decoder = spec.decoder
        elif [*map(len, shapes)] == [3, 4] and shapes[0][2] > 5 + shapes[1][1] > 5:
            names = "output0", "output1"
            decoder = MaskDecoder("yolov5", names, "network", True, (), shapes[1][1], 255)
        else:
            decoder = None
        if decoder is None or [shape[0] for shape in shapes] != [len(ims_info)] * len(
            decoder.outputs
        ):
            raise InputError(f"Outputs of {shapes} are not this model's for {len(ims_info)} images")
        results = []
        for index, record in enumerate(ims_info):
            results.append(decoder.decode(outputs, index, _picture(record), self._owner.nms))
            results[-1].names = self._owner.labels
        return results


def _picture(record: Record) -> Picture:
    size, scale, offset = _placement(record)
    (height, width), (rows, columns) = map(int, size), map(int, record["output_shape"])
    geometry = Letterbox((rows, columns)).fit(height, width)
    placed: dict[str, Any] = {"offset": tuple(map(int, offset)), "scale_factor": tuple(scale)}
    resized = round(height * scale[0]), round(width * scale[1])
    return Picture(None, (height, width), geometry._replace(resized=resized, **placed))
