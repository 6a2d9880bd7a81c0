"""``stream`` over files, folders and webcams, and what names a camera."""

import itertools
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
from support.cameras import eventually
from support.squares import scene
from support.videos import record

from deployrt import InputError, Sources, Tracker
from deployrt.media import backlog
from deployrt.media.addresses import cameras_named, is_camera


@pytest.fixture
def folder(to_and_fro):
    Path("in").mkdir()
    cv2.imwrite("in/a.png", scene(green=(30, 30)))
    Path("in/b.jpg").write_text("no picture")
    record("in/c.mp4", to_and_fro, preset="ultrafast")
    Path("in/d.mp4").write_text("no video")
    cv2.imwrite("in/e.png", scene(blue=(30, 30)))


def test_a_video_is_streamed_into_a_tracker(model, folder):
    tracker = Tracker(lines=[(64, 0, 64, 128)])
    results = [tracker.update(one) for one in model.stream("in/c.mp4", conf_threshold=0.1)]
    assert [(one.source, one.frame, one.track_ids) for one in results] == [
        ("in/c.mp4", number, [1]) for number in range(32)
    ]
    assert tracker.crossings == [{"in": 1, "out": 1}] and results[25].seconds == pytest.approx(1)
    assert tracker.draw(results[-1].plot()).shape == (128, 128, 3)


@pytest.mark.parametrize(
    "given", [lambda: "in", lambda: "in/*", lambda: iter(sorted(Path("in").iterdir()))]
)
def test_a_bad_item_need_not_end_a_folder(model, folder, given):
    errors = []
    sources = Sources(given(), "gone.jpg", stride=10, start=0.2, on_error=errors.append)
    assert [(one.source, one.frame, one.class_names) for one in model.stream(sources)] == [
        ("in/a.png", None, ["green"]),
        *(("in/c.mp4", number, ["red"]) for number in (5, 15, 25)),
        ("in/e.png", None, ["blue"]),
    ]
    for name, error in zip(("b.jpg", "d.mp4", "gone.jpg"), errors, strict=True):
        assert name in str(error)


def test_by_default_a_bad_item_is_raised_in_its_turn(model, folder):
    results = model.stream(Path("in"))
    assert next(results).source == "in/a.png"
    with pytest.raises(InputError, match=r"b\.jpg"):
        next(results)


def test_an_endless_iterator_may_reuse_its_buffer(model):
    def frames(buffer):
        for number in itertools.count():
            buffer[:] = scene(red=(20 + number % 80, 64))
            yield buffer

    results = model.stream(Sources(frames(scene())))
    assert [round(next(results).boxes[0][0]) for _ in range(30)] == list(range(8, 38))
    results.close()


def test_a_webcam_that_is_unplugged_is_opened_again(model, monkeypatch, caplog):
    """OpenCV's capture is a stand-in: this shows nothing about real devices."""
    opened, released = [], []

    def capture(index):
        opened.append(index)
        frames = iter([scene(red=(64, 64))] * 3)
        return SimpleNamespace(
            isOpened=lambda: True,
            read=lambda: (time.sleep(0.01), next(frames, None)),
            release=lambda: released.append(index),
        )

    monkeypatch.setattr(cv2, "VideoCapture", capture)
    results = model.stream(1)
    result = next(one for one in results if one.frame >= 3)
    results.close()
    assert (result.source, result.class_names) == ("webcam 1", ["red"])
    assert opened == released and opened[:2] == [1, 1] and "Lost webcam 1" in caplog.text


def test_a_missing_webcam_gives_one_clear_error(predict):
    code, _, err = predict("99")
    assert code == 3 and "Cannot read webcam 99: there is no such device" in err
    assert "WARN" not in err
    Path("99").mkdir()
    assert not is_camera("99") and is_camera(99)


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("RTSP://admin:se@sa:me@cam:554/h264", "rtsp://cam:554/h264"),
        ("rtsps://admin:sesame@[::1]:322", "rtsps://[::1]:322"),
        ("rtsp://cam/live?channel=1&subtype=0", "rtsp://cam/live?channel=1&subtype=0"),
        ("http://cam/video?user=admin&pwd=12", "http://cam/video?user=***&pwd=***"),
        ("https://cam/a.m3u8?sesame", "https://cam/a.m3u8?***"),
        ("rtsp://cam/user=a_password=sesame_channel=1", "rtsp://cam/user=a_password=***"),
    ],
)
def test_a_cameras_name_holds_no_secret(address, name):
    (camera,) = cameras_named([address, address])
    assert camera.name == name and "sesame" not in repr(camera)


def test_cameras_that_differ_only_in_their_secrets_stay_apart():
    cameras = cameras_named(["http://cam/v?key=one", "http://cam/v?key=two"])
    assert [one.name for one in cameras] == ["http://cam/v?key=***", "http://cam/v?key=*** (2)"]


@pytest.mark.parametrize(
    "words",
    [
        ["rtsp://admin:sesame"],  # A shell cut it at an &.
        ["rtsp://admin:sesame#1@127.0.0.1/door"],
        ["rtps://admin:sesame@127.0.0.1/door"],
        ["rtsp:/admin:sesame@127.0.0.1/door?a"],
        ["admin:sesame@127.0.0.1/door"],
        ["--stride", "rtsp://admin:sesame@127.0.0.1/door"],
        ["--line", "rtsp://admin:sesame@127.0.0.1/door"],
        ["--csv", "rtsp://admin:sesame@127.0.0.1/door"],
    ],
)
def test_a_mistyped_command_does_not_show_the_password(predict, words):
    code, out, err = predict(*words)
    assert code in (2, 3) and "error" in err and "sesame" not in out + err


def test_predict_does_not_fetch_an_address_nor_show_its_password(model):
    for call in (model.predict, lambda one: list(model.stream(iter([one])))):
        with pytest.raises(InputError) as caught:
            call("rtsp://admin:sesame@127.0.0.1/door")
        assert "sesame" not in f"{caught.value} {caught.value.__cause__}"


def test_a_slow_decoder_skips_to_the_newest_key_frame(monkeypatch):
    may_go_on, taken = [], []

    def packets():
        for number in range(25):
            eventually(lambda number=number: number == 0 or may_go_on)
            yield SimpleNamespace(number=number, is_keyframe=number % 10 == 0)
        taken.append(True)

    for stale, expected in ((-1, [(20, 19), (21, 0)]), (60, [(1, 0), (2, 0)])):
        monkeypatch.setattr(backlog, "STALE_SECONDS", stale)
        may_go_on.clear(), taken.clear()
        recent = backlog.recent_packets(packets())
        may_go_on.append(next(recent))
        eventually(lambda: taken)
        assert [(packet.number, skipped) for packet, skipped in recent][:2] == expected
