import errno
import json
import os
import struct

import numpy as np
import pytest
from support import fake_tensorrt
from support.backends import options_or_skip
from support.tiny_models import assert_same_detections, blotches, scaling_model, tiny_detector

import deployrt
from deployrt.backends import tensorrt as backend
from deployrt.cache import Cache
from deployrt.errors import BackendError, ModelError, NoBackendError
from deployrt.formats.engine_record import record_path

DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "altered": lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
}


@pytest.fixture
def model(tmp_path):
    return scaling_model(tmp_path / "model.onnx")


def factor_of(option, side=8):
    with deployrt.Runtime(option) as runtime:
        (y,) = runtime.infer({"x": np.ones((1, 3, side, side), np.float32)})
    assert (y == y.flat[0]).all()
    return y.flat[0]


def engines(tmp_path):
    return Cache(tmp_path / "cache").entries("engine")


def test_a_second_start_neither_builds_nor_converts(trt_option, builds, model, monkeypatch):
    assert factor_of(trt_option(model)) == 2
    monkeypatch.delattr("deployrt.formats.store.ModelStore.onnx")
    monkeypatch.delattr("deployrt.formats.onnx.OnnxSource.describe")
    assert factor_of(trt_option(model)) == 2
    assert "from the cache" in deployrt.Runtime(trt_option(model)).report.chosen.detail
    assert builds == ["none is saved for this model"]


def test_a_changed_weight_misses(trt_option, builds, model):
    assert factor_of(trt_option(model)) == 2
    before = model.stat()
    scaling_model(model, factor=3)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert factor_of(trt_option(model)) == 3
    assert builds[1] == "the saved one differs in its network"


def test_graphs_of_one_name_and_other_shapes_do_not_collide(trt_option, builds, model):
    for side in (3, 4, 3):
        assert factor_of(trt_option(scaling_model(model, shape=(1, 3, side, side))), side) == 2
    assert len(builds) == 2


def test_precision_is_part_of_the_key_and_of_the_report(trt_option, builds, model):
    for half, precision in ((False, "fp32"), (True, "fp16")):
        with deployrt.Runtime(trt_option(model, enable_fp16=half)) as runtime:
            assert runtime.report.chosen.precision == precision
    assert "precision" in builds[1]


def test_another_tensorrt_version_builds_its_own(monkeypatch, model, tmp_path, caplog):
    option = options_or_skip("fake-tensorrt", monkeypatch)(model, cache_dir=tmp_path / "cache")
    for version in ("10.1", "10.2", "10.1"):
        fake_tensorrt.install(monkeypatch, version)
        assert factor_of(option) == 2
    assert sorted(entry.facts["TensorRT version"] for entry in engines(tmp_path)) == [
        "10.1",
        "10.2",
    ]


def test_an_upgrade_that_gives_the_same_graph_keeps_the_engine(
    trt_option, builds, model, monkeypatch
):
    factor_of(trt_option(model))
    monkeypatch.setattr("deployrt.formats.store._converter_digest", lambda: "another release")
    assert factor_of(trt_option(model)) == 2
    assert len(builds) == 1


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_engine_is_rebuilt(trt_option, builds, model, tmp_path, damage):
    factor_of(trt_option(model))
    (entry,) = engines(tmp_path)
    entry.path.write_bytes(DAMAGE[damage](entry.path.read_bytes()))
    assert factor_of(trt_option(model)) == factor_of(trt_option(model)) == 2
    assert builds[1:] == ["the saved one is damaged"]


def test_an_engine_that_tensorrt_refuses_is_rebuilt(trt_option, builds, model, tmp_path):
    factor_of(trt_option(model))
    (entry,) = engines(tmp_path)
    stale = b'ftrt["1.0", {}]\n' + bytes(999)
    Cache(tmp_path / "cache").put("engine", entry.path.stem, stale, entry.label, entry.facts)
    assert factor_of(trt_option(model)) == 2
    assert "could not load the engine" in builds[1]


