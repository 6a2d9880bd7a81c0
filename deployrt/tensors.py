"""Descriptions of tensors, shared by every layer."""

from __future__ import annotations

from dataclasses import dataclass

from deployrt.errors import OptionError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class TensorSpec:
    """A named input or output. An unknown dimension is -1; ``dtype`` is a NumPy name."""

    name: str
    shape: Shape
    dtype: str = "float32"

    @property
    def is_static(self) -> bool:
        return all(size >= 0 for size in self.shape)


@dataclass(frozen=True)
class ShapeRange:
    """The smallest, usual and largest shape of an input."""

    min: Shape
    opt: Shape
    max: Shape

    def __post_init__(self) -> None:
        if not len(self.min) == len(self.opt) == len(self.max) or not all(
            0 < low <= usual <= high
            for low, usual, high in zip(self.min, self.opt, self.max, strict=True)
        ):
            raise OptionError(
                "A shape range needs three shapes of one rank with 0 < min <= opt <= max, but got "
                f"{list(self.min)}, {list(self.opt)}, {list(self.max)}"
            )

    @classmethod
    def fixed(cls, shape: Shape) -> ShapeRange:
        return cls(shape, shape, shape)

    @property
    def is_fixed(self) -> bool:
        return self.min == self.max

    @property
    def pattern(self) -> Shape:
        """The shape with -1 wherever the range allows more than one size."""
        return tuple(a if a == b else -1 for a, b in zip(self.min, self.max, strict=True))

    def holds(self, shape: Shape) -> bool:
        return len(shape) == len(self.min) and all(
            low <= size <= high for low, size, high in zip(self.min, shape, self.max, strict=True)
        )

    def __str__(self) -> str:
        return str(list(self.min)) if self.is_fixed else f"{list(self.min)} to {list(self.max)}"
