import pytest
from support.backends import REAL_GPU, options_or_skip
from support.emulated_gpu import REAL_DRIVERS, driver_or_skip

from deployrt.cli import main


@pytest.fixture(params=["onnxruntime", "fake-tensorrt", *REAL_GPU])
def any_option(request, monkeypatch):
    return options_or_skip(request.param, monkeypatch)


@pytest.fixture(params=["emulated", *REAL_DRIVERS])
def driver(request):
    return driver_or_skip(request.param)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, folder, *words, code=0):
        model = [folder] if command in ("inspect", "verify") else ["--model", folder]
        exit_code = main(list(map(str, [command, *model, *words])))
        out, err = capfd.readouterr()
        assert exit_code == code, out + err
        return err if code else out

    return run
