"""On the CPU a job gives each core a picture of its own."""

import json
from pathlib import Path

import numpy as np
import pytest

import deployrt
from deployrt.cores import usable_cores
from deployrt.jobs import predict_all
from deployrt.vision.job_option import ENDLESS, option_for_job


def option_with(threads, **openvino):
    option = deployrt.RuntimeOption()
    option.cpu_thread_num = threads
    for name, value in openvino.items():
        setattr(option.openvino_option, name, value)
    return option


@pytest.mark.parametrize(
    ("threads", "length", "streams"),
    [(1, 999, 1), (2, 7, 1), (2, 8, 2), (12, 999, 6), (64, 999, 8), (8, 16, 4), (8, ENDLESS, 1)],
)
def test_the_streams_share_the_threads_evenly(model, threads, length, streams):
    given = option_with(threads)
    assert option_for_job(model.spec, given, length).openvino_option.num_streams == streams
    assert given.openvino_option.num_streams == 1


def test_what_the_user_chose_stays(model):
    for chosen in (option_with(8, num_streams=2), option_with(8, hint="LATENCY")):
        assert option_for_job(model.spec, chosen, 999) is chosen


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_streams_write_the_lines_of_one(tiny, model):
    def lines(model):
        Path("in/05.png").write_text("spoilt")
        totals = predict_all(model, "in", json_lines="found", conf_threshold=0.25)
        assert (totals.done, totals.failed) == (51, 1)
        return [json.loads(line) for line in Path("found").read_text().splitlines()]

    with deployrt.load(tiny, option_for_job(model.spec, option_with(2), 52)) as streamed:
        assert (streamed.calls_at_once, model.calls_at_once) == (2, 1)
        pairs = list(zip(lines(streamed), lines(model), strict=True))
    assert any(line.get("detections") for line, _ in pairs)
    for pair in pairs:
        assert len({(line["source"], line.get("frame")) for line in pair}) == 1
        scores = [[row["score"] for row in line.get("detections", ())] for line in pair]
        np.testing.assert_allclose(*scores, atol=1e-3)
