"""Choosing a backend by proof."""

from deployrt.chain.order import CANDIDATES, Candidate
from deployrt.chain.walk import finish_building, start_backend

__all__ = ["CANDIDATES", "Candidate", "finish_building", "start_backend"]
