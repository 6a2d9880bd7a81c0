"""Cameras on loopback: a real RTSP server, and an HTTP one that sends JPEG after JPEG."""

import base64
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import cv2
import pytest
import yaml

RATE = 50
PASSWORD, LOGIN = "se@sa me", "viewer:se%40sa%20me"


def eventually(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)


class RtspServer:
    """mediamtx. Anyone may read /door, and /locked takes a login. Both loop over ``frames``."""

    def __init__(self, folder, frames):
        self._program = os.environ.get("DEPLOYRT_MEDIAMTX") or shutil.which("mediamtx")
        if not self._program:
            pytest.skip("mediamtx is not installed, nor named by DEPLOYRT_MEDIAMTX")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.host, self._folder, self._frames = f"127.0.0.1:{self._port}", folder, frames
        self.door = f"rtsp://{self.host}/door"
        self.locked = f"rtsp://viewer:se%40same@{self.host}/locked"
        anyone = [{"action": "publish"}, {"action": "read", "path": "door"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": self.host,
            "rtspTransports": ["tcp"],
            "paths": {"all_others": None},
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": "viewer", "pass": "se@same", "permissions": [{"action": "read"}]},
            ],
        }
        (folder / "mediamtx.yml").write_text(yaml.safe_dump(settings))

    def start(self):
        self.process = subprocess.Popen([self._program, "mediamtx.yml"], cwd=self._folder)
        eventually(self._listens)
        on_air = [threading.Event(), threading.Event()]
        self._publishers = [
            threading.Thread(target=self._publish, args=pair, daemon=True)
            for pair in zip(("door", "locked"), on_air, strict=True)
        ]
        for publisher in self._publishers:
            publisher.start()
        assert all(event.wait(20) for event in on_air)

    def kill(self):
        self.process.kill()
        self.process.wait()
        for publisher in self._publishers:
            publisher.join()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def _publish(self, path, on_air):
        """Until the server dies."""
        address, options = f"rtsp://{self.host}/{path}", {"rtsp_transport": "tcp"}
        quick = {"preset": "ultrafast", "tune": "zerolatency", "g": "5", "threads": "1"}
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", options=options) as output:
            stream = output.add_stream("libx264", RATE, quick)
            stream.codec_context.height, stream.codec_context.width = self._frames[0].shape[:2]
            for number in count():
                pixels = self._frames[number % len(self._frames)]
                frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
                frame.pts, frame.time_base = number, Fraction(1, RATE)
                output.mux(stream.encode(frame))
                on_air.set()
                time.sleep(1 / RATE)
                if self.process.returncode is not None:
                    return


@contextmanager
def rtsp_server(folder, frames):
    server = RtspServer(folder, frames)
    try:
        server.start()
        yield server
    finally:
        server.kill()


class _Mjpeg(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        server = self.server
        with suppress(OSError):
            while not server.is_closed and not (server.faults and server.faults.pop()()):
                jpeg = cv2.imencode(".jpg", server.frames[server.sent % len(server.frames)])[1]
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg.tobytes() + b"\r\n")
                server.sent += 1
                time.sleep(1 / RATE)

    def log_message(self, *args):
        pass


@contextmanager
def mjpeg_server(frames):
    """Each of its ``faults`` is called before a frame, and hangs up if it returns true."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Mjpeg) as server:
        server.frames, server.sent, server.faults, server.is_closed = frames, 0, [], False
        server.name = f"http://127.0.0.1:{server.server_port}/video"
        server.url = server.name.replace("//", f"//{LOGIN}@")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_closed = True
            server.shutdown()
