"""YOLOs that give boxes, against their frameworks' own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestYolo(OnEveryBackend):
    entries = zoo.YOLO_BOXES
