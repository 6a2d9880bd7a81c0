"""D-FINE and RF-DETR against their frameworks' own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestDetr(OnEveryBackend):
    entries = zoo.OTHER_DETRS
