"""PaddleDetection's exports with loops, which only Paddle Inference runs."""

from support import zoo
from support.zoo_suite import OnPaddle


class TestWithLoops(OnPaddle):
    entries = zoo.PADDLE_LOOPS