@pytest.mark.parametrize("field", ["cache_dir", "serialize_file"])
def test_an_unwritable_place_warns_before_the_build(trt_option, model, monkeypatch, caplog, field):
    said_before, build = [], backend.build_plan
    monkeypatch.setattr(
        backend, "build_plan", lambda *a: said_before.append(caplog.text) or build(*a)
    )
    # Nobody, not even root, can make a folder inside a file.
    assert factor_of(trt_option(model, **{field: model / "folder" / "model.trt"})) == 2
    assert str(model / "folder") in said_before[0]
    assert len(caplog.records) == 1


def test_a_full_disk_stops_nothing_and_leaves_nothing(
    trt_option, model, tmp_path, monkeypatch, caplog
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert factor_of(trt_option(model, serialize_file=tmp_path / "model.trt")) == 2
    assert "No space left" in caplog.text
    written = [path.name for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert written == ["model.onnx"]


def test_a_failed_build_is_an_error_and_saves_nothing(trt_option, model, tmp_path, monkeypatch):
    def fail(*arguments):
        raise BackendError("the builder returned nothing")

    monkeypatch.setattr(backend, "build_plan", fail)
    with pytest.raises(NoBackendError, match="returned nothing"):
        deployrt.Runtime(trt_option(model, serialize_file=tmp_path / "model.trt"))
    assert not engines(tmp_path) and not (tmp_path / "model.trt").exists()


def test_the_named_file_is_a_plain_engine_and_is_reused(trt_option, builds, model, tmp_path):
    file = tmp_path / "tensorrt_cache" / "new folder" / "model.trt"
    for _ in range(2):
        assert factor_of(trt_option(model, serialize_file=file, use_cache=False)) == 2
    assert len(builds) == 1
    assert json.loads(record_path(file).read_text())["version"] == 1
    record_path(file).unlink()
    assert factor_of(trt_option(file)) == 2


def test_the_named_file_follows_the_model(trt_option, builds, model, tmp_path):
    file = tmp_path / "model.trt"
    factor_of(trt_option(model))
    assert factor_of(trt_option(model, serialize_file=file)) == factor_of(trt_option(file)) == 2
    assert len(builds) == 1
    scaling_model(model, factor=5)
    assert factor_of(trt_option(model, serialize_file=file)) == factor_of(trt_option(file)) == 5


@pytest.mark.parametrize("theirs", ["model.trt", "model.trt.deployrt.json"])
def test_a_file_that_is_not_ours_is_left_alone(trt_option, model, tmp_path, caplog, theirs):
    content = '{"format": "deployrt-engine-record", "version": 2}'
    (tmp_path / theirs).write_text(content)
    assert factor_of(trt_option(model, serialize_file=tmp_path / "model.trt")) == 2
    assert (tmp_path / theirs).read_text() == content
    assert "left alone" in caplog.text


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_named_file_is_replaced_but_kept(trt_option, model, tmp_path, damage):
    file = tmp_path / "model.trt"
    factor_of(trt_option(model, serialize_file=file))
    good = file.read_bytes()
    file.write_bytes(bad := DAMAGE[damage](good))
    with pytest.raises(ModelError, match=r"model\.trt"):
        deployrt.Runtime(trt_option(file))
    assert factor_of(trt_option(model, serialize_file=file)) == 2
    assert file.read_bytes() == good
    assert not bad or (tmp_path / "model.trt.kept1").read_bytes() == bad


@pytest.mark.parametrize(
    "header", [None, {"names": {"0": "a", "1": "b", "2": "c"}, "imgsz": [64, 64]}]
)
def test_a_prebuilt_engine_loads(trt_option, tmp_path, header):
    file, image = tmp_path / "ours.engine", blotches()
    with deployrt.YOLOv8(
        tiny_detector(tmp_path / "t.onnx"), trt_option(serialize_file=file)
    ) as built:
        expected = built.predict(image)
    text = json.dumps(header).encode()
    start = struct.pack("<i", len(text)) + text if header else b""
    (tmp_path / "theirs.engine").write_bytes(start + file.read_bytes())
    with deployrt.load(tmp_path / "theirs.engine") as model:
        assert len(expected) and model.runtime.backend == "tensorrt"
        assert_same_detections(model.predict(image), expected)
        assert not header or model.labels == ("a", "b", "c")
