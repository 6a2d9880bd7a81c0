import asyncio
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.serving import running, serving
from support.tiny_models import blotches, tiny_detector

import deployrt
from deployrt.media.images import to_bgr


@pytest.fixture(scope="package", autouse=True)
def brisk_uvicorn():
    """It would sleep for 0.2 seconds at the end of each server, and replace pytest's logging."""
    server = pytest.importorskip("uvicorn.server")
    brisk = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "asyncio", SimpleNamespace(**brisk))
        patch.setattr(server.Config, "configure_logging", lambda config: None)
        yield


@pytest.fixture(scope="package")
def as_the_command():
    """Serves an application by the command's quick path."""
    from deployrt.serving.running import http_server

    return lambda app: running(http_server(app, 20, access_log=False))


@pytest.fixture(scope="package")
def triton_for():
    """Gives Triton's client for the server that another client talks to."""
    http = pytest.importorskip("tritonclient.http")
    return lambda client: http.InferenceServerClient(client.base_url.netloc.decode())


@pytest.fixture(scope="package")
def image_input():
    def image_input(data, binary=True):
        from tritonclient.http import InferInput

        return InferInput("image", [1], "BYTES").set_data_from_numpy(np.array([data], "O"), binary)

    return image_input


@pytest.fixture(scope="package")
def picodet(shared):
    pytest.importorskip("fastapi")
    with deployrt.load(shared / "models/picodet_s_trained") as model:
        yield model


@pytest.fixture(scope="package")
def photos(shared):
    """Two JPEG files of different sizes and content."""
    paths = sorted((shared / "coco_val50/val2017").glob("*.jpg"))[:2]
    images = [cv2.resize(cv2.imread(str(path)), (400 + i, 300)) for i, path in enumerate(paths)]
    return [cv2.imencode(".jpg", image)[1].tobytes() for image in images]


@pytest.fixture(scope="package")
def tiny_path(tmp_path_factory):
    pytest.importorskip("fastapi")
    return tiny_detector(tmp_path_factory.mktemp("tiny") / "tiny.onnx")


@pytest.fixture(scope="package")
def tiny(tiny_path):
    with deployrt.load(tiny_path) as model:
        yield model


@pytest.fixture(scope="package")
def picture():
    """A BMP file of 11 KB, in which the tiny model finds things."""
    return cv2.imencode(".bmp", blotches())[1].tobytes()


@pytest.fixture(params=["httptools and uvloop", "h11 and asyncio"])
def serve(request, monkeypatch, as_the_command):
    """Serves models on each of the two stacks that uvicorn may find installed: on the first as
    the command does, and on the second as a program would."""
    pytest.importorskip("httptools")
    pytest.importorskip("uvloop")
    parser, _, loop = request.param.split()
    if parser == "h11":
        monkeypatch.setitem(sys.modules, "uvicorn.protocols.http.httptools_impl", None)
    http = deployrt.serving.http_protocol()
    assert parser in http.__bases__[-1].__module__

    def serve(models, options=None, **limits):
        limits = deployrt.serving.ServerLimits(**limits)
        app = deployrt.serving.create_app({"m": models}, limits, **options or {})
        return serving(app, http=http, loop=loop) if parser == "h11" else as_the_command(app)

    return serve


@pytest.fixture
def decoded(monkeypatch):
    """The images that the server has decoded so far."""
    shapes = []

    def counting(data):
        image = to_bgr(data)
        shapes.append(image.shape)
        return image

    monkeypatch.setattr("deployrt.serving.served.to_bgr", counting)
    return shapes


class Gate:
    """Holds up a real model's batches, so that a test can arrange what is waiting."""

    def __init__(self, model):
        self.model = model
        self.batches = []
        self.opened = threading.Event()
        self.refused_width = None
        self.fault = None  # Given the images, it may raise as a broken backend would.
        self._run_many = model.run_many
        model.run_many = self._run_held
        model.__class__ = type("Roomy", (type(model),), {"max_batch": 64})

    def _run_held(self, batches, settings, borrow):
        for batch in batches:
            self._hold([picture.pixels for picture in batch], settings)
            yield from self._run_many([[picture] for picture in batch], settings, borrow)

    def _hold(self, images, settings):
        self.batches.append((len(images), settings))
        assert self.opened.wait(120)
        if any(image.shape[1] == self.refused_width for image in images):
            raise deployrt.InputError("The model refuses this image")
        if self.fault:
            self.fault(images)


@pytest.fixture
def gates(tiny):
    """Two replicas of the tiny model, each behind a gate."""
    with tiny.clone() as first, tiny.clone() as second:
        gates = Gate(first), Gate(second)
        yield gates
        for gate in gates:
            gate.opened.set()


@pytest.fixture
def gate(gates):
    return gates[0]
