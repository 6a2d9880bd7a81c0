"""Video frames whose colours the fused path converts."""

from contextlib import closing

import av
import numpy as np
import pytest
from support.tiny_models import blotches
from support.videos import moving, record

import deployrt
from deployrt.cuda.kernels import kernel_source
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.media.frames import Frame, _colours
from deployrt.media.video import VideoReader
from deployrt.ops.image.yuv import SOURCE, Colours, Yuv
from deployrt.vision.flow import Wishes
from deployrt.vision.runner import Runner


def frame_of(height, width, kind="yuv420p", standard=2, extent=0):
    frame = av.VideoFrame.from_ndarray(blotches(height, width, seed=width), "bgr24")
    frame = frame.reformat(format=kind)
    frame.colorspace, frame.color_range = standard, extent
    return Frame(frame)


@pytest.fixture
def batched(trt_option, detector_file):
    if frame_of(8, 8).as_yuv() is None:
        pytest.skip("this processor's FFmpeg converts colours in another way")
    with deployrt.YOLOv8(detector_file, trt_option(max_batch_size=4)) as model:
        yield model


def test_frames_give_the_results_of_their_pixels_beside_other_pictures(batched):
    frames = [
        frame_of(48, 64),
        frame_of(50, 70, standard=1),
        blotches(40, 60, seed=1),
        frame_of(90, 130, "yuvj420p"),
        frame_of(48, 64, standard=9, extent=2),
        frame_of(48, 64, standard=1),
        frame_of(47, 64),
        frame_of(48, 64, "yuv444p"),
    ]
    pictures, settings = [batched.accept(one) for one in frames], batched.settings_for()
    assert [type(one.pixels) is Yuv for one in pictures] == [1, 1, 0, 1, 1, 1, 0, 0]
    plain = [batched.accept(np.asarray(one)) for one in frames]
    for size in (1, 4):
        found, expected = (
            list(batched.run_many([side[i : i + size] for i in range(0, 8, size)], settings, True))
            for side in (pictures, plain)
        )
        assert all(map(len, expected)) and found == expected


def test_a_job_converts_on_the_host_only_the_frames_that_it_draws_on(
    batched, tmp_path, monkeypatch
):
    path, calls, convert = record(tmp_path / "a.mp4", moving(9)), [], Frame.__call__
    monkeypatch.setattr(Frame, "__call__", lambda frame: calls.append(1) or convert(frame))
    batched.accept(frame_of(48, 64))  # The first of a kind is compared with FFmpeg's.

    def run(keep_pixels):
        calls.clear()
        with Runner([batched], max_batch=1) as runner, closing(VideoReader(path)) as video:
            records = list(runner.map(video.items(), batched.settings_for(), Wishes(keep_pixels)))
        return [one.result for one in records], len(calls)

    (found, none), (expected, all_nine) = run(False), run(True)
    assert (none, all_nine) == (0, 9) and found == expected


def test_nvrtc_compiles_the_kernel():
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_cubin(kernel_source(SOURCE, HALF=0), (7, 5)).startswith(b"\x7fELF")


def test_frames_stay_on_the_host_where_ffmpeg_gives_other_colours(monkeypatch):
    to_bgr = Colours.to_bgr
    monkeypatch.setattr(Colours, "to_bgr", lambda *arguments: to_bgr(*arguments) ^ 1)
    monkeypatch.setattr("deployrt.media.frames._colours", _colours.__wrapped__)
    assert frame_of(48, 64).as_yuv() is None
