"""Walking the chain until a backend proves that it works."""

from __future__ import annotations

import time
from dataclasses import replace

from deployrt.backends.base import BuildPendingError, LoadRequest, Session
from deployrt.chain.fastest import fastest_first
from deployrt.chain.order import CANDIDATES, Candidate, candidates_for
from deployrt.chain.precision import check_precision, check_quantised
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
from deployrt.option import Backend, Device, RuntimeOption
from deployrt.report import Attempt, Report


def start_backend(request: LoadRequest) -> tuple[Session, Report]:
    """Bad files and options raise at once. Only a backend's own failure leads to the next."""
    option, name = request.option, request.store.source.name
    check_quantised(request)
    attempts: list[Attempt] = []
    for candidate in _allowed(_order(request), option):
        session, attempt = _attempt(candidate, request)
        if session is not None:
            _announce(name, attempts, attempt, option)
            return session, Report((*attempts, attempt))
        attempts.append(attempt)
    if building := next((one for one in attempts if one.building), None):
        logger.warning("No other backend can run %s, so it waits for its engine.", name)
        return start_backend(replace(request, option=CANDIDATES[building.backend].pin(option)))
    scope = (
        "The backend that the strict option allows cannot" if option.strict else "No backend can"
    )
    raise NoBackendError(f"{scope} run {name}:{_listed(attempts)}")


def finish_building(request: LoadRequest, backend: str) -> tuple[Session, Report]:
    """Start the backend whose attempt was left ``building``. The request needs a ``wanted``."""
    session, attempt = _attempt(CANDIDATES[backend], request)
    if session is None:
        raise BackendError(attempt.reason, attempt.cure)
    return session, Report((attempt,))


def _allowed(candidates: list[Candidate], option: RuntimeOption) -> list[Candidate]:
    if not option.strict:
        return candidates
    if option.trt_option.build_in_background and candidates[0].backend == Backend.TRT:
        raise OptionError(
            "A build in the background (--no-wait) needs another backend meanwhile, which the "
            "strict option forbids. Give one of them."
        )
    on_cpu = [one for one in candidates[1:] if one.device != candidates[0].device]
    return candidates[:1] + (on_cpu[:1] if option.gpu_optional else [])


def _announce(name: str, failed: list[Attempt], chosen: Attempt, option: RuntimeOption) -> None:
    start = f"{name} runs on {chosen.backend} in {chosen.precision.upper()}"
    if building := next((one for one in failed if one.building), None):
        logger.warning("%s until %s is ready:%s", start, building.backend, _listed(failed))
    elif failed:
        message = f"{start}, not on {failed[0].backend}:{_listed(failed)}"
        if _is_as_asked(failed, chosen, option):
            logger.debug(message)
        else:
            warn_once(message)
    logger.info("%s runs on %s", name, chosen)


def _is_as_asked(failed: list[Attempt], chosen: Attempt, option: RuntimeOption) -> bool:
    """An automatic device may end on the CPU, or on any GPU backend unless one was named."""
    *passed_over, last = (CANDIDATES[one.backend].device for one in (*failed, chosen))
    named_another = last == Device.GPU and option.backend != Backend.UNKOWN
    return option.gpu_optional and Device.CPU not in passed_over and not named_another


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
    start, building = time.perf_counter(), False
    try:
        session = candidate.load(request)
        try:
            check_precision(session, request, candidate)
            prove(session, request, candidate)
        except BaseException:
            session.close()
            raise
    except (UnsupportedModelError, BackendError) as error:
        reason, cure = getattr(error, "reason", str(error)), getattr(error, "cure", "")
        building = isinstance(error, BuildPendingError)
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
    seconds = time.perf_counter() - start
    return None, Attempt(candidate.name, False, reason, cure, seconds=seconds, building=building)


def _listed(attempts: list[Attempt]) -> str:
    return "".join(f"\n  - {attempt}" for attempt in attempts)
