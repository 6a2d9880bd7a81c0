"""FastDeploy's classes for YOLOs that are read as YOLOv5 is, with one class for each box."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from deployrt.compat.inner.attributes import LetterboxAttributes
from deployrt.compat.inner.postprocessors import YOLOv5Postprocessor
from deployrt.compat.inner.preprocessors import YOLOv5Preprocessor
from deployrt.vision.detection.yolo import YOLOv5

YOLOv7Preprocessor = YOLOv5Preprocessor


class YOLOv7Postprocessor(YOLOv5Postprocessor):
    __slots__ = ()

    def __init__(self) -> None:
        super().__init__()
        self.multi_label = False


class YOLOv7(YOLOv5):
    """YOLOv7, exported with ``--grid``. Takes the arguments of ``YOLOv5``."""

    _name = "yolov7"

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.spec.store.info.nms is None:
            self.nms = replace(self.nms, multi_label=False)

    def model_name(self) -> str:
        return self._name


class YOLOv7End2EndORT(LetterboxAttributes, YOLOv7):
    """YOLOv7 with ONNX's NMS in its graph."""

    _name = "yolov7end2end_ort"


class YOLOv7End2EndTRT(LetterboxAttributes, YOLOv7):
    """YOLOv7 with TensorRT's NMS plugin. Ours replaces that, so any backend runs it."""

    _name = "yolov7end2end_trt"


class YOLOR(LetterboxAttributes, YOLOv7):
    _name = "YOLOR"


class ScaledYOLOv4(LetterboxAttributes, YOLOv7):
    _name = "ScaledYOLOv4"


class YOLOv6(LetterboxAttributes, YOLOv7):
    """Meituan's YOLOv6, whose one row a cell has an objectness."""

    _name = "YOLOv6"

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **{"layout": "yolov5", **keywords})
        vars(self)["max_wh"] = 4096.0
