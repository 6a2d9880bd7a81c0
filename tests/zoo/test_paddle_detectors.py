"""PaddleDetection's exports against Paddle's own results."""

from support import zoo
from support.zoo_suite import OnEveryBackend, OnPaddle


class TestWithoutLoops(OnEveryBackend):
    entries = zoo.PADDLE_DETECTORS


class TestWithLoops(OnPaddle):
    entries = zoo.PADDLE_LOOPS
