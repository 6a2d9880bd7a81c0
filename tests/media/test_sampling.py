from contextlib import closing

import numpy as np
import pytest
from support.videos import moving, record

from deployrt.errors import InputError, OptionError
from deployrt.media.sampling import Sampling
from deployrt.media.video import VideoReader

FRAMES = moving(64)


def read(path, *sampling):
    with closing(VideoReader(path, 1, Sampling(*sampling))) as video:
        return list(video.items())


@pytest.mark.parametrize(
    ("suffix", "codec", "options", "seeks"),
    [
        ("mp4", "libx264", {}, True),
        ("mp4", "libx264", {"x264-params": "open-gop=1"}, True),
        ("mp4", "mpeg4", {"bf": "2"}, True),
        ("mkv", "libx264", {}, True),
        ("flv", "libx264", {}, True),
        ("avi", "mjpeg", {}, True),
        ("avi", "libx264", {}, False),
        ("ts", "libx264", {}, False),
        ("h264", "libx264", {}, False),
    ],
)
def test_a_part_has_the_frames_of_the_whole(
    tmp_path, caplog, monkeypatch, suffix, codec, options, seeks
):
    path = record(tmp_path / f"clip.{suffix}", FRAMES, codec, **options)
    whole = read(path)
    decoded, decode = [], VideoReader._decode
    monkeypatch.setattr(VideoReader, "_decode", lambda *x: decoded.append(1) or decode(*x))
    for stride, first, stop in ((3, 0, 99), (1, 1, 9), (4, 29, 51), (7, 30, 99), (1, 50, 55)):
        decoded.clear()
        part, wanted = read(path, stride, first / 25, stop / 25), whole[first:stop:stride]
        assert [item.frame for item in part] == [item.frame for item in wanted]
        assert [item.last for item in part] == [False] * (len(part) - 1) + [True]
        for item, same in zip(part, wanted, strict=True):
            assert item.seconds == pytest.approx(same.seconds)
            np.testing.assert_array_equal(item.load(), same.load())
        assert sum(item.duration for item in part) == pytest.approx((min(stop, 64) - first) / 25)
    assert (len(decoded) < 50) == seeks
    assert not caplog.text
    with pytest.raises(InputError, match=r"no frame in the time range: its last is at 2\.52"):
        read(path, 1, 3600)[0].load()


def test_a_cut_matters_only_if_the_range_reaches_it(tmp_path):
    path = record(tmp_path / "clip.mp4", FRAMES, mux={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-2000])
    assert read(path, 1, 0, 0.4)[-1].last
    with pytest.raises(InputError, match="cut or damaged"):
        read(path, 2, 1.2)[-1].load()


def test_times_are_read_as_people_write_them():
    assert Sampling.of(2, "1:30", "01:00:00.5") == Sampling(2, 90, 3600.5)
    assert Sampling.of(1, " .5", 7) == Sampling(1, 0.5, 7)
    for wrong in ((0, 0, 1), (1.5, 0, 1), (1, "1,5", 9), (1, -1, 9), (1, 5, 5), (1, np.nan, None)):
        with pytest.raises(OptionError):
            Sampling.of(*wrong)
