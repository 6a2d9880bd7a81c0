"""What every prediction route shares: limits, batching, metrics, and errors as HTTP statuses."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from deployrt.cores import usable_cores
from deployrt.errors import BackendError, InputError, OptionError, StateError
from deployrt.log import logger
from deployrt.serving.batching import Batcher, PixelBudget
from deployrt.serving.intake import Intake
from deployrt.serving.keywords import Keywords
from deployrt.serving.limits import ServerLimits
from deployrt.serving.metrics import Metrics
from deployrt.serving.payloads import unprocessable
from deployrt.serving.replica import Answer
from deployrt.vision.model import Model

MAX_DECODER_THREADS = 4
WATCH_SECONDS = 0.5
CLIENT_LEFT = 499  # nginx's status for it. Only the metrics see it.

T = TypeVar("T")


@dataclass(frozen=True)
class Served:
    """A model as the routes see it."""

    name: str
    model: Model[Any]  # The first replica.
    keywords: Keywords
    batcher: Batcher

    async def predict(self, request: Request, data: bytes, given: Mapping[str, Any]) -> Answer:
        """Predict one encoded image, batched with those of other requests."""
        work = self.batcher.submit(data, self.keywords.check(given))
        return await while_connected(request, work, self.batcher.watch)


class Service:
    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._intake = Intake(limits)
        self._budget = PixelBudget(limits.max_decoded_pixels)
        threads = min(usable_cores(), MAX_DECODER_THREADS)
        self._decoders = ThreadPoolExecutor(threads, "deployrt-decode")
        self.metrics = Metrics(lambda: self._intake.admitted)

    def add(self, name: str, replicas: Sequence[Model[Any]]) -> Served:
        on_batch = self.metrics.batch_size.labels(name).observe
        batcher = Batcher(replicas, self._decoders, self._budget, self._limits, on_batch)
        return Served(name, replicas[0], Keywords(name, replicas[0]), batcher)

    @asynccontextmanager
    async def handle(self, name: str, request: Request) -> AsyncIterator[bytes]:
        """Give the request's body to a block that answers it with the model ``name``."""
        start, status = time.perf_counter(), 500
        try:
            with _as_http_errors(name):
                async with self._intake.admit(request) as body:
                    yield body
            status = 200
            self.metrics.seconds.labels(name).observe(time.perf_counter() - start)
        except AnyHTTPException as error:
            status = error.status_code
            raise
        finally:
            self.metrics.requests.labels(name, status).inc()


async def while_connected(
    request: Request, work: Future[T], watch: Callable[[], None] = lambda: None
) -> T:
    """Wait for ``work``, and cancel it if the client leaves. The body must have been read."""
    outcome, left = asyncio.wrap_future(work), asyncio.create_task(_leaving(request))
    either: list[asyncio.Future[Any]] = [outcome, left]
    try:
        while True:
            await asyncio.wait(either, timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if outcome.done():
                return outcome.result()
            if left.done():
                raise HTTPException(CLIENT_LEFT, "The client has left")
            watch()
    finally:
        left.cancel()
        outcome.cancel()
        work.cancel()


async def _leaving(request: Request) -> None:
    if (await request.receive())["type"] != "http.disconnect":
        await asyncio.Event().wait()  # A middleware that replays the body cannot tell us.


@contextmanager
def _as_http_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise unprocessable(error) from None
    except (InputError, OptionError) as error:
        raise HTTPException(400, str(error)) from None
    except (BackendError, StateError) as error:
        # The reason names the server's files, so it goes to the log only.
        logger.error("The model %s failed: %s", name, error)
        raise HTTPException(503, f"The model {name} cannot run. See the server's log.") from None
