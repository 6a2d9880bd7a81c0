"""Classes, label maps and keypoints, against their frameworks' own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestPaddle(OnEveryBackend):
    entries = zoo.PADDLE_OTHERS


class TestTorch(OnEveryBackend):
    entries = zoo.TORCH_OTHERS
