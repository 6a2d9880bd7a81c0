"""The command ends even though its backend never answers."""

import re
import signal
import sys

import pytest
from support.serving import (
    client_for,
    connect,
    server_process,
    status_from,
    upload_header,
    wait_for_queue,
    wait_until,
)

HANGING = """
import sys, threading
from deployrt.cli import main, serve
from deployrt.vision.detection.model import Detector

def hang(model, batches, settings, borrow):
    next(iter(batches))
    with model.runtime._network.guard:
        print("hanging", flush=True)
        threading.Event().wait()

Detector.run_many = hang
serve.CLOSE_SECONDS = 0.2
for name in sys.argv[1].split():
    sys.modules[name] = None
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("absent", "seconds", "signals", "code"),
    [
        ("", 1, [signal.SIGINT], 5),
        ("httptools uvloop", 1000, [signal.SIGTERM, signal.SIGINT], 130),
    ],
)
def test_hung_server_stops(tiny_path, picture, tmp_path, absent, seconds, signals, code):
    command = [sys.executable, "-c", HANGING, absent, "serve", "--model", tiny_path, "--port", 0]
    command += ["--replicas", 1, "--max-shutdown-seconds", seconds, "--max-inference-seconds", 1000]
    log = tmp_path / "log"
    with (
        server_process(command, log, "Serving at") as process,
        client_for(re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]) as client,
        connect(client, upload_header(len(picture)) + picture) as running,
        connect(client, upload_header(len(picture))) as stalled,
    ):
        wait_for_queue(client, 2)
        wait_until(lambda: "hanging" in log.read_text())
        for number in signals:
            process.send_signal(number)
        assert process.wait(60) == code
        if code == 5:
            assert [status_from(running), status_from(stalled)] == [503, 503]
    assert "Traceback" not in log.read_text()
