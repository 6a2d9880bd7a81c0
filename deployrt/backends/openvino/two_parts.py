"""BF16 has eight significant bits, which would put a box's corners on a grid of 4 pixels. So the
decoding is compiled apart from the layers, and stays in FP32."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from deployrt.backends.base import Session
from deployrt.tensors import Shape, TensorSpec


def tensor_names(graph: bytes) -> list[list[str]]:
    """Those of its inputs, and of its outputs."""
    import onnx

    parsed = onnx.load_from_string(graph).graph
    return [[value.name for value in side] for side in (parsed.input, parsed.output)]


class TwoParts(Session):
    def __init__(self, body: Session, tail: Session, outputs: Sequence[str]) -> None:
        self._body, self._tail, self._outputs = body, tail, outputs
        self.version, self.precision = body.version, body.precision
        self.calls_at_once = body.calls_at_once
        self.detail = "decoding in FP32"

    def new_input(self, spec: TensorSpec, shape: Shape) -> np.ndarray:
        return self._body.new_input(spec, shape)

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        made = self._body.infer(feeds)
        made |= self._tail.infer({**feeds, **made})
        return {name: made[name] for name in self._outputs}

    def clone(self) -> Session:
        return TwoParts(self._body.clone(), self._tail.clone(), self._outputs)

    def close(self) -> None:
        self._body.close()
        self._tail.close()
