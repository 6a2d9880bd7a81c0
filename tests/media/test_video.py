import ctypes
import struct
import sys

import av
import cv2
import numpy as np
import pytest
from support.videos import SCENE, frame_starts, moving, play, record

from deployrt.errors import InputError
from deployrt.media.frames import Frame
from deployrt.media.video import VideoReader
from deployrt.media.video_writer import VideoWriter

COUNT = 40
FRAMES = moving(COUNT)
UNEVEN = np.cumsum([0, *np.resize([10, 40, 33, 500], COUNT - 1)]).tolist()
KINDS = [
    *(("mp4", "libx264"), ("mp4", "mpeg4"), ("mkv", "libx264"), ("ts", "libx264")),
    *(("ts", "mpeg2video"), ("avi", "mjpeg"), ("avi", "libx264")),
]


@pytest.fixture
def read(caplog):
    """The frames' items, and all that was said about the file."""

    def read(path):
        caplog.clear()
        video = VideoReader(path)
        items = list(video.items())
        video.close()
        if items[-1].frame is not None:
            assert [item.last for item in items] == [False] * (len(items) - 1) + [True]
            return items, caplog.text
        with pytest.raises(InputError) as raised:
            items.pop().load()
        return items, str(raised.value)

    return read


@pytest.mark.parametrize("sound", [0, 2.5])
@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_a_sound_video_is_whole_and_a_damaged_one_is_named(tmp_path, read, suffix, codec, sound):
    mux = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = record(tmp_path / f"clip.{suffix}", FRAMES, codec, sound=sound, mux=mux)
    items, said = read(path)
    assert not said and [item.frame for item in items] == list(range(COUNT))
    np.testing.assert_allclose([item.seconds for item in items], np.arange(COUNT) / 25, atol=1e-6)

    data, starts = path.read_bytes(), frame_starts(path)
    for first, last in ((13, 23), (20, 24), (35, 37)):
        start, stop = starts[first], starts[last]
        for filling in (bytes(stop - start), np.random.default_rng(0).bytes(stop - start)):
            path.write_bytes(data[:start] + filling + data[stop:])
            items, said = read(path)
            assert len(items) == COUNT or path.name in said, (first, last)
    path.write_bytes(data[: starts[36] + 7])
    assert path.name in read(path)[1]


def test_frames_after_the_damage_are_read(tmp_path, read):
    path = record(tmp_path / "clip.mp4", FRAMES, bf="0")
    data, starts = path.read_bytes(), frame_starts(path)
    path.write_bytes(data[: starts[13]] + bytes(starts[15] - starts[13]) + data[starts[15] :])
    items, said = read(path)
    assert said and [round(item.seconds * 25) for item in items[-20:]] == list(range(20, 40))


def test_a_cameras_frame_that_lost_its_lower_half(tmp_path, read):
    path = record(tmp_path / "camera.avi", FRAMES, "mjpeg")
    data, starts = bytearray(path.read_bytes()), frame_starts(path)
    middle = (starts[5] + 3 * starts[6]) // 4
    data[middle : middle + 2] = b"\xff\xd9"
    path.write_bytes(data)
    assert "camera.avi may be cut or damaged" in read(path)[1]


@pytest.mark.parametrize("hidden", [3, 25])
@pytest.mark.parametrize("b_frames", ["0", "3"])
def test_a_trimmed_clip_is_sound(tmp_path, read, hidden, b_frames):
    times = [40 * (number - hidden) for number in range(COUNT)]
    path = record(tmp_path / "clip.mp4", FRAMES, times=times, bf=b_frames)
    items, said = read(path)
    assert (len(items), items[0].seconds, said) == (COUNT - hidden, 0, "")

    data = bytearray(path.read_bytes())  # The edit list now ends it early too.
    struct.pack_into(">I", data, data.index(b"elst") + 12, 400)
    path.write_bytes(data)
    items, said = read(path)
    assert (len(items), said) == (10, "")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_trim_at_a_key_frame_that_earlier_frames_lean_on(tmp_path, read, suffix):
    options = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}
    whole, path = record(tmp_path / "whole.mp4", FRAMES, **options), tmp_path / f"clip.{suffix}"
    with av.open(str(whole)) as source, av.open(str(path), "w") as clip:
        stream = clip.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        first = [place for place, packet in enumerate(packets) if packet.is_keyframe][2]
        start = packets[first].pts
        assert packets[first + 1].pts < start
        for packet in packets[first:]:
            packet.pts, packet.dts, packet.stream = packet.pts - start, packet.dts - start, stream
            clip.mux(packet)
    items, said = read(path)
    assert (len(items), said) == (20, "")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_varying_rate_is_sound_and_its_copy_keeps_the_times(tmp_path, read, suffix):
    path = record(tmp_path / f"clip.{suffix}", FRAMES, times=UNEVEN, sound=1, bf="0")
    items, said = read(path)
    writer = VideoWriter(tmp_path / "copy")
    for item in items:
        writer.write(item.load(), item.seconds, item.duration)
    writer.close()
    times, _, length = play(tmp_path / "copy")
    np.testing.assert_allclose(times, np.array(UNEVEN) / 1000, atol=1e-4)
    assert not said and length == pytest.approx(UNEVEN[-1] / 1000 + 0.04, abs=0.005)


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_frames_are_upright_as_opencv_gives_them(tmp_path, read, turn):
    path = record(tmp_path / "phone.mp4", FRAMES[:2])
    data = bytearray(path.read_bytes())
    cos, sin = (round(part(np.radians(turn))) << 16 for part in (np.cos, np.sin))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(data)
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    pixels, expected = read(path)[0][0].load(), capture.read()[1]
    assert pixels.shape[:2] == ((128, 96) if turn % 180 else (96, 128))
    assert cv2.absdiff(pixels, expected).max() <= 3


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_metadata_that_is_not_utf8(tmp_path, read, suffix):
    path = record(tmp_path / f"clip.{suffix}", FRAMES[:3], title="Cafe door")
    data = path.read_bytes()
    assert b"Cafe door" in data
    path.write_bytes(data.replace(b"Cafe door", "Café door".encode("latin-1")))
    items, said = read(path)
    assert (len(items), said) == (3, "")


