"""The page at /, on which a person can try the models."""

from __future__ import annotations

import base64
import functools
import hashlib
import re
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import HTMLResponse


async def page(request: Request) -> Response:
    text, policy = _page()
    return HTMLResponse(text, headers={"Content-Security-Policy": policy})


@functools.cache
def _page() -> tuple[str, str]:
    """Its text, and a policy under which only its own script runs, and reaches only this server."""
    text = Path(__file__).with_name("page.html").read_text("utf-8")
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "base-uri 'none'"]
    for tag, source in re.findall(r"(?s)<(script|style)>(.*?)</\1>", text):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return text, "; ".join(rules)
