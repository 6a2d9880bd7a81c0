import threading

import cv2
import pytest

import deployrt


@pytest.fixture(scope="package")
def picodet(shared):
    pytest.importorskip("fastapi")
    with deployrt.load(shared / "models/picodet_s_trained") as model:
        yield model


@pytest.fixture(scope="package")
def photos(shared):
    """Eight JPEG files of different sizes and content."""
    paths = sorted((shared / "coco_val50/val2017").glob("*.jpg"))[:8]
    images = [cv2.resize(cv2.imread(str(path)), (400 + i, 300)) for i, path in enumerate(paths)]
    return [cv2.imencode(".jpg", image)[1].tobytes() for image in images]


class Gate:
    """Holds up a real model's batches, so that a test can arrange what is waiting."""

    def __init__(self, model):
        self.model = model
        self.batches = []
        self.opened = threading.Event()
        self.refused_width = None
        self._predict = model.batch_predict
        model.batch_predict = self._held

    def _held(self, images, *thresholds):
        self.batches.append((len(images), *thresholds))
        assert self.opened.wait(120)
        if any(image.shape[1] == self.refused_width for image in images):
            raise deployrt.InputError("The model refuses this image")
        return self._predict(images, *thresholds)


@pytest.fixture
def gate(picodet):
    with picodet.clone() as model:
        gate = Gate(model)
        yield gate
        gate.opened.set()
