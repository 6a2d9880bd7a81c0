"""Walking the chain until a backend proves that it works."""

from __future__ import annotations

import time

from deployrt.backends.base import LoadRequest, Session
from deployrt.chain.fastest import fastest_first
from deployrt.chain.order import CANDIDATES, Candidate, candidates_for
from deployrt.chain.proof import prove
from deployrt.errors import (
    BackendError,
    ModelError,
    NoBackendError,
    OptionError,
    UnsupportedModelError,
)
from deployrt.formats.engine import EngineSource
from deployrt.log import logger, warn_once
from deployrt.option import Backend, Device
from deployrt.report import Attempt, Report


def start_backend(request: LoadRequest) -> tuple[Session, Report]:
    """Bad files and options raise at once. Only a backend's own failure leads to the next."""
    name = request.store.source.name
    candidates = _order(request)
    attempts: list[Attempt] = []
    for candidate in candidates[:1] if request.option.strict else candidates:
        session, attempt = _attempt(candidate, request)
        if session is not None:
            if attempts:
                warn_once(
                    f"{name} runs on {candidate.name} in {attempt.precision.upper()}, "
                    f"not on {attempts[0].backend}:{_listed(attempts)}"
                )
            logger.info("%s runs on %s", name, attempt)
            return session, Report((*attempts, attempt))
        attempts.append(attempt)
    scope = (
        "The backend that the strict option allows cannot"
        if request.option.strict
        else "No backend can"
    )
    raise NoBackendError(f"{scope} run {name}:{_listed(attempts)}")


def _order(request: LoadRequest) -> list[Candidate]:
    option = request.option
    candidates = candidates_for(option)
    if option.backend == Backend.UNKOWN:
        if isinstance(request.store.source, EngineSource):
            return [CANDIDATES["tensorrt"]]
        if option.pick_fastest and option.device == Device.CPU:
            return fastest_first(candidates, request)
    return candidates


def _attempt(candidate: Candidate, request: LoadRequest) -> tuple[Session | None, Attempt]:
    start = time.perf_counter()
    try:
        session = candidate.load(request)
        try:
            prove(session, request)
        except BaseException:
            session.close()
            raise
    except (UnsupportedModelError, BackendError) as error:
        reason, cure = getattr(error, "reason", str(error)), getattr(error, "cure", "")
    except (ModelError, OptionError):
        raise
    except Exception as error:  # Vendors raise their own types.
        logger.debug("%s failed", candidate.name, exc_info=True)
        reason, cure = f"{type(error).__name__}: {str(error).strip()}", ""
    else:
        return session, Attempt(
            candidate.name,
            ok=True,
            precision=session.precision,
            version=session.version,
            detail=session.detail,
            seconds=time.perf_counter() - start,
        )
    return None, Attempt(candidate.name, False, reason, cure, seconds=time.perf_counter() - start)


def _listed(attempts: list[Attempt]) -> str:
    return "".join(f"\n  - {attempt}" for attempt in attempts)
