"""Live sources, from real servers on loopback."""

import json
import logging
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from support.cameras import eventually, mjpeg_server
from support.file_server import mirror
from support.videos import play, record

from deployrt import InputError, Sources
from deployrt.media import feeds

pytestmark = pytest.mark.filterwarnings("error:The demuxer did not use")


@pytest.fixture
def mjpeg(to_and_fro):
    with mjpeg_server(to_and_fro) as server:
        yield server


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    eventually(lambda: all("deployrt" not in t.name for t in set(threading.enumerate()) - before))


def lines_so_far():
    text = Path("door.jsonl").read_text() if Path("door.jsonl").exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def test_a_job_outlives_a_killed_server_and_ends_well_on_a_signal(rtsp, finder):
    words = [sys.executable, "-m", "deployrt", "predict", rtsp.locked, rtsp.door, "--model", finder]
    words += ["--line", "64,0,64,128", "--json", "door.jsonl", "--csv", "door.csv"]
    names = {rtsp.door, f"rtsp://{rtsp.host}/locked"}

    def both(check):
        eventually(lambda: {one["source"] for one in lines_so_far() if check(one)} == names, 60)

    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        try:
            both(lambda line: line["crossings"][0]["in"])
            rtsp.kill()
            before = {line["source"]: line["crossings"][0]["in"] for line in lines_so_far()}
            rtsp.start()
            both(
                lambda one: one["reconnects"] and one["crossings"][0]["in"] > before[one["source"]]
            )
        finally:
            job.send_signal(signal.SIGTERM)
        said = job.communicate(timeout=30)[0].decode()

    assert job.returncode == 143, said
    lines, copies = lines_so_far(), sorted(Path("predictions").iterdir())
    for name, copy in zip(sorted(names), copies, strict=True):
        own = [line for line in lines if line["source"] == name]
        assert f"Lost {name}" in said and f"{name} is back" in said
        assert f"{name}: {len(own)} frames, {own[-1]['dropped']} dropped, 1 reconnects" in said
        assert own[-1]["frame"] + 1 == len(own) + own[-1]["dropped"]
        assert len(play(copy)[0]) == len(own)
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    for secret in ("viewer", "se%40same", "se@same"):
        assert secret not in f"{said} {copies}" and secret.encode() not in written


def test_a_refused_camera_shows_no_password_and_ends_no_other(rtsp, model, predict, caplog):
    wrong = rtsp.locked.replace("se%40same", "sesame")
    caplog.set_level(logging.DEBUG)
    with pytest.raises(InputError, match="password is missing or wrong") as caught:
        next(model.stream(wrong))
    errors, missing = [], rtsp.locked.replace("locked", "nothing")
    with closing(model.stream(Sources(missing, rtsp.door, on_error=errors.append))) as results:
        assert next(one for one in results if errors).source == rtsp.door
    assert f"{rtsp.host}/nothing" in str(errors[0]) and "404" in str(errors[0])

    rtsp.kill()
    code, out, err = predict(wrong, "--json", "-")
    assert code == 3 and "Connection refused" in json.loads(out)["error"]
    told = "".join(traceback.format_exception(caught.value)) + f"{errors}{out}{err}{caplog.text}"
    assert "sesame" not in told and "se%40same" not in told


def test_a_slow_reader_gets_the_newest_frame_and_the_count_of_the_rest(mjpeg, model):
    with closing(model.stream(mjpeg.url)) as results:
        seen = [next(results)]
        for _ in range(2):
            goal = mjpeg.sent + 25
            eventually(lambda goal=goal: mjpeg.sent >= goal)
            seen.append(next(results))
            assert seen[-1].frame > seen[-2].frame + 5
    assert seen[-1].dropped == seen[-1].frame + 1 - len(seen)
    assert (seen[-1].source, seen[-1].class_names) == (mjpeg.name, ["red"])


def test_a_camera_that_falls_silent_is_connected_again(mjpeg, model, monkeypatch, caplog):
    monkeypatch.setattr(feeds, "SILENT_SECONDS", 0.5)
    caplog.set_level(logging.INFO)
    with closing(model.stream(mjpeg.url)) as results:
        next(results)
        mjpeg.faults.append(lambda: eventually(lambda: "Lost" in caplog.text))
        assert next(one for one in results if "is back" in caplog.text).class_names == ["red"]
    assert "it does not answer. Reconnecting" in caplog.text


def test_a_cameras_stride_and_end(mjpeg, predict):
    start = time.time()
    code, out, _ = predict(mjpeg.url, "--stride", 5, "--end", 0.5, "--json", "-", "--no-save")
    lines = [json.loads(line) for line in out.splitlines()]
    assert code == 0 and lines and all(one["frame"] % 5 == 0 for one in lines)
    assert lines[-1]["seconds"] <= 0.5 and lines[0]["time"] > time.strftime(
        "%FT%T", time.localtime(start)
    )
    assert "--resume is for files" in predict(mjpeg.url, "--json", "a.jsonl", "--resume")[2]


def test_a_recording_over_http_loses_no_frame_or_says_so(model, to_and_fro):
    clip = record(Path("a.mp4"), to_and_fro * 3, mux={"movflags": "faststart"}, preset="ultrafast")
    with mirror() as server:
        server.files = {"a.mp4": clip.read_bytes(), "page": b"<html>Log in</html>"}
        server.files["cut.mp4"] = server.files["a.mp4"][:-4000]
        assert [one.frame for one in model.stream(f"{server.url}/a.mp4")] == list(range(96))
        with pytest.raises(InputError, match="before the time range"):
            list(model.stream(Sources(f"{server.url}/a.mp4", start=5)))
        for name in ("cut.mp4", "page"):
            with pytest.raises(InputError, match=f"Cannot read {server.url}/{name}"):
                list(model.stream(f"{server.url}/{name}"))
