"""A file server on loopback that can be told to misbehave."""

import hashlib
import io
import tarfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from deployrt.hub import transfer
from deployrt.hub.names import MIRROR_VARIABLE


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []  # The name and the Range header of each.
        # One for each coming request: a status to answer, or ("cut", bytes), or ("stall", seconds).
        self.faults = []
        self.etag = "strong"  # Or "weak", or None.
        self.honours_range = True
        self.honours_if_range = True

    def handle_error(self, request, client_address):
        """A client that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path.partition("?")[0].lstrip("/"))
        server.requests.append((name, self.headers["Range"]))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int) or name not in server.files:
            self.send_error(fault or 404)
            return
        content = server.files[name]
        tag = f'"{hashlib.sha1(content).hexdigest()}"'
        is_current = self.headers["If-Range"] == tag or not server.honours_if_range
        start = 0
        if self.headers["Range"] and server.honours_range and is_current:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start and start >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if server.etag:
            self.send_header("ETag", tag if server.etag == "strong" else 'W/"any"')
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        kind, amount = fault or (None, None)
        if kind == "stall":
            time.sleep(amount)
        self.wfile.write(content[start:][: amount if kind == "cut" else None])

    def log_message(self, *args):
        pass


@contextmanager
def mirror():
    """A running server that stands in for the models' real hosts, also in subprocesses."""
    with FileServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv(MIRROR_VARIABLE, server.url)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(transfer, "RETRY_PAUSE_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tar_of(files, mode="w:gz"):
    """An archive of ``{name: content}``. A TarInfo in place of the content is added as it is."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            if isinstance(content, tarfile.TarInfo):
                tar.addfile(content)
            else:
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def tree(folder):
    """Every file under ``folder`` with its content, but for locks."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }
