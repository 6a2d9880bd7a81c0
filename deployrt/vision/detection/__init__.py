"""The model classes."""

from deployrt.compat.inner.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".paddledet": ["PPYOLO", "PPYOLOE", "PaddleDetectionModel", "PicoDet", "YOLOv3"],
        ".yolo": ["YOLOv5", "YOLOv8"],
        ".detr": ["DETR"],
        "...compat.inner.preprocessors": [
            "PaddleDetPreprocessor",
            "YOLOv5Preprocessor",
            "YOLOv8Preprocessor",
        ],
        "...compat.inner.postprocessors": [
            "NMSOption",
            "PaddleDetPostprocessor",
            "YOLOv5Postprocessor",
            "YOLOv8Postprocessor",
        ],
    },
)
__getattr__ = _explaining(__name__, __getattr__)
