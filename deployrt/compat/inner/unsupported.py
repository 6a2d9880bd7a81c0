"""Clear errors for the parts of FastDeploy that deployrt does not have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from deployrt.errors import UnsupportedModelError

_WE_HAVE = (
    "deployrt detects boxes with PPYOLOE, PPYOLO, YOLOv3, PicoDet, YOLOv5, YOLOv8 and DETR, "
    "and classifies with PaddleClasModel and YOLOv8Cls. "
    "deployrt.Runtime runs any ONNX or Paddle network on tensors."
)
_TRY_GENERIC = (
    "vision.detection.PaddleDetectionModel takes the same arguments, and runs other "
    "PaddleDetection exports whose results are upright boxes."
)

# By package: names that fail when they are looked up.
_TASKS = {
    "deployrt": "encryption pipeline text",
    "deployrt.vision": """
        facealign facedet faceid generation headpose keypointdetection matting ocr
        perception segmentation sr tracking swap_background swap_background_matting
        swap_background_segmentation vis_face_alignment vis_face_detection vis_headpose
        vis_keypoint_detection vis_matting vis_matting_alpha vis_mot vis_perception vis_ppocr
        vis_segmentation
    """,
    "deployrt.vision.classification": """
        PPShiTuV2Detector PPShiTuV2Recognizer PPShiTuV2RecognizerPostprocessor
        PPShiTuV2RecognizerPreprocessor ResNet YOLOv5Cls YOLOv5ClsPostprocessor
        YOLOv5ClsPreprocessor
    """,
}
# Classes fail only when they are made, since programs list more of them than they use.
_CLASSES = {
    _TRY_GENERIC: """
        CascadeRCNN FCOS FasterRCNN GFL PPYOLOESOD PSSDet PaddleYOLOX PaddleYOLOv5 PaddleYOLOv6
        PaddleYOLOv7 PaddleYOLOv8 RTMDet RetinaNet SSD TOOD TTFNet
    """,
    _WE_HAVE: """
        FastestDet FastestDetPostprocessor FastestDetPreprocessor MaskRCNN NMSRotatedOption
        NanoDetPlus PPYOLOER RKYOLOPostprocessor RKYOLOPreprocessor RKYOLOV5 RKYOLOV7 RKYOLOX SOLOv2
        ScaledYOLOv4 YOLOR YOLOX YOLOv5Lite YOLOv5Seg YOLOv5SegPostprocessor YOLOv5SegPreprocessor
        YOLOv6 YOLOv7 YOLOv7End2EndORT YOLOv7End2EndTRT YOLOv7Postprocessor YOLOv7Preprocessor
    """,
}


class _MissingTaskError(UnsupportedModelError, AttributeError):
    """Also an AttributeError, so that ``hasattr`` still answers."""


def explaining(package: str, get: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap a package's ``__getattr__`` so that FastDeploy's other names explain themselves."""

    def get_or_explain(name: str) -> Any:
        if name in _TASKS.get(package, "").split():
            raise _MissingTaskError(f"FastDeploy's {name} is not supported. {_WE_HAVE}")
        if package == "deployrt.vision.detection":
            for advice, names in _CLASSES.items():
                if name in names.split():
                    return _refusing_class(name, advice)
        return get(name)

    return get_or_explain


def _refusing_class(name: str, advice: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedModelError(f"FastDeploy's {name} is not supported. {advice}")

    return type(name, (), {"__init__": refuse})
