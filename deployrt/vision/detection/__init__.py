"""The model classes."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".paddledet": ["PPYOLO", "PPYOLOE", "PaddleDetectionModel", "PicoDet", "YOLOv3"],
        ".yolo": ["YOLOv5", "YOLOv8"],
        ".detr": ["DETR"],
    },
)
