"""An application under uvicorn, with a shutdown that ends."""

from __future__ import annotations

import asyncio

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt.serving.connections import http_protocol


def http_server(app: ASGIApp, shutdown_seconds: int, access_log: bool) -> uvicorn.Server:
    """Requests that are unfinished ``shutdown_seconds`` after ``should_exit`` get a 503."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:  # uvicorn would log a traceback and answer 500.
            if scope["type"] != "http":
                raise
            await JSONResponse({"detail": "The server is shutting down"}, 503)(scope, receive, send)

    config = uvicorn.Config(
        answer,
        http=http_protocol(),
        ws="none",
        log_level="info" if access_log else "warning",
        timeout_graceful_shutdown=shutdown_seconds,
    )
    return uvicorn.Server(config)
