"""Clear errors for the parts of FastDeploy that deployrt does not have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from deployrt.errors import UnsupportedModelError

_WE_HAVE = (
    "deployrt.load runs models of boxes, masks, keypoints, label maps, classes and text. "
    "deployrt.Runtime runs any ONNX or Paddle network on tensors."
)

# By package: names that fail when they are looked up.
_TASKS = {
    "deployrt": "encryption text",
    "deployrt.vision": """
        common facealign facedet faceid generation headpose matting perception sr tracking
        swap_background_matting vis_face_alignment vis_face_detection vis_headpose vis_matting
        vis_matting_alpha vis_mot vis_perception
    """,
    "deployrt.vision.classification": """
        PPShiTuV2Recognizer PPShiTuV2RecognizerPostprocessor PPShiTuV2RecognizerPreprocessor
    """,
    "deployrt.vision.ocr": """
        PPStructureV2Table PPStructureV2TableSystem StructureV2Layout StructureV2LayoutPostprocessor
        StructureV2LayoutPreprocessor StructureV2Table StructureV2TablePostprocessor
        StructureV2TablePreprocessor
    """,
}
# These fail only when they are made, since programs list more detectors than they use.
_DETECTORS = """
    FastestDet FastestDetPostprocessor FastestDetPreprocessor NanoDetPlus RKYOLOPostprocessor
    RKYOLOPreprocessor RKYOLOV5 RKYOLOV7 RKYOLOX YOLOv5Lite
"""


class _MissingTaskError(UnsupportedModelError, AttributeError):
    """Also an AttributeError, so that ``hasattr`` still answers."""


def explaining(package: str, get: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap a package's ``__getattr__`` so that FastDeploy's other names explain themselves."""

    def get_or_explain(name: str) -> Any:
        if name in _TASKS.get(package, "").split():
            raise _MissingTaskError(_refusal(name))
        if package == "deployrt.vision.detection" and name in _DETECTORS.split():
            return _refusing_class(name)
        return get(name)

    return get_or_explain


def _refusal(name: str) -> str:
    return f"FastDeploy's {name} is not supported. {_WE_HAVE}"


def _refusing_class(name: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedModelError(_refusal(name))

    return type(name, (), {"__init__": refuse})
