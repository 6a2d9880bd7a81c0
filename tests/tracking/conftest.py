import pytest
from support.cameras import rtsp_server
from support.squares import LABELS, scene, square_finder

import deployrt
from deployrt.cli import main


@pytest.fixture(scope="session")
def finder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    (folder / "labels.txt").write_text("\n".join(LABELS))
    return square_finder(folder / "squares.onnx")


@pytest.fixture(scope="session")
def model(finder):
    with deployrt.load(finder, labels=LABELS) as loaded:
        yield loaded


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def predict(finder, capfd):
    """``deployrt predict`` on squares. Gives the exit code, stdout and stderr."""

    def run(*words):
        capfd.readouterr()
        given = ["--model", finder, "--labels", finder.with_name("labels.txt"), *words]
        return main(["predict", *map(str, given)]), *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def to_and_fro():
    """A red square goes over the middle and back."""
    return [scene(red=(x, 64)) for x in (*range(40, 88, 3), *range(88, 40, -3))]


@pytest.fixture
def rtsp(tmp_path_factory, to_and_fro):
    with rtsp_server(tmp_path_factory.mktemp("mediamtx"), to_and_fro) as server:
        yield server
