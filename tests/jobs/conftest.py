import cv2
import pytest
from support.tiny_models import blotches, tiny_detector
from support.videos import moving, record

import deployrt


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_detector(tmp_path_factory.mktemp("jobs") / "tiny.onnx")


@pytest.fixture(scope="session")
def model(tiny):
    with deployrt.load(tiny) as loaded:
        yield loaded


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The working folder. Its folder "in" holds twelve photos and two clips of twenty frames."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for number in range(12):
        cv2.imwrite(f"in/{number:02}.png", blotches(seed=number))
    for name in "ab":
        record(tmp_path / "in" / f"{name}.mp4", moving(20, blotches()), preset="ultrafast")
    return tmp_path
