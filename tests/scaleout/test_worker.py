"""What a worker makes of its job, with no Ray."""

import cv2
import pytest
from support.tiny_models import blotches, tiny_detector

import deployrt
from deployrt.scaleout.worker import Job, Worker


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(deployrt.log.logger, "handlers", [])  # A worker adds one for its life.
    model, photo = str(tiny_detector(tmp_path / "tiny.onnx")), str(tmp_path / "photo.png")
    cv2.imwrite(photo, blotches())

    def run(use="call", load_keywords=(), annotate=None, **keywords):
        job = Job(model, deployrt.RuntimeOption(), dict(load_keywords), use, keywords, annotate)
        return Worker(job, attempts=None)._predict(photo)[0]

    return run


def test_settings_reach_the_model(run):
    assert run("show", conf_threshold=None) == run(conf_threshold=0.5) != run()
    assert isinstance(run(load_keywords={"task": "classify"}), deployrt.DeployRTError)


def test_keyword_of_another_task_ends_the_run(run):
    error = run(topk=2)
    assert (type(error), "topk" in str(error)) == (deployrt.OptionError, True)


def test_file_too_large_for_the_memory_fails_alone(run):
    def exhaust(path, image, result):
        raise MemoryError

    error = run(annotate=exhaust)
    assert (type(error), "photo.png" in str(error)) == (deployrt.InputError, True)
