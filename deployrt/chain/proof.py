"""The real inference that a backend must pass before it is trusted."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.chain.order import Candidate
from deployrt.chain.verdict import uphold, verdict_on
from deployrt.errors import BackendError
from deployrt.tensors import Shape, TensorSpec

# Tried in turn for a dimension of which nothing is known.
_GUESSED_SIZES = (256, 224, 3)


def prove(session: Session, request: LoadRequest, candidate: Candidate) -> dict[str, np.ndarray]:
    """Raises unless the session runs, and agrees with a reference. Returns the trial's inputs."""
    feeds = _trial(session, request)
    if request.option.compare_backends:
        uphold(verdict_on(session, request, candidate, feeds), session, request, candidate)
    return feeds


def _trial(session: Session, request: LoadRequest) -> dict[str, np.ndarray]:
    specs = request.store.info.inputs
    ranges = {**request.option.trt_option.shapes, **(session.ranges or request.shapes)}
    usual = {name: known.opt for name, known in ranges.items()}
    guessed = [one.name for one in specs if one.name not in usual and -1 in one.shape[1:]]
    for size in _GUESSED_SIZES:
        shapes = {one.name: usual.get(one.name) or _guess(one, size) for one in specs}
        if session.max_batch is not None:
            shapes = {name: _at_most(session.max_batch, shape) for name, shape in shapes.items()}
        feeds = {one.name: session.new_input(one, shapes[one.name]) for one in specs}
        for one in specs:
            feeds[one.name][...] = _sample(one, shapes)
        try:
            outputs = session.infer(feeds)
        except Exception as error:
            if not guessed:
                raise
            failure = error
        else:
            _check(outputs, request)
            return feeds
    raise BackendError(
        f"The trial inference failed with guessed shapes for {', '.join(guessed)}: {failure}",
        "Give a usual shape with option.trt_option.set_shape(name, min, opt, max).",
    ) from failure


def _guess(spec: TensorSpec, size: int) -> Shape:
    likely = (1, 3, size, size) if len(spec.shape) == 4 else (1, *[size] * len(spec.shape))
    return tuple(likely[axis] if known < 0 else known for axis, known in enumerate(spec.shape))


def _at_most(batch: int, shape: Shape) -> Shape:
    return (min(batch, shape[0]), *shape[1:]) if shape else shape


def _sample(spec: TensorSpec, shapes: Mapping[str, Shape]) -> np.ndarray | int:
    shape = shapes[spec.name]
    if spec.name == "im_shape":
        return max((max(other) for other in shapes.values() if len(other) == 4), default=1)
    if len(shape) > 2 and np.issubdtype(spec.dtype, np.floating):
        return np.linspace(0.1, 0.9, shape[-1])
    return 1


def _check(outputs: Mapping[str, np.ndarray], request: LoadRequest) -> None:
    for spec in request.store.info.outputs:
        if spec.name not in outputs:
            raise BackendError(f"The trial inference gave no output {spec.name!r}")
        output = outputs[spec.name]
        if output.size and output.dtype.kind == "f" and np.isnan(output).all():
            raise BackendError(
                f"The trial inference gave only NaN in {spec.name!r}",
                "If FP16 is on, turn it off; otherwise check the weights.",
            )
