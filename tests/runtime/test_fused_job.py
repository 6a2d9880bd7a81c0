"""A whole job on the fused path, where a result comes only after later batches were taken."""

import json

import cv2
import numpy as np
from support.tiny_models import blotches
from support.videos import moving, record

import deployrt
from deployrt.jobs import predict_all, run
from deployrt.vision import job_runner


def test_batches_and_videos_at_once_give_the_cpus_lines(
    trt_option, detector_file, cpu_model, tmp_path, monkeypatch
):
    for number in range(9):
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), blotches(40 + number, 60, seed=number))
    (tmp_path / "4.jpg").write_text("spoilt")
    for seed in range(2):
        record(tmp_path / f"{seed}.mp4", moving(5, blotches(48, 64, seed=seed)))
    monkeypatch.setattr(job_runner, "LONG_JOB", 10)
    monkeypatch.setattr(run, "usable_cores", lambda: 2)

    def lines(model):
        totals = predict_all(model, tmp_path, json_lines=tmp_path / "found", conf_threshold=0.25)
        assert (totals.done, totals.failed) == (18, 1)
        return [json.loads(line) for line in (tmp_path / "found").read_text().splitlines()]

    with deployrt.YOLOv8(detector_file, trt_option(max_batch_size=4)) as model:
        assert model.max_batch == 4
        pairs = list(zip(lines(model), lines(cpu_model), strict=True))
    assert any(line.get("detections") for line, _ in pairs)
    for pair in pairs:
        assert len({(line["source"], line.get("frame")) for line in pair}) == 1
        scores = [[row["score"] for row in line.get("detections", ())] for line in pair]
        np.testing.assert_allclose(*scores, atol=1e-3)