def test_joined_recordings_of_two_sizes(tmp_path, read):
    parts = [moving(30), moving(30, SCENE[:48])]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(record(tmp_path / "a.ts", part).read_bytes() for part in parts))
    items, said = read(path)
    assert [item.load().shape[0] for item in items] == [96] * 30 + [48] * 30
    np.testing.assert_allclose([item.seconds for item in items], np.arange(60) / 25, atol=1e-6)
    assert "joined.ts" in said


def test_a_copy_is_what_a_browser_plays(tmp_path):
    writer, odd = VideoWriter(path := tmp_path / "copy"), SCENE[:95, :127]
    writer.write(odd, 0, 0.2)
    writer.write(np.full((20, 200, 3), 255, np.uint8), 0.2, 0.2)
    writer.close()
    data, (_, (first, second), length) = path.read_bytes(), play(path)
    with av.open(str(path)) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, length) == ("h264", "yuv420p", 0.4)
    assert data.index(b"moov") < data.index(b"mdat")
    assert first.shape == (96, 128, 3) and cv2.absdiff(first[:95, :127], odd).mean() < 10
    assert (second[:, 64, 0] > 128).sum() == 13  # Fitted, and not stretched.


@pytest.mark.parametrize("width", [126, 128])
def test_a_copy_has_the_colours_that_were_drawn(tmp_path, width):
    colours = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200], [250, 250, 250]], np.uint8)
    bands = colours[:, None].repeat(16, 0).repeat(width, 1)
    writer = VideoWriter(tmp_path / "copy")
    writer.write(bands, 0, 0.2)
    writer.close()
    (shown,) = play(tmp_path / "copy")[1]
    assert cv2.absdiff(shown, bands)[8::16].max() <= 4


def test_drawing_on_a_frame_cannot_reach_the_decoders_own():
    frame = av.VideoFrame.from_ndarray(SCENE, "bgr24")
    Frame(frame)()[:] = 0
    np.testing.assert_array_equal(frame.to_ndarray(), SCENE)


def test_files_with_no_video(tmp_path):
    (tmp_path / "text.mp4").write_text("text")
    with av.open(str(tmp_path / "sound.mkv"), "w") as file:
        stream = file.add_stream("mp2", 48000)
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 4800), np.int16), "s16", "mono")
        samples.sample_rate = 48000
        file.mux([*stream.encode(samples), *stream.encode()])
    for name, cause in (("text.mp4", "not a video"), ("sound.mkv", "no video"), ("", "regular")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            VideoReader(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's mallopt")
@pytest.mark.parametrize("width", [144, 256, 320])
def test_a_copy_does_not_depend_on_what_memory_held_before(tmp_path, width):
    scene, path, copies = cv2.resize(SCENE, (width, 200)), tmp_path / "copy.mp4", set()
    mallopt, perturb = ctypes.CDLL(None).mallopt, -6
    try:
        for filling in (0x01, 0x55, 0xAA, 0xFF):
            mallopt(perturb, filling)
            writer = VideoWriter(path)
            for number in range(30):
                writer.write(np.roll(scene, (3 * number, 7 * number), (0, 1)), number / 25, 0.04)
            writer.close()
            copies.add(path.read_bytes())
    finally:
        mallopt(perturb, 0)
    assert len(copies) == 1
