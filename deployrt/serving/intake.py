"""Admitting requests and reading their bodies, within the server's limits.

A request takes its place in the queue only once its body is whole, and an upload holds only the
bytes that it has sent. So a client that stalls cannot keep the others out.
"""

from __future__ import annotations

import asyncio
import io
import sys
import threading
import time
import zlib
from collections.abc import AsyncIterator

from fastapi import HTTPException, Request

from deployrt.serving.limits import ServerLimits
from deployrt.serving.waiting import Alarms

# An upload has stalled if it sends less than this in this time.
PROGRESS_BYTES = 4096
STALL_SECONDS = 1.0
_RETRY_SECONDS = 0.05
_INFLATED_BYTES = 1 << 20  # At a time, between which the loop serves others.


class Upload:
    """A request's body, from its first byte until the answer."""

    def __init__(self, declared: float, seconds: float) -> None:
        self.declared, self.size = declared, 0
        self.started = self.progressed = time.monotonic()
        self.alarms = Alarms.here()
        self.refusal: HTTPException | None = None
        self._seconds = seconds
        self._reader = asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = None
        self.alarms.set(self._start_timer)

    def refuse(self, refusal: HTTPException) -> None:
        """Interrupt the reading, if it still goes on. For the upload's own loop."""
        if self._reader and not self.refusal:
            self.refusal = refusal
            self._reader.cancel()

    def end_reading(self) -> None:
        self.alarms.clear(self._start_timer)
        if self._timer:
            self._timer.cancel()
        if sys.version_info >= (3, 11) and self._reader and self.refusal:
            self._reader.uncancel()
        self._reader = None

    def _start_timer(self) -> None:
        detail = f"The upload took more than {self._seconds:g} seconds"
        late = HTTPException(408, detail, {"Connection": "close"})
        left = self.started + self._seconds - time.monotonic()
        self._timer = self.alarms.loop.call_later(left, self.refuse, late)


class Intake:
    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._max_held = max(limits.max_held_bytes, limits.max_body_bytes)
        self._lock = threading.Lock()
        self._uploading: list[Upload] = []  # Oldest first.
        self._queued: set[Upload] = set()
        self._uploading_bytes = self._queued_bytes = 0

    @property
    def admitted(self) -> int:
        return len(self._uploading) + len(self._queued)

    def admit(self, request: Request) -> Upload:
        """The caller goes on to ``read`` it, and must ``release`` it."""
        length = request.headers.get("content-length", "")
        declared = float(length) if length.isdecimal() else 0
        with self._lock:
            self._check_bytes(declared)
            self._check_places()
            if len(self._uploading) >= self._limits.max_queue and (
                stalled := _longest_stalled(self._uploading)
            ):
                self._drop(stalled)  # Each holds a connection, and those run out too.
            upload = Upload(declared, self._limits.max_upload_seconds)
            self._uploading.append(upload)
        return upload

    async def read(self, request: Request, upload: Upload) -> bytes:
        """Give the body, once it has a place in the queue."""
        try:
            body = await self._receive(request, upload)
        except asyncio.CancelledError:
            if upload.refusal is None:
                raise
            raise upload.refusal from None
        finally:
            upload.end_reading()
        with self._lock:
            if upload not in self._uploading:
                raise _gave_way()
            self._check_places()
            self._release(upload)
            self._queued.add(upload)
            self._queued_bytes += upload.size
        if upload.declared and not body and "upgrade" in request.headers:
            detail = "This server loses the body of a request with an Upgrade header"
            raise HTTPException(400, f"{detail}. Set the client to HTTP/1.1.")
        return body

    def release(self, upload: Upload) -> None:
        with self._lock:
            self._release(upload)

    async def _receive(self, request: Request, upload: Upload) -> bytes:
        body = io.BytesIO()
        is_packed = request.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if is_packed else None  # Either header.
        while True:
            message = await request.receive()
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "The upload ended early")
            # A chunked upload declares no size, so bytes are counted as they come.
            chunk, whole = message.get("body", b""), not message.get("more_body")
            if inflater:
                async for piece in _inflated(inflater, chunk, whole):
                    await self._make_room(upload, len(piece))
                    body.write(piece)
                chunk = b""
            await self._make_room(upload, len(chunk))
            if whole and not body.tell():
                return bytes(chunk)
            body.write(chunk)
            if whole:
                return body.getvalue()

    async def _make_room(self, upload: Upload, size: int) -> None:
        since = time.monotonic()
        while not self._take(upload, size, time.monotonic() - since):
            await asyncio.sleep(_RETRY_SECONDS)

    def _take(self, upload: Upload, size: int, waited: float) -> bool:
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

    def _drop(self, upload: Upload) -> None:
        self._release(upload)
        upload.alarms.post(lambda: upload.refuse(_gave_way()))

    def _release(self, upload: Upload) -> None:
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


async def _inflated(inflater: zlib._Decompress, chunk: bytes, whole: bool) -> AsyncIterator[bytes]:
    """In pieces, so that the limits hold for the inflated size."""
    try:
        while piece := inflater.decompress(chunk, _INFLATED_BYTES):
            yield piece
            chunk = inflater.unconsumed_tail
            await asyncio.sleep(0)
    except zlib.error as error:
        raise HTTPException(400, f"The compressed body is damaged: {error}") from None
    if inflater.unused_data or (whole and not inflater.eof):
        raise HTTPException(400, "The compressed body is cut short, or goes on after its end")


def _longest_stalled(uploads: list[Upload]) -> Upload | None:
    stalled = [one for one in uploads if time.monotonic() - one.progressed >= STALL_SECONDS]
    return min(stalled, key=lambda one: one.progressed, default=None)


def _gave_way() -> HTTPException:
    return _busy("The queue is full of uploads, and this one was the slowest or the newest")


def _busy(reason: str) -> HTTPException:
    return HTTPException(429, f"{reason}. Try again shortly.", {"Retry-After": "1"})
