"""uvicorn's HTTP protocol, with limits on connections that never get as far as the application."""

from __future__ import annotations

import asyncio
import math
import sys
from typing import TYPE_CHECKING, Any

from deployrt.extras import require

if TYPE_CHECKING:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as _Protocol
else:
    _Protocol = object

IDLE_SECONDS = 10.0
MAX_HEADER_BYTES = 64 << 10  # As h11 has it.
ON_DISCONNECT = "deployrt.on_disconnect"  # In a request's scope: what to call if its client leaves.


class _ClosesIdle(_Protocol):
    """uvicorn has no clock before the first request, and any byte stops the one after it."""

    _timer: asyncio.TimerHandle
    _idle_since = -math.inf

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._look_again(IDLE_SECONDS)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._idle_since = self.loop.time()  # Cheaper than a new timer for each request.

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        if self.cycle and (notify := self.cycle.scope.get(ON_DISCONNECT)):
            notify()  # type: ignore[operator]

    def _look_again(self, seconds: float, unsent: int = 0) -> None:
        self._timer = self.loop.call_later(seconds, self._close_if_idle, unsent)

    def _close_if_idle(self, unsent_before: int) -> None:
        if self not in self.connections:  # It has become a WebSocket of the user's.
            return
        left = self._idle_since + IDLE_SECONDS - self.loop.time()
        unsent = self.transport.get_write_buffer_size()
        if self.cycle and not self.cycle.response_complete:
            self._look_again(IDLE_SECONDS)
        elif left > 0:
            self._look_again(left)
        elif unsent and unsent != unsent_before:  # The client is still reading its answer.
            self._look_again(IDLE_SECONDS, unsent)
        else:
            self.transport.abort()


class _LikeH11(_Protocol):
    """httptools takes a header of any size, and drops the body of a request to upgrade.

    Java's client and ``curl --http2`` offer HTTP/2 that way. Such a request is parsed again
    without the offer.
    """

    _header_bytes: int | None = None  # None outside a header.
    _declining = False
    _header_end = 0

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        while self._declining:
            data = self._header_without_upgrade() + data[self._header_end :]
            self._declining, self.parser = False, type(self.parser)(self)
            super().data_received(data)
        if (self._header_bytes or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's header is too large.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        offered = self.parser.should_upgrade() and self._get_upgrade() is not None
        self._declining = offered and not self._should_upgrade()
        if not self._declining:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._declining:
            super().on_message_complete()

    def _unsupported_upgrade_warning(self) -> None:
        # uvicorn calls this while it handles the parser's exception, which holds the offset.
        if stop := sys.exc_info()[1]:
            self._header_end = stop.args[0]

    def _header_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])


def http_protocol() -> type[asyncio.Protocol]:
    """For uvicorn's ``http=``. It closes connections that send nothing, or half a header."""
    require("uvicorn", "serve")
    from uvicorn.protocols.http.h11_impl import H11Protocol

    try:
        from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
    except ImportError:
        return type("HttpProtocol", (_ClosesIdle, H11Protocol), {})
    return type("HttpProtocol", (_ClosesIdle, _LikeH11, HttpToolsProtocol), {})
