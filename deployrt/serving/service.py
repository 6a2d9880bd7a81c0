"""What every prediction route shares: limits, batching, metrics, and errors as HTTP statuses."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from deployrt.errors import BackendError, InputError, OptionError, StateError
from deployrt.log import logger
from deployrt.serving.intake import Intake
from deployrt.serving.limits import ServerLimits
from deployrt.serving.metrics import Metrics
from deployrt.serving.payloads import unprocessable
from deployrt.serving.served import Served, Shared
from deployrt.vision.budget import PixelBudget
from deployrt.vision.model import Model
from deployrt.vision.workers import Workers, decoding_threads

T = TypeVar("T")


class Service:
    def __init__(self, limits: ServerLimits) -> None:
        self._intake = Intake(limits)
        pools = (Workers(decoding_threads(), f"deployrt-{work}") for work in ("decode", "write"))
        self._shared = Shared(limits, PixelBudget(limits.max_decoded_pixels), *pools)
        self.metrics = Metrics(lambda: self._intake.admitted)

    def add(
        self, name: str, replicas: Sequence[Model[Any]], defaults: Mapping[str, Any] | None = None
    ) -> Served:
        on_batch = self.metrics.batch_size.labels(name).observe
        return Served(name, replicas, defaults or {}, self._shared, on_batch)

    async def handle(
        self, name: str, request: Request, respond: Callable[[Request, bytes], Awaitable[T]]
    ) -> T:
        """Give the request's body to ``respond``, which answers it with the model ``name``."""
        start, status, upload = time.perf_counter(), 500, None
        try:
            try:
                upload = self._intake.admit(request)
                answer = await respond(request, await self._intake.read(request, upload))
            except ValidationError as error:
                raise unprocessable(error) from None
            except (InputError, OptionError) as error:
                raise HTTPException(400, str(error)) from None
            except (BackendError, StateError) as error:
                # The reason names the server's files, so it goes to the log only.
                logger.error("The model %s failed: %s", name, error)
                detail = f"The model {name} cannot run. See the server's log."
                raise HTTPException(503, detail) from None
            status = 200
            return answer
        except AnyHTTPException as error:
            status = error.status_code
            raise
        finally:
            if upload:
                self._intake.release(upload)
            self.metrics.count(name, status, time.perf_counter() - start)
