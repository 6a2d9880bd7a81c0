"""The server on the fused path, where several batches are in flight at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from support.serving import serving, wait_for_queue
from support.tiny_models import blotches

import deployrt
from deployrt.vision.pipeline.lane import Lane

pytest.importorskip("fastapi")


def test_each_request_gets_its_own_answer_or_error(gpu_option, detector_file, monkeypatch):
    images = [blotches(40 + n, 60, seed=n) for n in range(10)]
    all_sent, lanes, submit = threading.Event(), [], Lane.submit

    def refusing_one(lane, batch, *arguments, **keywords):
        assert all_sent.wait(120)
        lanes.append(len(batch))
        if any(picture.size == images[7].shape[:2] for picture in batch):
            raise deployrt.BackendError("injected")
        submit(lane, batch, *arguments, **keywords)

    with deployrt.YOLOv8(detector_file, gpu_option(max_batch_size=2)) as model:
        expected = [model.predict(image, 0.3).scores for image in images]
        app = deployrt.serving.create_app({"m": model}, deployrt.serving.ServerLimits(max_batch=3))
        monkeypatch.setattr(Lane, "submit", refusing_one)
        with serving(app) as client, ThreadPoolExecutor(len(images)) as pool:
            files = [cv2.imencode(".bmp", image)[1].tobytes() for image in images]
            sent = [
                pool.submit(client.post, "/predict?conf_threshold=0.3", content=f) for f in files
            ]
            wait_for_queue(client, len(images))
            all_sent.set()
            answers = [one.result() for one in sent]
            assert client.get("/health").status_code == 200
    assert (answers.pop(7).status_code, max(lanes)) == (503, 2)
    for answer, scores in zip(answers, expected[:7] + expected[8:], strict=True):
        found = [one["score"] for one in answer.json()["detections"]]
        np.testing.assert_allclose(found, scores, atol=1e-4)
