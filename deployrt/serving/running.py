"""An application under uvicorn, with a shutdown that ends."""

from __future__ import annotations

import asyncio
import gc

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt.serving.app import ModelServer
from deployrt.serving.quick import quick_protocol

_YOUNG_OBJECTS = 20_000  # A long answer alone makes more than Python's usual limit.


def tune_memory() -> None:
    """For a process that has loaded its models, and from now on only serves."""
    gc.freeze()  # Or each full collection would stop all requests to walk the libraries.
    gc.set_threshold(_YOUNG_OBJECTS)


def http_server(app: ASGIApp, shutdown_seconds: int, access_log: bool) -> uvicorn.Server:
    """Requests that are unfinished ``shutdown_seconds`` after ``should_exit`` get a 503."""
    quick = app.with_direct_uploads() if isinstance(app, ModelServer) else app

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await quick(scope, receive, send)
        except asyncio.CancelledError:  # uvicorn would log a traceback and answer 500.
            if scope["type"] != "http":
                raise
            refusal = dict.fromkeys(("detail", "error"), "The server is shutting down")  # KServe's.
            await JSONResponse(refusal, 503)(scope, receive, send)

    config = uvicorn.Config(
        answer,
        http=quick_protocol(),
        ws="none",
        access_log=access_log,
        proxy_headers=access_log,  # Only the log reads a client's address.
        log_level="info" if access_log else "warning",
        timeout_graceful_shutdown=shutdown_seconds,
    )
    return uvicorn.Server(config)
