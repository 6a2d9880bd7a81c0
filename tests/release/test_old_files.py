"""What release 0fe2993 stored still opens, with the values that it had."""

import json
import pickle
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from release import uses
from release.recorded import lost, recorded
from support import fake_tensorrt
from support.tiny_models import option_for

import deployrt
from deployrt.cache import Cache
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target


def unpickle(name):
    with Path("pickles", f"{name}.pickle").open("rb") as file:
        return uses.Unpickler(file).load()


def assert_is_the_recorded_model(model, name):
    then = recorded("models")[name]
    now = {
        "class": type(model).__name__,
        "backend": model.report.chosen.backend,
        "nms": asdict(model.nms),
        "found": uses.detections(model.predict(uses.PHOTO, then.pop("conf_threshold"))),
    }
    assert then["found"]["boxes"]
    assert not lost(then, now)


@pytest.mark.parametrize("name", recorded("models"))
def test_a_pickled_model_finds_what_it_found(name):
    with unpickle(name) as model, pickle.loads(pickle.dumps(model)) as again:
        assert_is_the_recorded_model(model, name)
        assert_is_the_recorded_model(again, name)


@pytest.mark.parametrize("name", recorded("results"))
def test_a_pickled_result_is_whole(name):
    result = unpickle("results")[name]
    now = [uses.detections(result), str(result), deployrt.vision.fd_result_to_json(result)]
    assert type(result) is deployrt.DetectionResult
    assert now == recorded("results")[name]
    assert result.scores_array.tolist() == result.scores
    assert result[:] == result.filter(min_score=0) == pickle.loads(pickle.dumps(result)) == result


def test_a_pickled_option_keeps_each_field_in_its_place():
    option = unpickle("option")
    assert type(option) is deployrt.RuntimeOption
    assert not lost(recorded("option"), json.loads(json.dumps(asdict(option), default=vars)))


def test_the_classes_of_other_models_and_steps_unpickle():
    classes = unpickle("classes")
    assert classes["PicoDet"] is deployrt.PicoDet
    assert [kind.__name__ for kind in classes.values()] == list(classes)


@pytest.mark.parametrize("nms", ["none", "onnx", "trt-plugin"])
def test_an_export_loads_with_its_sidecar(nms):
    with deployrt.load(f"exports/{nms}.onnx") as model:
        assert_is_the_recorded_model(model, f"export-{nms}")


def test_a_new_sidecar_keeps_the_keys_that_other_programs_read():
    deployrt.export_model("models/paddle", "new.onnx", target="tensorrt-8.5", nms="onnx")
    then = recorded("exports/onnx.deployrt")
    del then["written_by"], then["model_xxh128"]
    assert not lost(then, json.loads(Path("new.deployrt.json").read_text()))


def test_cache_entries_are_listed_and_read():
    cache = Cache(Path("cache"))
    now = {one.kind: [one.path.stem, one.label, one.size, one.facts] for one in cache.entries()}
    assert now == recorded("cache")
    key, _, _, facts = now["engine"]
    assert cache.get("engine", key, facts) == Path("engine/yolov8.trt").read_bytes()


@pytest.mark.parametrize("kept_in", ["cache", "engine"])
def test_a_saved_engine_is_not_built_again(kept_in, monkeypatch, tmp_path):
    fake_tensorrt.install(monkeypatch)
    shutil.copytree(kept_in, tmp_path / kept_in)
    option = option_for("tensorrt", cache_dir=tmp_path / "cache")
    option.set_model_buffer(Path(uses.YOLO).read_bytes(), b"", deployrt.ModelFormat.ONNX)
    option.set_trt_cache_file(tmp_path / "engine" / "yolov8.trt")
    with deployrt.Runtime(option) as runtime:
        origin = "the cache" if kept_in == "cache" else tmp_path / "engine" / "yolov8.trt"
        assert f"engine loaded from {origin}" in runtime.report.chosen.detail
        (output,) = runtime.infer({"images": np.zeros((1, 3, 64, 64), np.float32)})
    np.testing.assert_allclose(output[0, :, 0], [32, 32, 20, 20, 0.2, 0.2, 0.2])  # The biases.


@pytest.mark.parametrize("case", recorded("graphs"))
def test_a_converted_graph_keeps_its_bytes(case, request):
    """Engines are keyed by this digest, so another one has every user build again."""
    path, (fields, digest) = case.split()[0], recorded("graphs")[case]
    if path.startswith("shared/"):
        path = request.getfixturevalue("shared") / path.removeprefix("shared/")
    target = Target(**{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()})
    assert ModelStore(open_source(path)).graph_digest(target) == digest
