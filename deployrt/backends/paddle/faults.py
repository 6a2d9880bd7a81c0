"""Settings that keep a program away from the known faults of Paddle Inference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deployrt.formats.paddle.program import Operator, Program

_SCALE_INTO_WEIGHT = ("matmul_v2_scale_fuse_pass", "matmul_scale_fuse_pass")


def safe_settings(program: Program, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A program that meets none of them keeps every optimisation."""
    safe = {**settings, "onednn_operators": []}
    if _shares_a_matrix(program):  # These passes scale it in place, once for each reader.
        safe["deleted_passes"] = [*settings["deleted_passes"], *_SCALE_INTO_WEIGHT]
    if any(_pools_uneven_bins(operator, program) for operator in program.operators):
        # The first size decides whether oneDNN gets the pooling, and its windows are all equal.
        safe["onednn_operators"] = sorted({one.type for one in program.operators} - {"pool2d"})
    if program.has_control_flow:  # Its planning of memory fails on SOLOv2's branches.
        safe["enable_memory_optimize"] = False
    if _computes_a_filter(program):  # oneDNN keeps the filter that it first saw at each size.
        safe["onednn"] = False
    return safe


def _shares_a_matrix(program: Program) -> bool:
    readers = Counter(name for operator in program.operators for name in operator.reads())
    products = (one for one in program.operators if one.type in ("matmul", "matmul_v2"))
    factors = {name for product in products for name in product.inputs.get("Y", ())}
    return any(readers[name] > 1 for name in factors.intersection(program.weights))


def _pools_uneven_bins(operator: Operator, program: Program) -> bool:
    if operator.type != "pool2d" or not operator.attributes.get("adaptive"):
        return False
    source = program.tensors.get(next(operator.reads(), ""))
    is_free = source is None or -1 in source.shape[1:]
    return is_free and set(operator.attributes.get("ksize", ())) != {1}


def _computes_a_filter(program: Program) -> bool:
    varying = set(program.inputs)
    for operator in program.operators:
        if "conv" in operator.type and varying.intersection(operator.inputs.get("Filter", ())):
            return True
        if varying.intersection(operator.reads()):
            varying.update(operator.writes())
    return False
