"""Runs the detector of the bundle that this folder lies in."""

from .command import main
from .detector import Detector
from .errors import BundleError
from .result import DetectionResult, vis_detection

__all__ = ["BundleError", "DetectionResult", "Detector", "main", "vis_detection"]
