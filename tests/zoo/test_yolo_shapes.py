"""YOLOs that give masks, keypoints or corners, against Ultralytics' own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestYolo(OnEveryBackend):
    entries = zoo.YOLO_SHAPES
