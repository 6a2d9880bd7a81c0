"""Paddle inference models, read without Paddle."""

from deployrt.formats.paddle.files import find_program
from deployrt.formats.paddle.source import PaddleSource

__all__ = ["PaddleSource", "find_program"]
