"""What every prediction route shares: limits, batching, metrics, and errors as HTTP statuses."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from deployrt.errors import BackendError, InputError, OptionError, StateError
from deployrt.log import logger
from deployrt.serving.batching import Answer, Batcher, Decoder, Thresholds
from deployrt.serving.intake import Intake
from deployrt.serving.limits import ServerLimits
from deployrt.serving.metrics import Metrics
from deployrt.serving.payloads import unprocessable

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

Predict = Callable[[bytes, Thresholds], Awaitable[Answer]]


class Service:
    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._intake = Intake(limits)
        self._decoder = Decoder(limits.max_decoded_pixels)
        self.metrics = Metrics(lambda: self._intake.admitted)

    def add(self, name: str, replicas: Sequence[Detector]) -> Predict:
        """A function that predicts one encoded image, batched with its other calls."""
        on_batch = self.metrics.batch_size.labels(name).observe
        batcher = Batcher(replicas, self._decoder, self._limits.max_batch, on_batch)
        return lambda data, thresholds: asyncio.wrap_future(batcher.submit(data, thresholds))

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
