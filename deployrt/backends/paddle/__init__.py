"""Paddle Inference, on the CPU or a GPU.

It runs in a process of its own. In ours it would print from C++, could abort on a damaged model,
and would load its own copies of OpenVINO and TBB.
"""

from deployrt.backends.paddle.session import load, probe

__all__ = ["load", "probe"]
