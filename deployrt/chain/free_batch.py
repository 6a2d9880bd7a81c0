"""Batches for an ONNX file that fixes its batch at one, as Ultralytics' default export does."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from deployrt.backends.base import LoadRequest
from deployrt.chain.order import candidates_for
from deployrt.errors import BackendError
from deployrt.formats.onnx.source import BatchedOnnxSource, OnnxSource
from deployrt.formats.store import ModelStore
from deployrt.log import logger
from deployrt.option import RuntimeOption
from deployrt.tensors import ShapeRange

_TOLERANCE = 1e-3  # Both relative and absolute.


@dataclass(frozen=True)
class _Finding:
    obstacle: str = ""


def with_free_batch(request: LoadRequest) -> LoadRequest:
    """The request for the freed network, if batches are asked for and it gives the same values."""
    store, option = request.store, request.option
    if (option.trt_option.requested_batch_size or 1) == 1 or option.trt_option.shapes:
        return request
    if type(store.source) is not OnnxSource or request.sample is None:
        return request
    if any(one.shape[:1] != (1,) for one in store.info.inputs):
        return request
    if not any(one.builds_per_batch for one in candidates_for(option)):
        return request
    freed = replace(request, store=ModelStore(BatchedOnnxSource(store.source), option))
    try:
        obstacle = store.remember("free batch", _Finding, lambda: _check(request, freed)).obstacle
    except BackendError as error:  # That may pass, so it is not remembered.
        obstacle = f"batches could not be checked: {error}"
    if obstacle:
        logger.info("%s takes one image at a time: %s", store.source.name, obstacle)
    return request if obstacle else freed


def _check(lone: LoadRequest, freed: LoadRequest) -> _Finding:
    if freed.store.info.inputs[0].shape[0] == 1:
        return _Finding("its file says so, and not every operator is known to keep images apart")
    assert lone.sample is not None
    first = lone.sample()
    second = {name: a[:, ::-1, ::-1].copy() if a.ndim == 4 else a * 2 for name, a in first.items()}
    both = {name: np.concatenate([first[name], second[name]]) for name in first}
    apart, (together,) = _run(lone, [first, second]), _run(freed, [both])
    for name, got in together.items():
        wanted = np.concatenate([outputs[name] for outputs in apart])
        if got.shape != wanted.shape or not np.allclose(got, wanted, _TOLERANCE, _TOLERANCE):
            return _Finding(f"in a batch its output {name!r} changes")
    return _Finding()


def _run(request: LoadRequest, runs: list[Mapping[str, np.ndarray]]) -> list[dict[str, np.ndarray]]:
    """On the first CPU backend that can."""
    shapes = {name: ShapeRange.fixed(array.shape) for name, array in runs[0].items()}
    reasons = []
    for candidate in candidates_for(RuntimeOption()):
        option = candidate.pin(RuntimeOption())
        try:
            with closing(candidate.load(LoadRequest(request.store, option, shapes))) as session:
                return [{n: a.copy() for n, a in session.infer(feeds).items()} for feeds in runs]
        except Exception as error:  # Vendors raise their own types.
            reasons.append(f"{candidate.name}: {error}")
    raise BackendError("; ".join(reasons))
