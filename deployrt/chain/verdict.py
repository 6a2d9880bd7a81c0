"""The remembered outcome of comparing a backend with a reference."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from deployrt import __version__
from deployrt.backends.base import DeviceSession, LoadRequest, Session
from deployrt.backends.installed import is_installed
from deployrt.cache import make_key
from deployrt.chain.order import Candidate
from deployrt.chain.processor import processor
from deployrt.errors import BackendError
from deployrt.formats.engine import EngineSource
from deployrt.formats.store import _converter_digest
from deployrt.log import logger, warn_once
from deployrt.option import Device

FORMAT_VERSION = 1  # Raise it when the fields or the rules of the comparison change.
_OPTIONAL_JUDGES = ("onnxruntime", "paddle")


@dataclass(frozen=True)
class Verdict:
    judge: str = ""  # Empty if no reference could run the model.
    problem: str = ""
    unsure: bool = False  # The judge may as well be the wrong one.
    slowed: str = ""  # The problem that ``Adjustable.slow_down`` was called for.


@runtime_checkable
class Adjustable(Protocol):
    """A session that is its own best reference, and has a slower way to run."""

    def unoptimised(self) -> Session:
        """A twin on plain kernels. Close it before this session."""

    def slow_down(self) -> bool:
        """Give up the faster kernels, and say so in ``detail``. False if they are not in use."""


def verdict_on(
    session: Session, request: LoadRequest, candidate: Candidate, trial: dict[str, np.ndarray]
) -> Verdict:
    store = request.store
    if isinstance(store.source, EngineSource):  # Nothing else can run it.
        return Verdict()

    def build() -> bytes:
        from deployrt.chain.comparison import compare

        return json.dumps(asdict(compare(session, request, candidate, trial))).encode()

    facts = {
        "format": str(FORMAT_VERSION),
        "code": f"{__version__} {_converter_digest()}",
        "judges": " ".join(filter(is_installed, _OPTIONAL_JUDGES)),
    }
    key, label = _key(session, request, candidate), f"{store.source.name} on {candidate.name}"
    return Verdict(**json.loads(store.cache.get_or_build("verdict", key, build, label, facts)))


def uphold(verdict: Verdict, session: Session, request: LoadRequest, candidate: Candidate) -> None:
    """Raises ``BackendError`` for a backend that was found wrong."""
    name = request.store.source.name
    if verdict.slowed and not verdict.problem and isinstance(session, Adjustable):
        session.slow_down()
        warn_once(f"{name} runs slower on {candidate.name}, {session.detail}: {verdict.slowed}")
    if not verdict.problem:
        logger.debug("%s on %s was compared with %s", name, candidate.name, verdict.judge or "none")
        return
    reason = f"Compared with unoptimised {verdict.judge}, {verdict.problem}"
    if not verdict.unsure:
        raise BackendError(
            f"It loads, but does not give the model's values. {reason}",
            "Use another backend, or set option.compare_backends = False to run it regardless.",
        )
    warn_once(
        f"{name} may give wrong values on {candidate.name}. {reason}. "
        "With onnxruntime installed, deployrt can tell which of the two is right."
    )


def _key(session: Session, request: LoadRequest, candidate: Candidate) -> str:
    option = request.option
    machine: object = processor()
    if isinstance(session, DeviceSession):
        machine = session.driver.gpu.name, session.driver.gpu.capability
    elif candidate.device == Device.GPU:
        machine = machine, option.device_id
    # A job chooses the streams by its length, and they only share out the threads.
    openvino = replace(option.openvino_option, num_streams=1)
    settings = openvino, option.ort_option, option.paddle_infer_option
    shapes = {name: asdict(known) for name, known in (session.ranges or request.shapes).items()}
    backend = candidate.name, session.version, session.precision, repr(settings)
    return make_key(request.store.key, backend, machine, shapes, request.sample is not None)
