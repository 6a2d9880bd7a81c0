"""Less work for each request in uvicorn's httptools protocol, where no answer streams."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from deployrt.serving.connections import http_protocol

if TYPE_CHECKING:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as _Protocol
else:
    _Protocol = object


class _OneWrite:
    """A transport that sends a 200's header together with its body. A send holds the GIL."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._header = transport, b""

    def write(self, data: bytes) -> None:
        if not self._header and data.startswith(b"HTTP/1.1 200 "):
            self._header = data
        else:
            data, self._header = self._header + data, b""
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Quick(_Protocol):
    def on_body(self, body: bytes) -> None:
        cycle: Any = self.cycle
        if cycle.body or cycle.response_complete:
            super().on_body(body)
            return
        # A whole photo often comes in one read, which uvicorn would copy twice and pause for.
        cycle.body = body
        cycle.message_event.set()
        if cycle.transport is self.transport and cycle.scope["method"] == "POST":
            cycle.transport = _OneWrite(self.transport)

    def on_response_complete(self) -> None:
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:  # Without uvicorn's timer for an idle connection, since ours is already running.
            self.flow.resume_reading()


def quick_protocol() -> type[asyncio.Protocol]:
    """``http_protocol()``, with the savings where it uses httptools."""
    *ours, uvicorns = http_protocol().__bases__
    quick = [_Quick] if uvicorns.__name__ == "HttpToolsProtocol" else []
    return type("HttpProtocol", (*ours, *quick, uvicorns), {})
