"""Bare weights, checked as an architecture asks for them."""

from __future__ import annotations

import math

import numpy as np

from deployrt.errors import ModelError

MAX_MAGNITUDE = 1e15  # Far above any trained weight; a product of two still fits a float32.

_ADVICE = (
    "If the architecture was changed, export the model to ONNX instead: deployrt.load takes a "
    "YOLO's, and deployrt.Runtime any."
)


class Weights:
    def __init__(self, tensors: dict[str, np.ndarray], name: str, architecture: str) -> None:
        self.name = name
        self._architecture = architecture
        self._tensors = tensors
        self._unused = dict.fromkeys(k for k in tensors if not k.endswith(".num_batches_tracked"))

    def __contains__(self, key: str) -> bool:
        return key in self._tensors

    def has_part(self, part: str) -> bool:
        return any(part in key for key in self._tensors)

    def take(self, key: str, *shape: int) -> np.ndarray:
        """The tensor in the given shape, or flat if none is given."""
        if key not in self._tensors:
            raise ModelError(
                f"{self.name} lacks the tensor {key}, which {self._architecture} needs. {_ADVICE}"
            )
        values = self._tensors[key]
        if shape and values.size != math.prod(shape):
            raise ModelError(
                f"{self.name}: {key} holds {values.size} values, but the layers around it need "
                f"{math.prod(shape)} ({' x '.join(map(str, shape))})"
            )
        if shape and values.ndim > 1 and values.shape != shape:
            raise ModelError(f"{self.name}: {key} has the shape {values.shape}, not {shape}")
        if not values.size or not (np.abs(values) <= MAX_MAGNITUDE).all():
            raise ModelError(
                f"{self.name}: {key} is empty, or holds NaN or a value beyond {MAX_MAGNITUDE:g}"
            )
        self.ignore(key)
        return values.reshape(shape or -1)

    def batch_norm(self, name: str, channels: int, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
        """A batch norm as a factor for the weights of the convolution before it, and a bias."""
        scale, shift, mean, variance = (
            self.take(f"{name}.{part}", channels).astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        if variance.min() < 0:
            raise ModelError(f"{self.name} is damaged: {name}.running_var is negative")
        factor = scale / np.sqrt(variance + epsilon)
        return factor.reshape(-1, 1, 1, 1), shift - mean * factor

    def ignore(self, key: str) -> None:
        self._unused.pop(key, None)

    def check_all_used(self) -> None:
        if self._unused:
            raise ModelError(
                f"{self.name} holds {len(self._unused)} tensors that {self._architecture} has no "
                f"place for, starting with {next(iter(self._unused))[:100]}. {_ADVICE}"
            )
