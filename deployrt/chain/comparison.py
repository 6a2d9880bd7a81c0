"""Who judges a backend, and what their opinions add up to."""

from __future__ import annotations

import copy
from dataclasses import replace

from deployrt.backends.base import LoadRequest, Session
from deployrt.cache import Cache
from deployrt.chain.order import CANDIDATES, Candidate
from deployrt.chain.reference import Reference, Run, run
from deployrt.chain.samples import Arrays, make_samples
from deployrt.chain.verdict import Adjustable, Verdict
from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.log import logger
from deployrt.option import Backend, RuntimeOption

# Paddle is slow to start, so for the others it only settles disputes.
_JUDGES = ("onnxruntime", "openvino", "paddle")
_LEAST_TRUSTED = "openvino"


def compare(session: Session, request: LoadRequest, candidate: Candidate, trial: Arrays) -> Verdict:
    # Paddle chooses kernels for the first shapes that it sees, and keeps them.
    samples = make_samples(session, request, trial, other_size=candidate.backend == Backend.PDINFER)
    verdict = _ask_judges(session, request, candidate, samples)
    if verdict.problem and isinstance(session, Adjustable) and session.slow_down(verdict.problem):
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
        try:
            problem = _reference(judge, session, request, candidate).objection(runs, half)
        except Exception as error:  # Vendors raise their own types.
            if isinstance(error, ModelError) and not isinstance(error, UnsupportedModelError):
                raise
            logger.debug("%s cannot judge %s: %s", judge.name, candidate.name, error)
            continue
        if problem is None:
            return Verdict(judge.name)
        objections[judge.name] = problem
        if judge.backend == candidate.backend == Backend.PDINFER:
            break
    if not objections:
        return Verdict()
    name, problem = next(iter(objections.items()))
    return Verdict(name, problem, list(objections) == [_LEAST_TRUSTED] != [candidate.name])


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
    option, store = RuntimeOption(), copy.copy(request.store)
    option.cpu_thread_num = request.option.cpu_thread_num
    vars(store).update(vars(request.store))  # A copy goes by way of pickling, and loses these.
    if not judge.backend == candidate.backend == Backend.ORT or session.precision != "fp32":
        store.cache = Cache(None)  # Its graph is as large as the weights, and not needed again.
    plain = LoadRequest(store, option, session.ranges or request.shapes, plain=True)
    if judge.backend == candidate.backend and isinstance(session, Adjustable):
        return Reference(lambda _: session.unoptimised(), plain, reads_onnx=False)
    judge.probe()
    return Reference(judge.load, plain, reads_onnx=judge.backend != Backend.PDINFER)
