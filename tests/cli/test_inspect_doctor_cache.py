import os

import pytest
from support.file_server import tree

import deployrt
from deployrt.cache import Cache
from deployrt.chain import CANDIDATES


@pytest.fixture
def root(here, monkeypatch):
    monkeypatch.setenv("DEPLOYRT_CACHE_DIR", str(here / "cache"))
    return here / "cache"


def test_inspect_shows_the_model_and_every_backend(shell, picodet):
    ran = shell("inspect", picodet.with_name("picodet_s_trained_onnx"))
    assert ran.code == 0, ran.err
    for fact in ("PicoDet (onnx)", "3, 320, 320]", "80, 2125]", "interp=2", "80: person"):
        assert fact in ran.out
    rows = [line.split(None, 2) for line in ran.out.split("\n\n")[1].splitlines()]
    backends = {name: (verdict, detail) for name, verdict, detail in rows}
    assert list(backends) == list(CANDIDATES)
    assert backends["openvino"][0] == "runs"
    assert backends["paddle"][0] == "no" and "paddle" in backends["paddle"][1].lower()


def test_inspect_gives_the_graphs_nms_and_not_the_yamls(cli, picodet):
    facts = cli("inspect", picodet, "--no-backends", "--json").json
    assert (facts["nms"]["score_threshold"], facts["nms"]["iou_threshold"]) == (0.025, 0.6)
    assert (facts["version"], facts["nms_from_graph"], facts["backends"]) == (1, True, [])


def test_inspect_fails_if_no_backend_that_was_asked_for_runs(cli, picodet):
    ran = cli("inspect", picodet.with_name("picodet_s_trained_onnx"), "--backend", "paddle")
    assert ran.code == 5


def test_doctor_survives_broken_packages_and_says_what_to_do(shell, here, root, monkeypatch):
    faults = here / "faults"
    (faults / "opencv_python-4.0.dist-info").mkdir(parents=True)
    (faults / "opencv_python-4.0.dist-info" / "METADATA").write_text(
        "Name: opencv-python\nVersion: 4.0\n"
    )
    (faults / "paddle.py").write_text("import os; os._exit(132)")
    (faults / "onnxruntime.py").write_text("raise OSError('libcudart.so.11.0 is missing')")
    monkeypatch.setenv("PYTHONPATH", str(faults), prepend=os.pathsep)
    root.write_text("a file where the folder should be")
    ran = shell("doctor", "--json")
    assert ran.code == 0, ran.err
    found = {one["name"]: one for part in ("system", "backends") for one in ran.json[part]}
    assert set(found) > set(CANDIDATES) and found["openvino"]["ok"]
    for name, detail, cure in [
        ("paddle", "status 132", '".[paddle]"'),
        ("onnxruntime", "libcudart.so.11.0", '".[onnxruntime]"'),
        ("cache", "not writable", "DEPLOYRT_CACHE_DIR"),
        ("packages", "overwrite each other", "pip uninstall opencv-python"),
    ]:
        assert not found[name]["ok"]
        assert detail in found[name]["detail"] and cure in found[name]["cure"]


def test_doctor_fails_when_no_backend_works(cli, root, monkeypatch):
    monkeypatch.setattr("deployrt.cli.doctor.PROBE_TIMEOUT_SECONDS", 0)
    ran = cli("doctor")
    assert ran.code == 5
    assert ran.out.count("did not load within") == len(CANDIDATES)
    assert "GPU" in ran.out and f"{root}, writable, 0 entries" in ran.out


def test_cache_lists_and_clears_only_its_own(shell, root, server):
    Cache(root).get_or_build("graph", "key", lambda: b"x" * 2000, "my\x1bmodel")
    server.files["yolov8n.onnx"] = b"\x08graph"
    deployrt.download_model("yolov8n")
    (root / "models" / "mine.onnx").write_bytes(b"mine")

    listed = shell("cache", "list").out
    assert "1 entries" in listed and r"my\x1bmodel" in listed and "yolov8n.onnx" in listed
    assert shell("cache", "clear").out.startswith("Removed 1 entries")
    listed = shell("cache", "list", "--json").json
    assert (listed["entries"], [model["size"] for model in listed["models"]]) == ([], [6])
    assert shell("cache", "clear", "--models").code == 0
    assert tree(root) == {"models/mine.onnx": b"mine"}
