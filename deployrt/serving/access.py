"""Who may use a server: callers that have its key, and pages from the origins that it names."""

from __future__ import annotations

import hmac
import re
from collections.abc import Iterable

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt.errors import OptionError

# Probes send no key, and neither does a browser that opens a page. None of these runs an upload.
OPEN_PATHS = frozenset(
    {"/", "/docs", "/redoc", "/openapi.json", "/health", "/v2/health/live", "/v2/health/ready"}
)
_EXPOSED = ("Retry-After", "Inference-Header-Content-Length")
_NO_KEY = "This server needs its API key: send 'Authorization: Bearer KEY' or 'X-API-Key: KEY'"
_WRONG_KEY = "The API key is wrong"
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Access:
    def __init__(self, api_key: str | None = None, cors_origins: Iterable[str] | str = ()) -> None:
        self.key = None if api_key is None else _checked_key(api_key)
        origins = [cors_origins] if isinstance(cors_origins, str) else cors_origins
        self._origins = [_origin(one) for several in origins for one in several.split(",")]

    def around(self, app: ASGIApp) -> ASGIApp:
        """With neither a key nor origins this is ``app`` itself, which costs a request nothing."""
        if self.key is not None:
            app = _behind_key(app, self.key)
        if self._origins:  # Outermost, so that a page can read a refusal too.
            methods = ("GET", "HEAD", "POST")
            app = CORSMiddleware(app, self._origins, methods, ["*"], expose_headers=_EXPOSED)
        return app


def _checked_key(key: str) -> bytes:
    key = key.strip()  # A key that was read from a file ends in a newline.
    if not re.fullmatch(r"[!-~]+", key):
        fault = "holds a space or a character outside ASCII" if key else "is empty"
        raise OptionError(f"The API key {fault}. To serve without one, unset DEPLOYRT_API_KEY.")
    return key.encode()


def _origin(text: str) -> str:
    """As a browser sends it."""
    origin = text.strip().lower().removesuffix("/")
    if origin != "*" and not re.fullmatch(r"[a-z][a-z\d+.-]*://[a-z\d._:\[\]-]+", origin):
        raise OptionError(
            f"{text!r} is not an origin for CORS. Give a scheme and a host with no path, such as "
            "https://app.example.com or http://localhost:3000, or * for all."
        )
    return origin.removesuffix(_USUAL_PORTS.get(origin.partition(":")[0], ""))


def _behind_key(app: ASGIApp, key: bytes) -> ASGIApp:
    async def checking(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        path, method = scope["path"].removeprefix(scope.get("root_path", "")), scope.get("method")
        offered = _offered(scope)
        if (
            any(hmac.compare_digest(one, key) for one in offered)
            or (method in ("GET", "HEAD") and path in OPEN_PATHS)
            or method == "OPTIONS"  # A browser's preflight.
        ):
            return await app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        field = "error" if path.split("/")[1:2] == ["v2"] else "detail"
        refusal = {field: _WRONG_KEY if offered else _NO_KEY}
        await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return checking


def _offered(scope: Scope) -> list[bytes]:
    keys = []
    for name, value in scope["headers"]:
        if name == b"x-api-key":
            keys.append(value)
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            keys.append(value[7:].strip())
    return keys
