"""Holding a backend to the precision that was asked for."""

from __future__ import annotations

from deployrt.backends.base import IN_FLOATS, LoadRequest, Session
from deployrt.chain.order import Candidate
from deployrt.errors import BackendError, OptionError
from deployrt.formats.engine import EngineSource
from deployrt.log import warn_once

_WHERE = {
    "fp32": "A file in lower precision needs the model that it was made from",
    "fp16": "FP16 is for TensorRT and ONNX Runtime on a GPU",
    "bf16": "BF16 is for OpenVINO on a CPU with AMX or AVX-512 BF16",
    "int8": "INT8 is for TensorRT, and for OpenVINO and ONNX Runtime on the CPU",
}


def check_quantised(request: LoadRequest) -> None:
    source = request.store.source
    asked = request.option.precision == "int8" and not isinstance(source, EngineSource)
    if asked and not request.store.is_quantised:
        raise OptionError(
            f"{source.name} is not quantised, so it cannot run in INT8. Make a model that can: "
            "deployrt quantize MODEL --images FOLDER --output FILE.onnx"
        )


def check_precision(session: Session, request: LoadRequest, candidate: Candidate) -> None:
    """Another precision is a warning, or with the strict option an error."""
    asked, option = request.option.precision, request.option
    if asked is None and IN_FLOATS in session.detail:  # Right, but slower than the original.
        warn_once(
            f"{request.store.source.name} runs on {candidate.name} with its {session.detail}. "
            "Another backend may run it in INT8: deployrt inspect shows each."
        )
    if asked is None or asked == session.precision:
        return
    reason = f"in {session.precision.upper()}, not in {asked.upper()}"
    cure = f"It has {session.detail}." if IN_FLOATS in session.detail else f"{_WHERE[asked]}."
    if option.strict:
        raise BackendError(f"It would compute {reason}", cure)
    warn_once(f"{request.store.source.name} runs on {candidate.name} {reason}. {cure}")
