"""An application under uvicorn, with a shutdown that ends."""

from __future__ import annotations

import asyncio
import gc

import numpy as np
import uvicorn
from fastapi import Request
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt.serving.app import Endpoint, ModelServer
from deployrt.serving.quick import quick_protocol

_YOUNG_OBJECTS = 20_000  # A long answer alone makes more than Python's usual limit.
_KEPT_BLOCK_BYTES = 24 << 20


def tune_memory() -> None:
    """For a process that has loaded its models, and from now on only serves."""
    gc.freeze()  # Or each full collection would stop all requests to walk the libraries.
    gc.set_threshold(_YOUNG_OBJECTS)
    # Once glibc has freed a block this large it keeps smaller ones for reuse. Otherwise bodies and
    # images go back to the kernel and are faulted in again, partly under the GIL.
    np.empty(_KEPT_BLOCK_BYTES, np.uint8)


def http_server(app: ASGIApp, shutdown_seconds: int, access_log: bool) -> uvicorn.Server:
    """Requests that are unfinished ``shutdown_seconds`` after ``should_exit`` get a 503.

    Uploads go straight to their endpoints, unless the application has middleware to apply.
    """
    direct = app.upload_routes() if isinstance(app, ModelServer) and not app.user_middleware else {}

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope.get("method") == "POST" and (endpoint := direct.get(scope["path"])):
                await _call(endpoint, Request(scope, receive), send)
            else:
                await app(scope, receive, send)
        except asyncio.CancelledError:  # uvicorn would log a traceback and answer 500.
            if scope["type"] != "http":
                raise
            await JSONResponse({"detail": "The server is shutting down"}, 503)(scope, receive, send)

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


async def _call(endpoint: Endpoint, request: Request, send: Send) -> None:
    try:
        response = await endpoint(request)
    except HTTPException as error:
        response = await http_exception_handler(request, error)
    await response(request.scope, request.receive, send)
