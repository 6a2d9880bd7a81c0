"""FastDeploy's other names for ``PaddleDetectionModel``. As there, each takes any export."""

from __future__ import annotations

from deployrt.vision.detection.paddledet import PaddleDetectionModel, PicoDet


class _Named(PaddleDetectionModel):
    _prefix = "PaddleDetection/"

    def model_name(self) -> str:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return self._prefix + ours.__name__.removeprefix("Paddle")


class FasterRCNN(_Named):
    """Faster R-CNN. It needs the ``paddle`` extra."""


class CascadeRCNN(_Named):
    """Cascade R-CNN. It needs the ``paddle`` extra."""


class PSSDet(_Named):
    """PSS-Det, a Faster R-CNN. It needs the ``paddle`` extra."""


class MaskRCNN(_Named):
    """Mask R-CNN, whose results have ``masks``. It needs the ``paddle`` extra."""


class SOLOv2(_Named):
    """SOLOv2, whose results have ``masks``. It needs the ``paddle`` extra."""

    _prefix = ""


class TTFNet(_Named):
    """TTFNet and PAFNet. They need the ``paddle`` extra."""


class PPYOLOER(_Named):
    """PP-YOLOE-R, whose results have ``rotated_boxes``."""

    _prefix = ""


class PPYOLOESOD(_Named):
    """PP-YOLOE for small objects."""


class SSD(_Named):
    """SSD and SSDLite."""


class FCOS(_Named):
    """FCOS."""


class GFL(_Named):
    """GFL and GFLv2."""


class TOOD(_Named):
    """TOOD. It needs the ``paddle`` extra."""


class RetinaNet(_Named):
    """RetinaNet. It needs the ``paddle`` extra."""


class RTMDet(_Named):
    """PaddleYOLO's RTMDet."""


class PaddleYOLOX(_Named):
    """PaddleDetection's YOLOX."""


class PaddleYOLOv5(_Named):
    """PaddleYOLO's YOLOv5."""


class PaddleYOLOv6(_Named):
    """PaddleYOLO's YOLOv6."""


class PaddleYOLOv7(_Named):
    """PaddleYOLO's YOLOv7."""


class PaddleYOLOv8(_Named):
    """PaddleYOLO's YOLOv8."""


class PPShiTuV2Detector(PicoDet):
    """The PicoDet that finds an image's main object for PP-ShiTu."""
