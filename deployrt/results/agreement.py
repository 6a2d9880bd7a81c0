"""Telling whether two backends found the same things."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from deployrt.results.base import Result

# Rounding may tip a close call of NMS or of a threshold, but not many.
_CLOSE_CALLS_SHARE = 0.1
_CLOSE_CALLS_ALWAYS_ALLOWED = 2


class Tolerance(NamedTuple):
    score: float
    pixels: float


# For an image of up to 640 pixels. A larger one magnifies the same error of the network.
TOLERANCES = {
    "fp32": Tolerance(0.002, 0.5),
    "fp16": Tolerance(0.03, 4.0),
    "bf16": Tolerance(0.08, 8.0),
    "int8": Tolerance(0.15, 12.0),  # A flipped rounding step spreads like the noise itself.
}


class Findings(NamedTuple):
    """One backend's answer for one image."""

    kept: Result
    candidates: Result  # With the "loose" settings.


@dataclass
class Agreement:
    """Differences from the reference, summed over images."""

    detections: int = 0  # The reference's findings.
    missing: int = 0
    extra: int = 0
    beyond_tolerance: int = 0
    close_calls: int = 0  # Kept by one side only, though both have it as a candidate.
    score_difference: float = 0.0
    box_difference: float = 0.0  # In pixels of the image.

    @property
    def holds(self) -> bool:
        allowed = max(_CLOSE_CALLS_ALWAYS_ALLOWED, _CLOSE_CALLS_SHARE * self.detections)
        return not (self.missing or self.extra or self.beyond_tolerance) and (
            self.close_calls <= allowed
        )

    def add(self, reference: Findings, other: Findings, tolerance: Tolerance) -> None:
        loose = other.candidates, reference.candidates
        self.merge(other.kept.compare(reference.kept, tolerance, loose))

    def merge(self, other: Agreement) -> None:
        for name, value in vars(other).items():
            own = getattr(self, name)
            setattr(self, name, max(own, value) if name.endswith("_difference") else own + value)
