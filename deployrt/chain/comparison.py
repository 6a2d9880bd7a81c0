"""Who judges a backend, and what their opinions add up to."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from deployrt.backends.base import LoadRequest, Session
from deployrt.cache import Cache
from deployrt.chain.arbiter import OpenCvSession
from deployrt.chain.order import CANDIDATES, Candidate
from deployrt.chain.reference import Reference, Run, run
from deployrt.chain.samples import Arrays, make_samples
from deployrt.chain.verdict import Adjustable, Verdict
from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.log import logger
from deployrt.option import Backend, RuntimeOption

# Paddle is slow to start, so for the others it only settles disputes. So does OpenCV.
_JUDGES = ("onnxruntime", "openvino", "paddle")
_ARBITER = "opencv"
_LEAST_TRUSTED = "openvino"


def compare(session: Session, request: LoadRequest, candidate: Candidate, trial: Arrays) -> Verdict:
    # Paddle chooses kernels for the first shapes that it sees, and keeps them.
    samples = make_samples(session, request, trial, other_size=candidate.backend == Backend.PDINFER)
    verdict = _ask_judges(session, request, candidate, samples)
    if verdict.problem and isinstance(session, Adjustable) and session.slow_down():
        session.infer(trial)
        return replace(_ask_judges(session, request, candidate, samples), slowed=verdict.problem)
    return verdict


def _ask_judges(
    session: Session, request: LoadRequest, candidate: Candidate, samples: list[Arrays]
) -> Verdict:
    """One judge that agrees is enough. But a backend cannot clear itself of another's objection."""
    runs = _runs(session, samples)
    half = session.precision != "fp32" or request.store.info.is_fp16
    judges = [CANDIDATES[name] for name in _JUDGES]
    if candidate.backend == Backend.PDINFER:  # It alone runs the model unconverted.
        judges.sort(key=lambda judge: judge.backend != Backend.PDINFER)
    objections: dict[str, str] = {}
    for judge in judges:
        if objections and judge.backend == candidate.backend:
            continue
        problem = _opinion(
            judge.name, partial(_reference, judge, session, request, candidate), runs, half
        )
        if problem == "":
            return Verdict(judge.name)
        if problem:
            objections[judge.name] = problem
            if judge.backend == candidate.backend == Backend.PDINFER:
                return Verdict(judge.name, problem)
    if not objections:
        return Verdict()
    arbiter = partial(Reference, OpenCvSession, _plain(session, request), reads_onnx=False)
    if (third := _opinion(_ARBITER, arbiter, runs, half)) == "":
        return Verdict(_ARBITER)
    name, problem = next(iter(objections.items()))
    is_alone = list(objections) == [_LEAST_TRUSTED] and not third
    return Verdict(name, problem, unsure=is_alone and candidate.name != name)


def _opinion(name: str, make: Callable[[], Reference], runs: list[Run], half: bool) -> str | None:
    """An objection, an empty one if it agrees, or None if it cannot run the model."""
    try:
        return make().objection(runs, half) or ""
    except Exception as error:  # Vendors raise their own types.
        if isinstance(error, ModelError) and not isinstance(error, UnsupportedModelError):
            raise
        logger.debug("%s cannot judge: %r", name, error)
        return None


def _runs(session: Session, samples: list[Arrays]) -> list[Run]:
    """A second shape that it refuses is left out, as an error misleads nobody."""
    runs: list[Run] = []
    for feeds in samples:
        try:
            runs.append((feeds, run(session, feeds)))
        except Exception as error:  # Vendors raise their own types.
            return runs or [(feeds, error)]
    return runs


def _reference(
    judge: Candidate, session: Session, request: LoadRequest, candidate: Candidate
) -> Reference:
    plain = _plain(session, request)
    if judge.backend == candidate.backend == Backend.ORT and session.precision == "fp32":
        plain = replace(plain, store=request.store)  # Both read the same graph.
    if judge.backend == candidate.backend and isinstance(session, Adjustable):
        return Reference(lambda _: session.unoptimised(), plain, reads_onnx=False)
    judge.probe()
    return Reference(judge.load, plain, reads_onnx=judge.backend != Backend.PDINFER)


def _plain(session: Session, request: LoadRequest) -> LoadRequest:
    option, store = RuntimeOption(), copy.copy(request.store)
    option.cpu_thread_num = request.option.cpu_thread_num
    # A copy forgets what was read. Its graph is as large as the weights, and not needed again.
    vars(store).update(vars(request.store), cache=Cache(None))
    return LoadRequest(store, option, session.ranges or request.shapes, plain=True)
