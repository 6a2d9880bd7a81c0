"""Files decoded on the GPU give nearly the default's lines, and a bad one costs only itself."""

import json

import cv2
import numpy as np
import pytest
from support.backends import REAL_GPU, options_or_skip
from support.tiny_models import blotches
from support.videos import moving, record

import deployrt
from deployrt.cli import main
from deployrt.jobs import predict_all
from deployrt.jobs.decoders import decoding_gpu, image_items
from deployrt.media.video import VideoReader


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--no-save"], "Add --device gpu"),
        (["--device", "gpu"], "Add --no-save"),
        (["--device", "gpu", "--no-save", "--ray"], "Leave out --gpu-decode or --ray"),
    ],
)
def test_the_command_refuses_before_a_backend_starts(detector_file, capsys, tmp_path, flags, cure):
    cv2.imwrite(photo := str(tmp_path / "a.jpg"), blotches())
    assert main(["predict", photo, "-m", str(detector_file), "--gpu-decode", *flags])
    assert cure in capsys.readouterr().err


def test_a_model_on_the_cpu_is_refused(cpu_model, tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), blotches())
    with pytest.raises(deployrt.OptionError, match="resizes whole pictures on the GPU"):
        predict_all(cpu_model, tmp_path, gpu_decode=True)


@pytest.mark.parametrize("backend", REAL_GPU)
def test_a_job_finds_what_the_default_finds(backend, detector_file, tmp_path, monkeypatch):
    pytest.importorskip("nvidia.nvimgcodec", reason="needs the gpu-decode extra")
    option = options_or_skip(backend, monkeypatch)(max_batch_size=4)
    for number in range(9):
        smooth = cv2.GaussianBlur(blotches(160 + number, 240, seed=number), (0, 0), 4)
        cv2.imwrite(str(tmp_path / f"{number}.{'png' if number == 2 else 'jpg'}"), smooth)
    (tmp_path / "4.jpg").write_bytes((tmp_path / "4.jpg").read_bytes()[:900])
    record(video := tmp_path / "a.mp4", moving(40, blotches(192, 256)))

    def lines(**how):
        totals = predict_all(
            model, tmp_path, json_lines=tmp_path / "found", conf_threshold=0.01, **how
        )
        assert (totals.done, totals.failed) == (48, 1)
        return [json.loads(line) for line in (tmp_path / "found").read_text().splitlines()]

    with deployrt.YOLOv8(detector_file, option) as model:
        pairs = list(zip(lines(gpu_decode=True), lines(), strict=True))
        (photo,) = image_items([tmp_path / "0.jpg"], gpu := decoding_gpu(model))
        assert not isinstance(photo.load(), np.ndarray)
        assert next(VideoReader(video, gpu=gpu).items()).load.as_yuv().addresses
    for ours, default in pairs:
        assert ours.keys() == default.keys() and ours["source"] == default["source"]
        if "frame" in ours:  # H.264 decodes to the same pixels everywhere.
            assert ours["detections"] == [
                row | {"score": pytest.approx(row["score"], abs=1e-3)}
                for row in default["detections"]
            ]
        elif "error" not in ours:
            best = [line["detections"][0]["score"] for line in (ours, default)]
            assert best[0] == pytest.approx(best[1], abs=0.02)
