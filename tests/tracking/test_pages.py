"""The programs in the pages on tracking and cameras, with local models and a camera on loopback."""

import re
from pathlib import Path

from support.cameras import mjpeg_server
from support.videos import record

import deployrt

ROOT = Path(__file__).resolve().parents[2]


def program_in(page):
    """Its text, and what the page says that it prints."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(r"(?s)```python\n(.*?)```\s*(?:```text\n(.*?)```)?", text).groups()


def test_the_tracking_page(shared, monkeypatch, capsys):
    program, shown = program_in("tracking.md")
    with deployrt.load(shared / "models" / "yolov8n_trained" / "model.onnx") as model:
        monkeypatch.setattr(deployrt, "load", lambda name: model)
        monkeypatch.chdir(ROOT)
        exec(program, {})
    assert capsys.readouterr().out == shown


def test_the_cameras_page(model, to_and_fro, monkeypatch, capsys):
    monkeypatch.setattr(deployrt, "load", lambda name: model)
    Path("clips").mkdir()
    record("clips/a.mp4", to_and_fro[:3])
    with mjpeg_server(to_and_fro) as camera:
        program = re.sub(r'rtsp://[^"]+', camera.url, program_in("cameras.md")[0])
        exec(program.replace("end=60", "end=0.3"), {})
    first, second, *live = capsys.readouterr().out.splitlines()
    assert (first, second) == ("clips/a.mp4 0 0 [1]", "clips/a.mp4 2 0 [1]")
    assert live[0].startswith(camera.name) and live[0].endswith("[1]")
