"""Admitting requests and reading their bodies, within the server's limits.

A request takes its place in the queue only once its body is whole, and an upload holds only the
bytes that it has sent. So a client that stalls cannot keep the others out.
"""

from __future__ import annotations

import asyncio
import io
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from deployrt.serving.limits import ServerLimits

# An upload has stalled if it sends less than this in this time.
PROGRESS_BYTES = 4096
STALL_SECONDS = 1.0
_RETRY_SECONDS = 0.05


@dataclass(eq=False)
class _Upload:
    reader: asyncio.Task[bytes] = field(init=False)
    size: int = 0
    progressed: float = field(default_factory=time.monotonic)


class Intake:
    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._max_held = max(limits.max_held_bytes, limits.max_body_bytes)
        self._lock = threading.Lock()
        self._uploading: list[_Upload] = []  # Oldest first.
        self._queued: set[_Upload] = set()
        self._uploading_bytes = self._queued_bytes = 0

    @property
    def admitted(self) -> int:
        return len(self._uploading) + len(self._queued)

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[bytes]:
        """Give the body, and hold a place in the queue for as long as the block runs."""
        length = request.headers.get("content-length", "")
        declared = float(length) if length.isdecimal() else 0
        upload = _Upload()
        with self._lock:
            self._check_bytes(declared)
            self._check_places()
            if len(self._uploading) >= self._limits.max_queue and (
                stalled := _longest_stalled(self._uploading)
            ):
                self._drop(stalled)  # Each holds a connection, and those run out too.
            upload.reader = asyncio.create_task(self._read(request, upload))
            self._uploading.append(upload)
        try:
            body = await self._body_in_time(upload)
            if declared and not body and "upgrade" in request.headers:
                detail = "This server loses the body of a request with an Upgrade header"
                raise HTTPException(400, f"{detail}. Set the client to HTTP/1.1.")
            yield body
        finally:
            upload.reader.cancel()
            with self._lock:
                self._release(upload)

    async def _body_in_time(self, upload: _Upload) -> bytes:
        seconds = self._limits.max_upload_seconds
        await asyncio.wait([upload.reader], timeout=seconds)
        if not upload.reader.done():
            detail = f"The upload took more than {seconds:g} seconds"
            raise HTTPException(408, detail, {"Connection": "close"})
        if upload.reader.cancelled():
            raise _gave_way()
        return upload.reader.result()

    async def _read(self, request: Request, upload: _Upload) -> bytes:
        body = io.BytesIO()
        try:
            # A chunked upload declares no size, so bytes are counted as they come.
            async for chunk in request.stream():
                since = time.monotonic()
                while not self._take(upload, len(chunk), time.monotonic() - since):
                    await asyncio.sleep(_RETRY_SECONDS)
                body.write(chunk)
        except ClientDisconnect:
            raise HTTPException(400, "The upload ended early") from None
        with self._lock:
            if upload not in self._uploading:
                raise _gave_way()
            self._check_places()
            self._release(upload)
            self._queued.add(upload)
            self._queued_bytes += upload.size
        return body.getvalue()

    def _take(self, upload: _Upload, size: int, waited: float) -> bool:
        """Find room for more bytes, at the cost of stalled uploads and then of younger ones.

        One gives way at a time, so that the rest can finish. False means that the room is held
        by older uploads, which may yet prove stalled.
        """
        with self._lock:
            if upload not in self._uploading:
                raise _gave_way()
            self._check_bytes(upload.size + size)
            while self._queued_bytes + self._uploading_bytes + size > self._max_held:
                holders = [one for one in self._uploading if one.size or one is upload]
                others = [one for one in holders if one is not upload]
                loser = _longest_stalled(others) or holders[-1]
                if loser is upload:
                    if waited > STALL_SECONDS:
                        raise _gave_way()
                    return False
                self._drop(loser)
            if (upload.size + size) // PROGRESS_BYTES > upload.size // PROGRESS_BYTES:
                upload.progressed = time.monotonic()
            upload.size += size
            self._uploading_bytes += size
        return True

    def _drop(self, upload: _Upload) -> None:
        self._release(upload)
        upload.reader.get_loop().call_soon_threadsafe(upload.reader.cancel)

    def _release(self, upload: _Upload) -> None:
        if upload in self._queued:
            self._queued.remove(upload)
            self._queued_bytes -= upload.size
        elif upload in self._uploading:
            self._uploading.remove(upload)
            self._uploading_bytes -= upload.size

    def _check_places(self) -> None:
        if len(self._queued) >= self._limits.max_queue:
            raise _busy(f"The queue is full, with {len(self._queued)} requests")

    def _check_bytes(self, size: float) -> None:
        if size > self._limits.max_body_bytes:
            detail = f"The body is above the limit of {self._limits.max_body_bytes:,} bytes"
            raise HTTPException(413, detail)
        if self._queued_bytes + size > self._max_held:
            raise _busy(f"The queue is full, with {self._queued_bytes:,} bytes of uploads")


def _longest_stalled(uploads: list[_Upload]) -> _Upload | None:
    stalled = [one for one in uploads if time.monotonic() - one.progressed >= STALL_SECONDS]
    return min(stalled, key=lambda one: one.progressed, default=None)


def _gave_way() -> HTTPException:
    return _busy("The queue is full of uploads, and this one was the slowest or the newest")


def _busy(reason: str) -> HTTPException:
    return HTTPException(429, f"{reason}. Try again shortly.", {"Retry-After": "1"})
