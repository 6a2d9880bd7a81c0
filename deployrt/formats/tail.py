"""How a graph ends, which tells apart outputs of one shape. ``onnx/tails.py`` reads it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

# What the first value of an output would be, if it began a box: x1, the centre's x, or whatever a
# convolution gave. Empty where the graph does not show it.
BoxForm = Literal["corners", "centres", "raw", ""]


@dataclass(frozen=True)
class Tail:
    """What leads to one output. The default stands for a graph that cannot be read."""

    steps: tuple[str, ...] = ()  # The operators' types, from the last layers with weights on.
    boxes: BoxForm = ""
    # For an output of three axes that ends in a Concat: the output's axis along which it joins,
    # the operator that made each part, and whether the last two axes were swapped afterwards.
    axis: int = 0
    parts: tuple[str, ...] = ()
    swapped: bool = False
    scores: int = 0  # If a Sigmoid makes the second of three parts: its size, where that is known.
    choices: int = 0  # How many values an ArgMax among the steps chooses from, if that is known.

    def has(self, *operators: str) -> bool:
        return any(operator in self.steps for operator in operators)


@dataclass(frozen=True)
class Tails:
    operators: tuple[str, ...] = ()  # Every type in the graph.
    by_output: dict[str, Tail] = field(default_factory=dict)

    def of(self, output: str) -> Tail:
        return self.by_output.get(output, Tail())
