"""Admitting requests and reading their bodies, within the server's limits."""

from __future__ import annotations

import asyncio
import io
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from deployrt.serving.limits import ServerLimits


class Intake:
    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._max_held = max(limits.max_held_bytes, limits.max_body_bytes)
        self._lock = threading.Lock()
        self._held = 0
        self.admitted = 0

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[bytes]:
        """Give the body, and hold a place in the queue for as long as the block runs."""
        declared = request.headers.get("content-length", "")
        if declared.isdecimal():
            self._check_size(float(declared))
        with self._lock:
            if self.admitted >= self._limits.max_queue:
                raise _busy(f"The queue is full, with {self.admitted} requests")
            self.admitted += 1
        body = io.BytesIO()
        try:
            await self._read_in_time(request, body)
            yield body.getvalue()
        finally:
            with self._lock:
                self.admitted -= 1
                self._held -= body.tell()

    async def _read_in_time(self, request: Request, body: io.BytesIO) -> None:
        # A stalled upload would keep its place, and hold up shutdown, for ever.
        seconds = self._limits.max_upload_seconds
        try:
            await asyncio.wait_for(self._read(request, body), seconds)
        except asyncio.TimeoutError:
            detail = f"The upload took more than {seconds:g} seconds"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        except ClientDisconnect:
            raise HTTPException(400, "The upload ended early") from None

    async def _read(self, request: Request, body: io.BytesIO) -> None:
        # A chunked upload declares no size, so bytes are counted as they come.
        async for chunk in request.stream():
            self._check_size(body.tell() + len(chunk))
            with self._lock:
                if self._held + len(chunk) > self._max_held:
                    raise _busy(f"The queue is full, with {self._held:,} bytes of uploads")
                self._held += len(chunk)
            body.write(chunk)

    def _check_size(self, size: float) -> None:
        if size > self._limits.max_body_bytes:
            detail = f"The body is above the limit of {self._limits.max_body_bytes:,} bytes"
            raise HTTPException(413, detail)


def _busy(reason: str) -> HTTPException:
    return HTTPException(429, f"{reason}. Try again shortly.", {"Retry-After": "1"})
