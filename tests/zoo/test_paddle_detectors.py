"""PaddleDetection's exports against Paddle's own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend


class TestWithoutLoops(OnEveryBackend):
    entries = zoo.PADDLE_DETECTORS
