"""Choosing a backend by proof."""

from deployrt.chain.order import CANDIDATES, Candidate
from deployrt.chain.walk import start_backend

__all__ = ["CANDIDATES", "Candidate", "start_backend"]
