"""What a converter is given, and the table of converters.

A converter raises ``ValueError`` with the reason for a case that it does not cover.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.tensors import TensorSpec


@dataclass(frozen=True)
class Call:
    """One use of an operator.

    Paddle lets tensors override many attributes. The methods that take ``slots`` look in those
    inputs first, then in an input with the attribute's name, and last at the attribute.
    """

    type: str
    inputs: dict[str, list[Tensor]]
    attributes: dict[str, Any]
    declared: list[TensorSpec]  # The results, as the program declares them.
    free_batch: bool  # The export pinned the batch, and the graph is to take any.

    def __getitem__(self, slot: str) -> Tensor:
        return self.inputs[slot][0]

    @property
    def dtype(self) -> np.dtype:
        """Of the first result."""
        return np.dtype(self.declared[0].dtype)

    def get(self, attribute: str, default: Any) -> Any:
        return self.attributes.get(attribute, default)

    def override(self, *slots: str) -> list[Tensor]:
        return next((self.inputs[slot] for slot in slots if slot in self.inputs), [])

    def sizes(self, graph: GraphBuilder, attribute: str, *slots: str) -> list[Size]:
        """A list of integers, of which some may be known only at run time."""
        if tensors := self.override(*slots, attribute):
            return [size for tensor in tensors for size in graph.sizes_in(tensor)]
        value = self.get(attribute, [])
        return [int(each) for each in (value if isinstance(value, list) else [value])]

    def ints(self, graph: GraphBuilder, attribute: str, *slots: str) -> list[int]:
        sizes = self.sizes(graph, attribute, *slots)
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) < len(sizes):
            raise ValueError(f"its {attribute} is computed at run time")
        return known

    def axis(self, graph: GraphBuilder, rank: int, *slots: str, default: int = 0) -> int:
        return positive_axis((self.ints(graph, "axis", *slots) or [default])[0], rank)

    def scalar(self, graph: GraphBuilder, dtype: np.dtype, attribute: str, *slots: str) -> Tensor:
        if not (tensors := self.override(*slots, attribute)):
            return graph.constant(np.array(self.attributes[attribute]).astype(dtype))
        tensor = graph.cast(tensors[0], dtype)
        if tensor.constant is not None:
            return graph.constant(tensor.constant.reshape(()))
        return graph.add("Squeeze", tensor, graph.vector([0])) if tensor.rank else tensor


Function = Callable[[GraphBuilder, Call], Tensor | list[Tensor]]
_Decorated = TypeVar("_Decorated", bound=Function)


class Converter(NamedTuple):
    function: Function
    outputs: tuple[str, ...]  # The slots that its results fill, in order.


CONVERTERS: dict[str, Converter] = {}


def converts(*types: str, outputs: str = "Out") -> Callable[[_Decorated], _Decorated]:
    def register(function: _Decorated) -> _Decorated:
        CONVERTERS.update(dict.fromkeys(types, Converter(function, tuple(outputs.split()))))
        return function

    return register


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank
