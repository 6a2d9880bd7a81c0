"""RT-DETR against its frameworks' own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestDetr(OnEveryBackend):
    entries = zoo.RTDETRS
