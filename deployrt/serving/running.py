"""An application under uvicorn, with a shutdown that ends."""

from __future__ import annotations

import asyncio

import uvicorn
from fastapi import Request
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt.serving.app import Endpoint, ModelServer
from deployrt.serving.connections import http_protocol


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
        http=http_protocol(),
        ws="none",
        access_log=access_log,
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
